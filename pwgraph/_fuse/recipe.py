"""The Python work that a fused call repeats before its launch: arithmetic on numbers, and views of arguments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_ANYTHING = object()


class Slot(NamedTuple):
    """A Python value of a call: an argument, a constant, or the result of a step."""

    place: int
    example: Any
    """What it is in the call that is being traced."""


class Recipe:
    def __init__(self, argument_count: int) -> None:
        self._argument_count = argument_count
        self._start: list[Any] = []
        self._steps: list[tuple[int, Callable[..., Any], list[int], Any]] = []

    def constant(self, value: Any) -> Slot:
        self._start.append(value)
        return Slot(self._argument_count + len(self._start) - 1, value)

    def derive(self, function: Callable[..., Any], *operands: Any) -> Slot:
        """`function(*operands)` on each call. An operand is a `Slot` or a constant."""
        slots = [x if isinstance(x, Slot) else self.constant(x) for x in operands]
        result = self.constant(None)._replace(example=function(*[slot.example for slot in slots]))
        self._steps.append((result.place, function, [slot.place for slot in slots], _ANYTHING))
        return result

    def guard(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Gives `function(*operands)`. The trace then holds only for calls in which that is the same."""
        example = self.derive(function, *operands).example
        self._steps[-1] = (*self._steps[-1][:3], example)
        return example

    def run(self, arguments: Sequence[Any]) -> list[Any] | None:
        """Every slot's value; None where a guard fails."""
        values = [*arguments, *self._start]
        for target, function, places, expected in self._steps:
            values[target] = found = function(*[values[place] for place in places])
            if expected is not _ANYTHING and found != expected:
                return None
        return values

    def __bool__(self) -> bool:
        return bool(self._start)

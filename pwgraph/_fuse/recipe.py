"""The Python work that a fused call repeats before its launch: arithmetic on numbers, and views of arguments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_ANYTHING = object()


class Slot(NamedTuple):
    """A Python value of a call: an argument, a constant, or the result of a step."""

    place: int
    example: Any
    """What it is in the call that is being traced."""


def _raised(function: Callable[..., Any], *operands: Any) -> type[Exception] | None:
    try:
        function(*operands)
    except Exception as error:
        return type(error)
    return None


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
        try:
            example = function(*[slot.example for slot in slots])
        except Exception as error:  # the body may catch it, and the trace then holds only where it is raised again
            places = [slot.place for slot in (self.constant(function), *slots)]
            self._steps.append((self.constant(None).place, _raised, places, type(error)))
            raise
        result = self.constant(None)._replace(example=example)
        self._steps.append((result.place, function, [slot.place for slot in slots], _ANYTHING))
        return result

    def guard(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Gives `function(*operands)`. The trace then holds only for calls in which that is the same."""
        example = self.derive(function, *operands).example
        self._steps[-1] = (*self._steps[-1][:3], example)
        return example

    def prepare(self, function: Callable[[Any], Any], slot: Slot) -> None:
        """`function(slot)` on each call, before any step that reads the slot."""
        first = next(index for index, (_, _, places, _) in enumerate(self._steps) if slot.place in places)
        self._steps.insert(first, (self.constant(None).place, function, [slot.place], _ANYTHING))

    def run(self, arguments: Sequence[Any]) -> list[Any] | None:
        """Every slot's value; None where a guard fails, or a step raises: the body must then meet that error."""
        values = [*arguments, *self._start]
        for target, function, places, expected in self._steps:
            try:
                values[target] = found = function(*[values[place] for place in places])
            except Exception:
                return None
            if expected is not _ANYTHING and found != expected:
                return None
        return values

    def __bool__(self) -> bool:
        return bool(self._start)

"""The work on Python numbers that the host does before each launch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from pwgraph._core.errors import WARNINGS
from pwgraph._core.fenv import exact_arithmetic, flushes_subnormals

_IMMUTABLE = frozenset({bool, int, float})


class Constant(NamedTuple):
    """A host value that is fixed with the graph."""

    value: Any


class Runtime(NamedTuple):
    """A host value that differs between calls. The first registers hold the call's inputs."""

    register: int


HostValue: TypeAlias = Constant | Runtime


class HostProgram:
    """Turns a call's inputs into the words of its run-time scalars."""

    def __init__(self, input_count: int) -> None:
        self._input_count = input_count
        self._initial: list[Any] = []
        self._steps: list[tuple[int, Callable[..., Any], list[int]]] = []
        self._results: list[int] = []
        self._read: dict[int, None] = {}
        self._last: tuple[Any, list[int] | None] = defaultdict(object), None
        """The registers and the words of the last call."""

    def apply(self, function: Callable[..., Any], *operands: HostValue, each_call: bool = False) -> HostValue:
        """Return `function(*operands)`. It is worked out now if they are constants, and otherwise on each call."""
        constants = [operand.value for operand in operands if isinstance(operand, Constant)]
        if len(constants) == len(operands) and not each_call:
            with exact_arithmetic():
                return Constant(function(*constants))
        registers = [x.register if isinstance(x, Runtime) else self._new_register(x.value) for x in operands]
        self._read |= dict.fromkeys(register for register in registers if register < self._input_count)
        self._steps.append((self._new_register(None), function, registers))
        return Runtime(self._steps[-1][0])

    def add_result(self, word: Runtime) -> None:
        self._results.append(word.register)

    def _new_register(self, value: Any) -> int:
        self._initial.append(value)
        return self._input_count + len(self._initial) - 1

    def __bool__(self) -> bool:
        return bool(self._steps)

    def __call__(self, inputs: Sequence[Any]) -> list[int]:
        """Return the words for a call. Most calls repeat the last one's numbers, so unchanged steps are skipped."""
        last, words = self._last
        for position in self._read:
            if inputs[position] is not last[position]:
                break
        else:
            if words is not None:
                return words
        if flushes_subnormals():
            with exact_arithmetic():
                return self._run(inputs, last)
        return self._run(inputs, last)

    def _run(self, inputs: Sequence[Any], last: Any) -> list[int]:
        values: list[Any] = [None] * self._input_count + self._initial
        for position in self._read:
            values[position] = inputs[position]
        warnings_before = WARNINGS[0]
        for target, function, registers in self._steps:
            if len(registers) > 1:
                values[target] = function(*[values[register] for register in registers])
            elif (operand := values[registers[0]]) is last[registers[0]]:
                values[target] = last[target]
            else:
                values[target] = function(operand)
        words = [values[register] for register in self._results]
        # An array's element can change, and a warning must reach every caller.
        if warnings_before == WARNINGS[0] and _IMMUTABLE.issuperset(
            [type(values[position]) for position in self._read]
        ):
            self._last = values, words
        return words

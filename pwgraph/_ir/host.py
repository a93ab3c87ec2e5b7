"""The work on Python numbers that the host does before each launch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from pwgraph._core.fenv import exact_arithmetic, flushes_subnormals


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

    def apply(self, function: Callable[..., Any], *operands: HostValue, each_call: bool = False) -> HostValue:
        """Return `function(*operands)`. It is worked out now if they are constants, and otherwise on each call."""
        constants = [operand.value for operand in operands if isinstance(operand, Constant)]
        if len(constants) == len(operands) and not each_call:
            with exact_arithmetic():
                return Constant(function(*constants))
        registers = [x.register if isinstance(x, Runtime) else self._new_register(x.value) for x in operands]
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
        if flushes_subnormals():
            with exact_arithmetic():
                return self._run(inputs)
        return self._run(inputs)

    def _run(self, inputs: Sequence[Any]) -> list[int]:
        values = [*inputs, *self._initial]
        for target, function, registers in self._steps:
            values[target] = function(*[values[register] for register in registers])
        return [values[register] for register in self._results]

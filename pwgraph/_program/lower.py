"""From a `Program` and the types of its inputs to a `TypedProgram`."""

import enum
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pwgraph._dtypes import KIND, DataType, PythonNumber, widened
from pwgraph._errors import GraphError
from pwgraph._fenv import exact_arithmetic
from pwgraph._modes import RECORDS, PointwiseMode, evaluate
from pwgraph._program.program import Node, Number, Program
from pwgraph._program.scalars import HostWork, Known, Later, checked_word, clamped, fits, from_word, to_word, vanishes
from pwgraph._program.typed import Constant, Index, Load, Scalar, Step, TypedProgram, Value
from pwgraph._program.types import Types, ValueType, infer_types, output_type, type_rule


class Form(enum.IntEnum):
    """How an input arrives."""

    ARRAY = 0
    SCALAR = 1
    """One typed element on the host, which is passed by value."""
    NUMBER = 2


class InputType(NamedTuple):
    form: Form
    data_type: DataType


class Lowered(NamedTuple):
    typed: TypedProgram
    origins: tuple[int | None, ...]
    """For each typed value, the program's value that gives it its shape and its name. A Python number has none."""
    arrays: tuple[int, ...]
    """For each slot of a `Load`, the input that fills it."""
    host: HostWork


def lower(program: Program, inputs: tuple[InputType, ...]) -> Lowered:
    return _Lowering(program, inputs).run()


def types_for(program: Program, inputs: Sequence[InputType]) -> Types:
    return infer_types(program, [_value_type(program, index, given) for index, given in enumerate(inputs)])


def _value_type(program: Program, index: int, given: InputType) -> ValueType:
    declared = program.input_type(index)
    if declared is None:
        return ValueType(given.data_type, weak=given.form is Form.NUMBER)
    if given.form is Form.NUMBER and KIND[given.data_type] > KIND[declared]:
        came = f"a Python {KIND[given.data_type].name.lower()}"
    elif given.form is not Form.NUMBER and given.data_type is not declared:
        came = str(given.data_type)
    else:
        return ValueType(declared)
    by = "" if program.inputs[index].data_type else " by io_data_type"
    raise GraphError(
        f"input {program.label(index)} is declared as {declared}{by}, but {came} came. "
        "Convert the data, or leave the type undeclared."
    )


def _needed(program: Program) -> set[int]:
    needed = set(program.outputs)
    for value in reversed(range(len(program.inputs), len(program.inputs) + len(program.nodes))):
        node = program.node(value)
        if value in needed and node.mode is not PointwiseMode.GEN_INDEX:
            needed.update(operand for operand in node.operands if not isinstance(operand, Number))
    return needed


def _attributes(node: Node, compute: DataType) -> tuple[float, ...]:
    record = RECORDS[node.mode]
    if not record.attributes or (record.bare_rule and not node.attributes):
        return ()
    given = {name: number.value for name, number in node.attributes}
    with exact_arithmetic():
        rounded = np.array([given.get(a.name, a.default) for a in record.attributes], widened(compute).numpy)
        return tuple(rounded.tolist())


def _element_word(data_type: DataType, array: Any) -> int:
    return to_word(array.item(), data_type)


def _work_out(step: Step, where: str, *numbers: PythonNumber) -> Any:
    """A node of Python numbers alone."""
    record = RECORDS[step.mode]
    with exact_arithmetic():
        if record.rule.by_value and not all(fits(number, step.compute) for number in numbers):
            return bool(record.reference(*numbers, dtype=object))
        operands = [
            np.asarray(number != 0)
            if wanted is DataType.BOOL
            else from_word(checked_word(where, wanted, number), wanted)
            for port, number in enumerate(numbers)
            for wanted in [step.operand_type(port)]
        ]
        return evaluate(step.mode, step.compute, operands, step.attributes).item()


def _tie(step: Step, port: int, number: PythonNumber) -> bool:
    """What a comparison gives for an element that equals the number as it is held in the compute type."""
    operands = [0, 0]
    if not fits(number, step.compute):
        operands[port] = 1 if number > 0 else -1
    return bool(RECORDS[step.mode].reference(*operands))


class _Lowering:
    def __init__(self, program: Program, inputs: tuple[InputType, ...]) -> None:
        self._program = program
        self._inputs = inputs
        self._types = types_for(program, inputs)
        self._host = HostWork(len(inputs))
        self._values: list[Value] = []
        self._origins: list[int | None] = []
        self._arrays: list[int] = []
        self._typed: dict[int, int] = {}
        self._numbers: dict[int, Known | Later] = {}

    def run(self) -> Lowered:
        program = self._program
        for value in sorted(_needed(program)):
            found = self._types.values[value]
            assert found is not None
            if value < len(program.inputs):
                self._input(value, found)
            else:
                self._node(value, found)
        outputs = tuple(self._output(value) for value in program.outputs)
        typed = TypedProgram(tuple(self._values), outputs, program.fast_math)
        return Lowered(typed, tuple(self._origins), tuple(self._arrays), self._host)

    def _emit(self, value: Value, origin: int | None) -> int:
        self._values.append(value)
        self._origins.append(origin)
        return len(self._values) - 1

    def _emit_word(self, word: Known | Later, data_type: DataType, origin: int | None = None) -> int:
        if isinstance(word, Known):
            return self._emit(Constant(data_type, word.value), origin)
        return self._emit(Scalar(data_type, self._host.add_scalar(word)), origin)

    def _emit_number(self, number: Known | Later, data_type: DataType, where: str, origin: int | None = None) -> int:
        if data_type is DataType.BOOL:
            return self._emit_word(self._host.derive(lambda value: int(value != 0), number), data_type, origin)
        # A warning must reach every caller, and not only the one whose call is lowered.
        warns = isinstance(number, Known) and vanishes(number.value, data_type)
        word = self._host.derive(partial(checked_word, where, data_type), number, each_call=warns)
        return self._emit_word(word, data_type, origin)

    def _input(self, index: int, found: ValueType) -> None:
        form = self._inputs[index].form
        if found.weak:
            self._numbers[index] = Later(index)
        elif form is Form.ARRAY:
            self._typed[index] = self._emit(Load(found.data_type, len(self._arrays)), index)
            self._arrays.append(index)
        elif form is Form.SCALAR:
            word = self._host.derive(partial(_element_word, found.data_type), Later(index))
            self._typed[index] = self._emit_word(word, found.data_type, index)
        else:
            where = f"input {self._program.label(index)}"
            self._typed[index] = self._emit_number(Later(index), found.data_type, where, index)

    def _number(self, operand: int | Number) -> Known | Later | None:
        return Known(operand.value) if isinstance(operand, Number) else self._numbers.get(operand)

    def _node(self, value: int, found: ValueType) -> None:
        node = self._program.node(value)
        if node.mode is PointwiseMode.GEN_INDEX:
            self._typed[value] = self._emit(Index(found.data_type, int(node.attributes[0][1].value)), value)
            return
        compute = self._types.compute[value]
        assert compute is not None
        step = Step(found.data_type, node.mode, (), compute, _attributes(node, compute))
        numbers = [self._number(operand) for operand in node.operands]
        where = self._program.node_label(value) if any(numbers) else ""
        if found.weak:
            self._numbers[value] = self._host.derive(partial(_work_out, step, where), *filter(None, numbers))
            return
        loose = self._loose_port(node, step, numbers)
        operands = []
        for port, (operand, number) in enumerate(zip(node.operands, numbers, strict=True)):
            if number is None:
                assert isinstance(operand, int)
                operands.append(self._typed[operand])
            else:
                held = self._host.derive(lambda n: clamped(n, compute), number) if port == loose else number
                operands.append(self._emit_number(held, step.operand_type(port), where))
        step = step._replace(operands=tuple(operands))
        if loose is not None and (number := numbers[loose]):
            step = self._compare_by_value(step, self._host.derive(partial(_tie, step, loose), number), value)
        self._typed[value] = self._emit(step, value)

    @staticmethod
    def _loose_port(node: Node, step: Step, numbers: list[Known | Later | None]) -> int | None:
        """The port of a comparison's Python number, where that may lie outside the compute type."""
        if type_rule(node).by_value:
            for port, number in enumerate(numbers):
                if isinstance(number, Later) or (number and not fits(number.value, step.compute)):
                    return port
        return None

    def _compare_by_value(self, step: Step, tie: Known | Later, origin: int) -> Step:
        """The number has been clamped, which changes the answer only for elements that equal it."""
        plain = step._replace(data_type=DataType.BOOL)
        operands = (
            self._emit_number(tie, DataType.BOOL, ""),
            self._emit(plain, origin),
            self._emit(plain._replace(mode=PointwiseMode.CMP_EQ), origin),
        )
        return Step(step.data_type, PointwiseMode.BINARY_SELECT, operands, DataType.BOOL)

    def _output(self, value: int) -> int:
        if value in self._typed:
            return self._typed[value]
        found, wanted = self._types.values[value], output_type(self._program, self._types, value)
        assert found is not None and wanted is not None
        number = self._emit_number(self._numbers[value], found.data_type, self._program.node_label(value))
        return self._emit(Step(wanted, PointwiseMode.IDENTITY, (number,), found.data_type), value)

"""From a job to cuDNN's ops."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from pwgraph._arrays import packed_strides
from pwgraph._backends.cudnn.blueprint import TYPES, Blueprint, Op, Refusal, Role, Tensor
from pwgraph._backends.cudnn.layout import Piece, arrange, described
from pwgraph._dtypes import KIND, DataType, Kind, Shape, float_limits, widened
from pwgraph._kernels.job import Job
from pwgraph._modes import RECORDS
from pwgraph._modes import PointwiseMode as M
from pwgraph._program import Constant, Index, Load, Scalar, Step
from pwgraph._program.scalars import to_word

MAX_OPS = 48
"""cuDNN takes seconds to build this many, and minutes for a few hundred."""

BOOL, FLOAT32 = DataType.BOOL, DataType.FLOAT32
_STORED_BOOL = DataType.INT8  # cuDNN's own BOOLEAN is one bit in memory
_LOGICAL = frozenset({M.LOGICAL_AND, M.LOGICAL_OR, M.LOGICAL_NOT})
_ON_BOOL = {
    **dict.fromkeys([M.ADD, M.MAX, M.BITWISE_OR], M.LOGICAL_OR),
    **dict.fromkeys([M.MUL, M.MIN, M.BITWISE_AND], M.LOGICAL_AND),
    M.BITWISE_INVERT: M.LOGICAL_NOT,
}


class Number(NamedTuple):
    """A value on the host. It is converted to `wanted`, and then widened to `passed`."""

    value: Scalar | Constant
    wanted: DataType
    passed: DataType
    function: np.ufunc | None = None
    """It is applied last."""


Source: TypeAlias = int | Number
"""An array is known by its place among the job's inputs and then outputs."""


class Part(NamedTuple):
    """One plan."""

    blueprint: Blueprint
    sources: tuple[Source, ...]
    """What fills the variant pack."""
    offsets: tuple[tuple[int, ...], ...]
    """For each launch, where each array starts, in bytes."""


def check_vocabulary(job: Job) -> None:
    """Raises `Refusal` for a mode or a type that cuDNN has no name for."""
    for index, value in enumerate(job.program.values):
        if isinstance(value, Step) and RECORDS[_mode(value)].cudnn is None:
            raise Refusal(f"cuDNN has no {value.mode} ({job.label(index)})")
        for element in (value.data_type, value.compute) if isinstance(value, Step) else (value.data_type,):
            if element not in TYPES:
                raise Refusal(f"cuDNN has no {element} ({job.label(index)})")


def lower(job: Job, composite: bool = False) -> list[Part]:
    """With `composite`, FLOOR_MOD is built from MOD. Raises `Refusal`."""
    check_vocabulary(job)
    return [_Lowering(job, piece, composite).run() for piece in arrange(job)]


def _mode(step: Step) -> M:
    return _ON_BOOL.get(step.mode, step.mode) if step.compute is BOOL else step.mode


def _carrier(element: DataType) -> DataType:
    """The type in which cuDNN carries out arithmetic on a type."""
    return FLOAT32 if element is BOOL else widened(element)


def _attributes(step: Step) -> tuple[tuple[str, float], ...]:
    """cuDNN's default upper clip is the largest finite value, so infinity is left to it too."""
    pairs = zip(RECORDS[step.mode].attributes, step.attributes, strict=False)
    return tuple((a.name, value) for a, value in pairs if value != a.default or math.copysign(1, value) < 0)


class _Lowering:
    def __init__(self, job: Job, piece: Piece, composite: bool) -> None:
        self._job, self._piece, self._composite = job, piece, composite
        self._tensors: list[Tensor] = []
        self._sources: dict[int, Source] = {}
        self._ops: list[Op] = []
        self._of_value: dict[int, int] = {}

    def run(self) -> Part:
        job = self._job
        for index, value in enumerate(job.program.values):
            match value:
                case Load(_, slot):
                    self._of_value[index] = self._add(*self._array(slot, Role.INPUT))
                case Index(data_type, _):
                    self._of_value[index] = self._index(index, data_type)
                case Step():
                    self._of_value[index] = self._step(value)
            if len(self._ops) > MAX_OPS:
                raise Refusal(f"the graph needs more than {MAX_OPS} cuDNN ops, which would take too long to build")
        for place, index in enumerate(job.program.outputs, len(job.inputs)):
            result, (tensor, source) = self._of_value[index], self._array(place, Role.OUTPUT)
            if self._tensors[result].dims != tensor.dims:
                raise Refusal(f"every operand of {job.label(index)} is broadcast along one axis")
            self._tensors[result], self._sources[result] = tensor, source
        sources = tuple(self._sources[index] for index in sorted(self._sources))
        return Part(Blueprint(tuple(self._tensors), tuple(self._ops)), sources, self._piece.offsets)

    def _add(self, tensor: Tensor, source: Source | None = None) -> int:
        if source is not None:
            self._sources[len(self._tensors)] = source
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def _array(self, place: int, role: Role) -> tuple[Tensor, int]:
        element = (self._job.inputs + self._job.outputs)[place].data_type
        layout = described(self._piece.dims, self._piece.steps[place])
        return Tensor(role, _STORED_BOOL if element is BOOL else element, *layout), place

    def _number(self, value: Scalar | Constant, wanted: DataType, function: np.ufunc | None = None) -> int:
        ones = (1,) * len(self._piece.dims)
        passed = _carrier(wanted)
        return self._add(Tensor(Role.BY_VALUE, passed, ones, ones), Number(value, wanted, passed, function))

    def _op(
        self,
        mode: M,
        operands: tuple[int, ...],
        result: DataType,
        compute: DataType,
        attributes: tuple[tuple[str, float], ...] = (),
    ) -> int:
        dims: Shape = tuple(map(max, zip(*(self._tensors[x].dims for x in operands), strict=True)))
        if dims[1] > 1 and dims[2] < self._piece.dims[2]:
            raise Refusal(f"every operand of a {mode} is a broadcast column, and cuDNN then gives wrong results")
        made = self._add(Tensor(Role.VIRTUAL, result, dims, packed_strides(dims)))
        self._ops.append(Op(mode, operands, made, compute, attributes))
        return made

    def _index(self, index: int, data_type: DataType) -> int:
        """cuDNN's op takes its shape from an operand that it does not read; the first output's memory serves."""
        shaped = self._add(*self._array(len(self._job.inputs), Role.INPUT))
        # GEN_INDEX straight into an output fails to compile.
        counted = FLOAT32 if data_type is BOOL or index in self._job.program.outputs else data_type
        made = self._op(M.GEN_INDEX, (shaped,), counted, FLOAT32, (("axis", self._piece.axes[index]),))
        if data_type is FLOAT32 and index in self._job.program.outputs:
            return self._op(M.IDENTITY, (made,), FLOAT32, FLOAT32)
        return self._converted(made, counted, data_type)

    def _converted(self, tensor: int, source: DataType, target: DataType) -> int:
        if source is target:
            return tensor
        if target is BOOL:
            return self._op(M.CMP_NEQ, (tensor, self._number(Constant(source, 0), source)), BOOL, _carrier(source))
        return self._op(M.IDENTITY, (tensor,), target, _carrier(source))

    def _operand(self, step: Step, port: int) -> int:
        """An op converts its operands to the type that it works in. Any other conversion is an op of its own."""
        index, wanted = step.operands[port], step.operand_type(port)
        value = self._job.program.values[index]
        if isinstance(value, Scalar | Constant):
            return self._number(value, wanted)
        implied = wanted is _carrier(wanted) or (value.data_type is BOOL and KIND[wanted] is Kind.FLOAT)
        tensor = self._of_value[index]
        return tensor if implied else self._converted(tensor, value.data_type, wanted)

    def _step(self, step: Step) -> int:
        mode, compute, natural = _mode(step), _carrier(step.compute), step.natural_type
        direct = step.data_type is not BOOL and natural in (compute, BOOL)
        result = step.data_type if direct else natural
        if mode is M.FLOOR_MOD and self._composite:
            made = self._floor_mod(step, result)
        else:
            operands = tuple(self._operand(step, port) for port in range(len(step.operands)))
            made = self._op(mode, operands, result, BOOL if mode in _LOGICAL else compute, _attributes(step))
        return self._converted(made, result, step.data_type)

    def _floor_mod(self, step: Step, result: DataType) -> int:
        """Mirrors the remainder to a positive divisor, adds that where the remainder is negative, and mirrors back.

        The mirror is a product with ±1, which is exact whether or not it is fused with the sum. There is no
        BINARY_SELECT, which cuDNN compiles slowly, and for some lengths not at all.
        """
        compute = _carrier(step.compute)
        if KIND[compute] is not Kind.FLOAT:
            raise Refusal(f"cuDNN runs no FLOOR_MOD on {compute}, and the composite is for floats")

        def op(mode: M, *operands: int, gives: DataType = compute) -> int:
            return self._op(mode, operands, gives, compute)

        a, b = self._operand(step, 0), self._operand(step, 1)
        zero, divisor = self._number(Constant(compute, 0), compute), self._job.program.values[step.operands[1]]
        remainder = op(M.MOD, a, b)
        if isinstance(divisor, Scalar | Constant):
            sign, size = (self._number(divisor, step.compute, function) for function in (np.sign, np.abs))
        else:
            if self._tensors[b].dims != self._tensors[remainder].dims:
                b = op(M.MUL, op(M.CMP_EQ, remainder, remainder), b)  # spread out, wherever the result is not NaN
            sign, size = op(M.SUB, op(M.CMP_GT, b, zero), op(M.CMP_LT, b, zero)), op(M.ABS, b)
        s = op(M.MUL, remainder, sign)
        huge = self._number(Constant(compute, to_word(float(float_limits(compute).max), compute)), compute)
        infinite_where_negative = op(M.MUL, op(M.MUL, op(M.CMP_LT, s, zero), huge), huge)
        return op(M.MUL, op(M.ADD, s, op(M.MIN, size, infinite_where_negative)), sign, gives=result)

"""From a kernel to cuDNN's ops."""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from pwgraph._backends.cudnn.blueprint import Blueprint, CudnnTensor, Operation, Refusal, Role
from pwgraph._backends.cudnn.conversions import carrier, converts_operand, result_casts
from pwgraph._backends.cudnn.layout import Piece, arrange, described
from pwgraph._codegen.kernel import Kernel
from pwgraph._core.dtypes import CUDNN_NAME, KIND, DataType, Kind, float_limits
from pwgraph._core.scalars import to_word
from pwgraph._core.shapes import Shape
from pwgraph._core.views import packed_strides
from pwgraph._ir import IR, Node
from pwgraph._ops import Op, ops

MAX_OPS = 48
"""cuDNN takes seconds to build this many, and minutes for a few hundred."""

BOOL, FLOAT32 = DataType.BOOL, DataType.FLOAT32
_STORED_BOOL = DataType.INT8  # cuDNN's own BOOLEAN is one bit in memory.
_LOGICAL = frozenset({ops.LOGICAL_AND, ops.LOGICAL_OR, ops.LOGICAL_NOT})
_ON_BOOL = {**ops.LOGICAL_ON_BOOL, **dict.fromkeys([ops.ADD, ops.MAX], ops.LOGICAL_OR)}
_ON_BOOL |= dict.fromkeys([ops.MUL, ops.MIN], ops.LOGICAL_AND)


class HostNumber(NamedTuple):
    """A tensor that is passed by value. It is converted from `given` to `wanted`, and then widened to its carrier."""

    given: DataType
    wanted: DataType
    word: int = 0
    scalar: int | None = None
    """The index of the run-time scalar that replaces `word`."""
    function: np.ufunc | None = None
    """It is applied last."""


PackEntry: TypeAlias = int | HostNumber
"""An array is known by its index among the kernel's inputs and then outputs."""


class Part(NamedTuple):
    """One plan."""

    blueprint: Blueprint
    sources: tuple[PackEntry, ...]
    """What fills the variant pack."""
    offsets: tuple[tuple[int, ...], ...]
    """For each launch, where each array starts, in bytes."""


def stored_dtypes(ir: IR) -> Iterator[tuple[int, DataType]]:
    """Yield each node with its dtype, but for an index that is counted straight into another dtype."""
    casts = result_casts(ir)
    return ((index, x.dtype) for index, x in enumerate(ir.nodes) if not (x.op is ops.GEN_INDEX and index in casts))


NO_REDUCTIONS = "cuDNN's reductions are not exact, so it is given only pointwise graphs"


def check_vocabulary(ir: IR) -> None:
    """Raise `Refusal` for a mode or a dtype that cuDNN has no name for."""
    for index, node in enumerate(ir.nodes):
        if node.op in (ops.REMAP, ops.BITCAST):
            raise Refusal("cuDNN is given no view of a result, concatenation or bit cast")
        if node.op.shape_rule:
            raise Refusal(f"{NO_REDUCTIONS} ({ir.label(index)})")
        if node.op.is_mode and _cudnn_op(ir, node).cudnn is None:
            raise Refusal(f"cuDNN has no {node.op} ({ir.label(index)})")
    for index, dtype in stored_dtypes(ir):
        if dtype not in CUDNN_NAME:
            raise Refusal(f"cuDNN has no {dtype} ({ir.label(index)})")


def lower(kernel: Kernel, composite: bool = False) -> list[Part]:
    """Return the plans that run a kernel, or raise `Refusal`. With `composite`, FLOOR_MOD is built from MOD."""
    check_vocabulary(kernel.ir)
    return [_Lowering(kernel, piece, composite).run() for piece in arrange(kernel)]


def _cudnn_op(ir: IR, node: Node) -> Op:
    if node.op is ops.EXP2:
        return ops.POW
    return _ON_BOOL.get(node.op, node.op) if ir.compute_dtype(node) is BOOL else node.op


def _attributes(ir: IR, node: Node) -> tuple[tuple[str, float], ...]:
    """Return those that differ from cuDNN's defaults. Its upper clip is the largest finite value, which is ours too."""
    pairs = zip(node.op.attributes, ir.attribute_values(node), strict=False)
    return tuple((a.name, value) for a, value in pairs if value != a.default or math.copysign(1, value) < 0)


class _Lowering:
    def __init__(self, kernel: Kernel, piece: Piece, composite: bool) -> None:
        self._kernel, self._ir, self._piece, self._composite = kernel, kernel.ir, piece, composite
        self._tensors: list[CudnnTensor] = []
        self._sources: dict[int, PackEntry] = {}
        self._ops: list[Operation] = []
        self._of_node: dict[int, int] = {}

    def run(self) -> Part:
        ir, casts = self._ir, result_casts(self._ir)
        for array, index in enumerate(ir.inputs):
            self._of_node[index] = self._add(*self._array(array, Role.INPUT))
        for index, node in enumerate(ir.nodes):
            target = casts.get(index, index)
            if node.op is ops.GEN_INDEX:
                self._of_node[target] = self._index(index, ir.nodes[target].dtype, target in ir.outputs)
            elif node.op is ops.BROADCAST:
                operands = (*map(self._operand, node.args), self._number(HostNumber(BOOL, BOOL, 1)))
                self._of_node[index] = self._op(ops.BINARY_SELECT, operands, node.dtype, carrier(node.dtype))
            elif node.op.is_mode:
                self._of_node[target] = self._mode(node, ir.nodes[target].dtype)
            elif index in ir.outputs:
                self._tensor(index)
            if len(self._ops) > MAX_OPS:
                raise Refusal(f"the graph needs more than {MAX_OPS} cuDNN ops, which would take too long to build")
        for array, index in enumerate(ir.outputs, len(ir.inputs)):
            result, (tensor, source) = self._of_node[index], self._array(array, Role.OUTPUT)
            if self._tensors[result].dims != tensor.dims:
                raise Refusal(f"every operand of {ir.label(index)} is broadcast along one axis")
            self._tensors[result], self._sources[result] = tensor, source
        sources = tuple(self._sources[index] for index in sorted(self._sources))
        return Part(Blueprint(tuple(self._tensors), tuple(self._ops)), sources, self._piece.offsets)

    def _add(self, tensor: CudnnTensor, source: PackEntry | None = None) -> int:
        if source is not None:
            self._sources[len(self._tensors)] = source
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def _array(self, array: int, role: Role) -> tuple[CudnnTensor, int]:
        dtype = (self._kernel.inputs + self._kernel.outputs)[array].dtype
        layout = described(self._piece.dims, self._piece.steps[array])
        return CudnnTensor(role, _STORED_BOOL if dtype is BOOL else dtype, *layout), array

    def _number(self, number: HostNumber) -> int:
        ones = (1,) * len(self._piece.dims)
        return self._add(CudnnTensor(Role.BY_VALUE, carrier(number.wanted), ones, ones), number)

    def _host_number(self, index: int) -> HostNumber | None:
        """Return a constant or a scalar, with the cast of it, if the node is that."""
        wanted = self._ir.nodes[index].dtype
        if self._ir.nodes[index].op is ops.CAST:
            [index] = self._ir.args(index)
        node = self._ir.nodes[index]
        if node.op is ops.SCALAR:
            return HostNumber(node.dtype, wanted, scalar=self._ir.indices_of(ops.SCALAR).index(index))
        return HostNumber(node.dtype, wanted, node.attribute) if node.op is ops.CONSTANT else None

    def _op(
        self,
        mode: Op,
        operands: tuple[int, ...],
        result: DataType,
        compute: DataType,
        attributes: tuple[tuple[str, float], ...] = (),
    ) -> int:
        dims: Shape = tuple(map(max, zip(*(self._tensors[x].dims for x in operands), strict=True)))
        if dims[1] > 1 and dims[2] < self._piece.dims[2]:
            raise Refusal(f"every operand of a {mode} is a broadcast column, and cuDNN then gives wrong results")
        made = self._add(CudnnTensor(Role.VIRTUAL, result, dims, packed_strides(dims)))
        self._ops.append(Operation(mode, operands, made, compute, attributes))
        return made

    def _index(self, index: int, dtype: DataType, is_output: bool) -> int:
        """Add GEN_INDEX. cuDNN takes its shape from an operand that it does not read, so the first output serves."""
        shaped = self._add(*self._array(len(self._kernel.inputs), Role.INPUT))
        # GEN_INDEX straight into an output fails to compile.
        counted = FLOAT32 if dtype is BOOL or is_output else dtype
        made = self._op(ops.GEN_INDEX, (shaped,), counted, FLOAT32, (("axis", self._piece.axes[index]),))
        if dtype is FLOAT32 and is_output:
            return self._op(ops.IDENTITY, (made,), FLOAT32, FLOAT32)
        return self._converted(made, counted, dtype)

    def _converted(self, tensor: int, source: DataType, target: DataType) -> int:
        if source is target:
            return tensor
        if target is BOOL:
            return self._op(ops.CMP_NEQ, (tensor, self._number(HostNumber(source, source))), BOOL, carrier(source))
        return self._op(ops.IDENTITY, (tensor,), target, carrier(source))

    def _tensor(self, index: int) -> int:
        """Return a tensor of the node's own dtype. A cast that no op has done so far becomes an op now."""
        node = self._ir.nodes[index]
        if index not in self._of_node:
            self._of_node[index] = self._converted(self._before_cast(node), self._ir.compute_dtype(node), node.dtype)
        return self._of_node[index]

    def _operand(self, index: int) -> int:
        node = self._ir.nodes[index]
        if number := self._host_number(index):
            return self._number(number)
        if index not in self._of_node and converts_operand(self._ir.compute_dtype(node), node.dtype):
            return self._before_cast(node)
        return self._tensor(index)

    def _before_cast(self, cast: Node) -> int:
        [arg] = cast.args
        return self._number(number) if (number := self._host_number(arg)) else self._tensor(arg)

    def _mode(self, node: Node, result: DataType) -> int:
        mode, compute = _cudnn_op(self._ir, node), carrier(self._ir.compute_dtype(node))
        if mode is ops.FLOOR_MOD and self._composite:
            return self._floor_mod(node, result)
        operands = tuple(map(self._operand, node.args))
        if node.op is ops.EXP2:
            operands = (self._number(HostNumber(compute, compute, to_word(2, compute))), *operands)
        return self._op(mode, operands, result, BOOL if mode in _LOGICAL else compute, _attributes(self._ir, node))

    def _floor_mod(self, node: Node, result: DataType) -> int:
        """Mirror the remainder to a positive divisor, add that where the remainder is negative, and mirror back.

        The mirror is a product with ±1, which is exact whether or not it is fused with the sum. There is no
        BINARY_SELECT, which cuDNN compiles slowly, and for some lengths not at all.
        """
        compute = carrier(node.dtype)
        if KIND[compute] is not Kind.FLOAT:
            raise Refusal(f"cuDNN runs no FLOOR_MOD on {compute}, and the composite is for floats")

        def op(mode: Op, *operands: int, gives: DataType = compute) -> int:
            return self._op(mode, operands, gives, compute)

        a, b = map(self._operand, node.args)
        zero = self._number(HostNumber(compute, compute))
        remainder = op(ops.MOD, a, b)
        if divisor := self._host_number(node.args[1]):
            sign, size = (self._number(divisor._replace(function=function)) for function in (np.sign, np.abs))
        else:
            if self._tensors[b].dims != self._tensors[remainder].dims:
                b = op(ops.MUL, op(ops.CMP_EQ, remainder, remainder), b)  # Broadcast, wherever the result is not NaN.
            sign, size = op(ops.SUB, op(ops.CMP_GT, b, zero), op(ops.CMP_LT, b, zero)), op(ops.ABS, b)
        s = op(ops.MUL, remainder, sign)
        huge = self._number(HostNumber(compute, compute, to_word(float(float_limits(compute).max), compute)))
        infinite_where_negative = op(ops.MUL, op(ops.MUL, op(ops.CMP_LT, s, zero), huge), huge)
        return op(ops.MUL, op(ops.ADD, s, op(ops.MIN, size, infinite_where_negative)), sign, gives=result)

"""A graph's reduction nodes: their dtypes, their shapes and their formulas in the IR."""

from pwgraph._core.dtypes import FLOAT8S, KIND, DataType, Kind, sum_dtype, widened
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Dims, axes_from_end
from pwgraph._graph.program import NodeSpec
from pwgraph._ir import Builder, Origin, ValueType
from pwgraph._ops import ReductionMode, ops

_EXTREMES = (ReductionMode.MIN, ReductionMode.MAX, ReductionMode.AMAX)
_OPS = {
    ReductionMode.ADD: ops.REDUCE_SUM,
    ReductionMode.MUL: ops.REDUCE_PROD,
    ReductionMode.MIN: ops.REDUCE_MIN,
    ReductionMode.MAX: ops.REDUCE_MAX,
    ReductionMode.AMAX: ops.REDUCE_MAX,
    ReductionMode.AVG: ops.REDUCE_MEAN,
    ReductionMode.NORM1: ops.REDUCE_SUM,
    ReductionMode.NORM2: ops.REDUCE_SUM,
    ReductionMode.MUL_NO_ZEROS: ops.REDUCE_PROD,
}
MODE_OF_OP = {op: mode for mode, op in reversed(_OPS.items())}
"""The mode that is nothing but each reduction of the IR."""


def reduction_types(
    node: NodeSpec, operand: ValueType | None, declared: DataType | None
) -> tuple[DataType | None, DataType | None]:
    """Return the dtype that the operand is converted to, and that of the result before any declared one."""
    mode, given = node.mode, declared or (operand and operand.dtype)
    if given is None:
        return None, None
    if KIND[given] is Kind.FLOAT:
        compute = widened(given) if given in FLOAT8S else given
        return compute, compute
    needs_float = mode in (ReductionMode.AVG, ReductionMode.NORM2)
    is_defined = not needs_float and (KIND[given] is Kind.INTEGER or mode in _EXTREMES)
    if declared and not is_defined:
        kinds = "a floating" if needs_float else "an integer or floating"
        raise GraphError(f"{mode} needs {kinds} compute type, but {declared} is declared. Change compute_data_type.")
    if needs_float:  # The mean of integers is that of their exact sum, so they are not converted first.
        return given if mode is ReductionMode.AVG else DataType.FLOAT64, DataType.FLOAT64
    compute = given if declared or mode in (ReductionMode.MIN, ReductionMode.MAX) else sum_dtype(given)
    return compute, compute


def reduced_axes(node: NodeSpec, rank: int) -> tuple[tuple[int, ...], bool]:
    """Return the axes, counted from the end, and whether they are kept."""
    dims = node.result.dim
    if node.axis is None and dims is not None and len(dims) == rank:
        return tuple([axis for axis in range(-rank, 0) if dims[axis] == 1]), True
    return axes_from_end(node.axis, rank), node.keepdims


def reduction_dims(node: NodeSpec, operand: Dims) -> Dims:
    axes, keeps = reduced_axes(node, len(operand))
    if node.mode in _EXTREMES and any(operand[axis] == 0 for axis in axes):
        raise GraphError(f"an operand of shape {operand} has no elements along the reduced axes, so it has no extreme.")
    return tuple(
        [1 if axis in axes else operand[axis] for axis in range(-len(operand), 0) if keeps or axis not in axes]
    )


def add_reduction(builder: Builder, node: NodeSpec, operand: int, compute: DataType, origin: Origin) -> int:
    """Add a node's formula, and return its result before that is converted to a declared dtype."""
    mode, x = ReductionMode(node.mode), builder.astype(operand, compute, origin)
    axes, keeps = reduced_axes(node, len(builder.nodes[x].shape))
    if mode in (ReductionMode.AMAX, ReductionMode.NORM1) and compute is not DataType.BOOL:
        x = builder.apply(ops.ABS, [x], compute, origin=origin)
    elif mode is ReductionMode.NORM2:
        x = builder.apply(ops.MUL, [x, x], widened(compute), origin=origin)
    elif mode is ReductionMode.MUL_NO_ZEROS:
        x = builder.apply(ops.BINARY_SELECT, [x, builder.literal(1), x], compute, origin=origin)
    result = builder.along(_OPS[mode], x, axes, origin)
    if mode is ReductionMode.NORM2:
        # The selections keep the root's infinite slope at zero out of the gradient.
        wide, zero, one = widened(compute), builder.literal(0), builder.literal(1)
        root = builder.apply(ops.SQRT, [builder.apply(ops.BINARY_SELECT, [result, one, result], wide)], wide)
        result = builder.apply(ops.BINARY_SELECT, [root, zero, result], wide, origin=origin, stored=compute)
    return result if keeps else builder.along(ops.SQUEEZE, result, axes, origin)

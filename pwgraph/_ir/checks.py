"""Checks a node that comes from a file. The passes and the kernels trust what the IR says of dtypes and sizes."""

import math
from collections.abc import Sequence

from pwgraph._core.dtypes import KIND, DataType, Kind, number_dtype
from pwgraph._core.errors import GraphError
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import MAX_RANK
from pwgraph._ir.node import Node
from pwgraph._ops import ops
from pwgraph._ops.attributes import checked_attributes
from pwgraph._ops.index_maps import Concatenate, Expand, IndexMap, Permute, Reshape, Slice, Update


def check_node(node: Node, earlier: Sequence[Node]) -> None:
    """Raise unless the builder could have made this node after the earlier ones."""
    op, operands = node.op, [earlier[arg] for arg in node.args]
    if op in (ops.REDUCTION, ops.CONSTANT, ops.SCALAR):
        raise GraphError("no saved graph has this op.")
    _check_attributes(node)
    count = _operand_count(node.attribute) if op is ops.REMAP else len(op.ports)
    if len(operands) != count:
        raise GraphError(f"expected {count} operands, got {len(operands)}.")
    if not _has_right_dtypes(node, [x.dtype for x in operands]):
        raise GraphError(f"it cannot give {node.dtype} from ({', '.join(str(x.dtype) for x in operands)}).")
    if node.weak and not all(x.weak or (x.op is ops.CAST and earlier[x.args[0]].weak) for x in operands):
        raise GraphError("a number cannot be computed from a tensor.")
    rank = max((len(x.shape) for x in operands), default=0)
    if op is ops.REMAP:
        is_within = _is_within(node.attribute, rank)
    elif op is ops.GEN_INDEX:
        is_within = -rank <= node.attribute < 0
    elif op.shape_rule:
        added = node.attribute.bit_count() if op is ops.UNSQUEEZE else 0
        is_within = 0 <= node.attribute < 1 << (MAX_RANK if op is ops.COUNT else rank + added)
    else:
        return
    if not is_within:
        raise GraphError(f"{node.attribute} does not fit an operand of rank {rank}.")


def _check_attributes(node: Node) -> None:
    op, kinds = node.op, {name: x.kind if isinstance(x, Number) else "map" for name, x in node.attrs}
    if op is ops.REMAP:
        expected = {"map": "map"}
    elif op is ops.LITERAL:
        expected = {"value": kinds.get("value", "float").replace("map", "float")}
    else:
        given = [x for x in op.attributes if x.default is None or x.name in kinds]
        expected = {x.name: "int" if x.is_axis else "float" for x in given}
    if kinds != expected:
        raise GraphError(f"expected the attributes {expected}, got {kinds}.")
    if op.is_mode and op is not ops.GEN_INDEX:
        checked_attributes(op, {name: x.value for name, x in node.attrs})


def _has_right_dtypes(node: Node, operands: list[DataType]) -> bool:
    op, rule = node.op, node.op.type_rule(node.attrs)
    if op is ops.LITERAL:
        return node.weak and node.dtype is number_dtype(node.attribute)
    if op is ops.BITCAST:
        return node.dtype.itemsize == operands[0].itemsize
    if op in (ops.INPUT, ops.CAST, ops.GEN_INDEX, ops.COUNT):
        return op is not ops.COUNT or node.dtype is DataType.INT64
    if op in (ops.BROADCAST, ops.STRAIGHT_THROUGH):
        return node.dtype is operands[0]
    compute = operands[0]
    expected = [DataType.BOOL if port in rule.truth_ports else compute for port in range(len(operands))]
    result = DataType.FLOAT64 if op is ops.REDUCE_MEAN and KIND[compute] is not Kind.FLOAT else compute
    return (
        operands == expected
        and KIND[compute] in rule.kinds
        and node.dtype is (DataType.BOOL if rule.boolean else result)
    )


def _operand_count(index_map: IndexMap) -> int:
    if isinstance(index_map, Concatenate):
        return max(len(index_map.counts), 1)
    return 2 if isinstance(index_map, Update) else 1


def _is_within(index_map: IndexMap, rank: int) -> bool:
    """Return whether a map names only elements that operands of the sizes that it expects have."""
    match index_map:
        case Update(part):
            return _is_within(part, rank)
        case Slice(axis, start, step, count, size):
            ends = (start, start + step * (count - 1)) if count else ()
            return -rank <= axis < 0 and step != 0 and min(count, size) >= 0 and all(0 <= end < size for end in ends)
        case Expand(axis, count):
            return -rank <= axis < 0 and count >= 0
        case Permute(order):
            return 0 < len(order) <= rank and sorted(order) == list(range(-len(order), 0))
        case Reshape(old, new, trailing):
            has_axes = 0 <= trailing <= rank - len(old)
            return has_axes and min((*old, *new), default=0) >= 0 and math.prod(old) == math.prod(new)
        case Concatenate(axis, counts):
            return -rank <= axis < 0 and min(counts, default=-1) >= 0
    return False

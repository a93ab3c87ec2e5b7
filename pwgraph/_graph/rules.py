"""A graph's rules for dtypes and shapes. They say what follows from as much as is known, and give None for the rest."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pwgraph._core.dtypes import FLOAT8S, KIND, DataType, Kind, number_dtype, widened
from pwgraph._core.errors import GraphError, at_node
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import Dims, broadcast_dims
from pwgraph._graph.program import NodeSpec, Program
from pwgraph._graph.reductions import reduction_dims, reduction_types
from pwgraph._ir import ValueType
from pwgraph._ir.promotion import GRAPH_PROMOTION, kinds_of
from pwgraph._ops import TypeRule, ops


class Types(NamedTuple):
    """The types of one value."""

    seen: ValueType | None = None
    """As the nodes that read it see it."""
    compute: DataType | None = None
    stored: DataType | None = None
    """As an array has it. An output that is a Python number to its readers still takes the graph's `io_data_type`."""

    @staticmethod
    def of_input(given: ValueType | None) -> "Types":
        return Types(given, None, given and given.dtype)


def infer_types(program: Program, inputs: Sequence[ValueType | None]) -> list[Types]:
    types, outputs = list(map(Types.of_input, inputs)), set(program.outputs)
    for value, node in enumerate(program.nodes, len(inputs)):
        operands = [None if isinstance(x, Number) else types[x].seen for x in node.operands]
        try:
            types.append(node_types(node, operands, program, value in outputs))
        except GraphError as error:
            listed = " and ".join(
                program.label(operand) + (f" ({found.dtype})" if found and not found.weak else "")
                for operand, found in zip(node.operands, operands, strict=True)
            )
            raise at_node(value, f"{program.node_label(value)} of {listed}: {error}") from None
    return types


def node_types(node: NodeSpec, operands: Sequence[ValueType | None], settings: Program, is_output: bool) -> Types:
    """Return a node's types, given an entry for each operand. The entries for numbers are not read."""
    op, default = node.op, settings.io_data_type if is_output else settings.intermediate_data_type
    declared_result = node.result.data_type or default
    if op is ops.GEN_INDEX:
        return Types(ValueType(declared_result or DataType.INT64), DataType.INT64, declared_result or DataType.INT64)
    operands = [
        ValueType(number_dtype(x.value), weak=True) if isinstance(x, Number) else found
        for x, found in zip(node.operands, operands, strict=True)
    ]
    if op is ops.REDUCTION:
        working, found = reduction_types(node, operands[0], node.compute_data_type or settings.compute_data_type)
        found = declared_result or found
        return Types(found and ValueType(found), working, found)
    rule = op.type_rule(node.attributes)
    weak = all(x and x.weak for x in operands) and not node.compute_data_type and not node.result.data_type
    declared = None if weak else node.compute_data_type or settings.compute_data_type
    ports = [operand for port, operand in enumerate(operands) if port not in rule.truth_ports]
    known = [operand for operand in ports if operand]
    compute: DataType | None = None
    if not ports:
        compute = DataType.BOOL
    elif declared:
        compute = widened(declared) if declared in FLOAT8S and op is not ops.IDENTITY else declared
        _check_declared(rule, compute, known)
    elif len(known) == len(ports):
        compute = GRAPH_PROMOTION.common_dtype(op, rule, known)
    natural = DataType.BOOL if rule.boolean else compute
    result = natural if weak else declared_result or natural
    return Types(result and ValueType(result, weak=weak), compute, (is_output and weak and default) or result)


def _check_declared(rule: TypeRule, compute: DataType, operands: list[ValueType]) -> None:
    if KIND[compute] not in rule.kinds:
        raise GraphError(
            f"it needs {kinds_of(rule)} compute type, but {compute} is declared. Change compute_data_type."
        )
    for operand in operands:
        if operand.weak and KIND[operand.dtype] > KIND[compute]:
            number = "float" if KIND[operand.dtype] is Kind.FLOAT else "integer"
            raise GraphError(
                f"a Python {number} does not fit the declared compute type {compute}. Change compute_data_type."
            )


def node_dims(node: NodeSpec, operands: Sequence[Dims | None], label: Callable[..., str] = str) -> Dims | None:
    """Return the shape that a node's operands broadcast to. `label` names an operand in an error."""
    if node.op is ops.REDUCTION:
        return None if operands[0] is None else reduction_dims(node, operands[0])
    result = broadcast_dims([dims or () for dims in operands], lambda port: label(node.operands[port]))
    if None in operands:
        return None
    if node.op is ops.GEN_INDEX:
        axis_from_end(node, len(result), label)
    return result


def axis_from_end(node: NodeSpec, rank: int, label: Callable[..., str]) -> int:
    """Return a GEN_INDEX node's axis as the IR has it, where the last axis is -1."""
    axis = node.index_axis
    if axis >= rank:
        axes = "1 axis" if rank == 1 else f"{rank} axes"
        raise GraphError(f"axis {axis} is out of range, as {label(node.operands[0])} has {axes}. Axes count from 0.")
    return axis - rank

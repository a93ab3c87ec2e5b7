"""Type inference: each node's compute type and output type."""

from collections.abc import Sequence
from typing import NamedTuple

from pwgraph._dtypes import DEFAULT_TYPE, FLOAT8S, KIND, DataType, Kind, number_type, promote, widened
from pwgraph._errors import GraphError
from pwgraph._modes import RECORDS, PointwiseMode, TypeRule
from pwgraph._program.program import Node, Number, Program


class ValueType(NamedTuple):
    data_type: DataType
    weak: bool = False
    """A Python number: it takes the compute type of the node that reads it."""


class Types(NamedTuple):
    """By value; None where a type does not follow from what is known."""

    values: list[ValueType | None]
    compute: list[DataType | None]


def type_rule(node: Node) -> TypeRule:
    record = RECORDS[node.mode]
    return record.bare_rule if record.bare_rule and not node.attributes else record.rule


def infer_types(program: Program, inputs: Sequence[ValueType | None]) -> Types:
    types = Types(list(inputs), [None] * len(inputs))
    outputs = set(program.outputs)
    for value, node in enumerate(program.nodes, len(inputs)):
        operands = [
            ValueType(number_type(operand.value), weak=True) if isinstance(operand, Number) else types.values[operand]
            for operand in node.operands
        ]
        default = program.io_data_type if value in outputs else program.intermediate_data_type
        try:
            compute, result = _node_types(node, operands, program.compute_data_type, default)
        except GraphError as error:
            raise GraphError(f"{program.node_label(value)} of {_listed(program, node, operands)}: {error}") from None
        types.compute.append(compute)
        types.values.append(result)
    return types


def output_type(program: Program, types: Types, value: int) -> DataType | None:
    """An output that is a Python number to the nodes that read it still takes the graph's `io_data_type`."""
    found = types.values[value]
    return found and ((found.weak and program.io_data_type) or found.data_type)


def _listed(program: Program, node: Node, operands: list[ValueType | None]) -> str:
    return " and ".join(
        program.label(operand) + (f" ({found.data_type})" if found and not found.weak else "")
        for operand, found in zip(node.operands, operands, strict=True)
    )


def _node_types(
    node: Node, operands: list[ValueType | None], graph_compute: DataType | None, default: DataType | None
) -> tuple[DataType | None, ValueType | None]:
    declared_output = node.result.data_type or default
    if node.mode is PointwiseMode.GEN_INDEX:
        return DataType.INT64, ValueType(declared_output or DataType.INT64)
    rule = type_rule(node)
    on_host = all(o and o.weak for o in operands) and not node.compute_data_type and not node.result.data_type
    declared = None if on_host else node.compute_data_type or graph_compute
    ports = [operand for port, operand in enumerate(operands) if port not in rule.truth_ports]
    known = [operand for operand in ports if operand]
    compute: DataType | None = None
    if not ports:
        compute = DataType.BOOL
    elif declared:
        compute = declared if node.mode is PointwiseMode.IDENTITY else _storage_widened(declared)
        _check_declared(rule, compute, known)
    elif len(known) == len(ports):
        compute = _promoted(rule, known)
    natural = DataType.BOOL if rule.boolean else compute
    result = natural if on_host else declared_output or natural
    return compute, result and ValueType(result, on_host)


def _storage_widened(declared: DataType) -> DataType:
    return widened(declared) if declared in FLOAT8S else declared


def _check_declared(rule: TypeRule, compute: DataType, operands: list[ValueType]) -> None:
    if KIND[compute] not in rule.kinds:
        raise GraphError(f"it needs {_wanted(rule)} compute type, but {compute} is declared. Change compute_data_type.")
    for operand in operands:
        if operand.weak and KIND[operand.data_type] > KIND[compute]:
            number = "float" if KIND[operand.data_type] is Kind.FLOAT else "integer"
            raise GraphError(
                f"a Python {number} does not fit the declared compute type {compute}. Change compute_data_type."
            )


def _promoted(rule: TypeRule, operands: list[ValueType]) -> DataType:
    kind = max(KIND[operand.data_type] for operand in operands)
    typed = {operand.data_type for operand in operands if not operand.weak and KIND[operand.data_type] is kind}
    if kind is Kind.INTEGER and rule.wants_float:
        return DataType.FLOAT64
    if kind not in rule.kinds:
        raise GraphError(f"it needs {_wanted(rule)} type, and is not defined on {kind.name.lower()}s. Cast first.")
    return promote(typed) if typed else DEFAULT_TYPE[kind]


def _wanted(rule: TypeRule) -> str:
    if Kind.INTEGER not in rule.kinds:
        return "a floating"
    return "an integer or floating" if Kind.FLOAT in rule.kinds else "an integer"

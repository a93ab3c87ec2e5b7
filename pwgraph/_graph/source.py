"""Turns a `Program` into IR, once the types of its inputs are known."""

from collections.abc import Sequence
from typing import NamedTuple

from pwgraph._core.dtypes import KIND
from pwgraph._core.errors import GraphError, at_node
from pwgraph._core.scalars import Number
from pwgraph._core.walk import dependencies
from pwgraph._graph.program import Program
from pwgraph._graph.reductions import add_reduction
from pwgraph._graph.rules import Types, axis_from_end, infer_types
from pwgraph._ir import IR, Builder, Node, Origin, TensorSpec, ValueType
from pwgraph._ir.node import Declaration, as_written
from pwgraph._ops import ops


class GraphSource(NamedTuple):
    """A program as an executable takes it."""

    program: Program

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def input_specs(self) -> Sequence[TensorSpec]:
        return self.program.inputs

    @property
    def output_specs(self) -> Sequence[TensorSpec]:
        return [self.program.spec(value) for value in self.program.outputs]

    @property
    def is_pointwise(self) -> bool:
        return all(node.op is not ops.REDUCTION for node in self.program.nodes)

    def output_dependencies(self) -> list[list[int]]:
        program, count = self.program, len(self.program.inputs)

        def operands(value: int) -> list[int]:
            found = () if value < count else as_written(program.node(value).op, program.node(value).operands)
            return [x for x in found if not isinstance(x, Number)]

        return [[x for x in dependencies([value], operands) if x < count] for value in program.outputs]

    def specialize(self, types: tuple[ValueType, ...]) -> IR:
        program, builder = self.program, Builder(self.program.fast_math)
        inferred = infer_types(program, [_input_type(program, index, given) for index, given in enumerate(types)])
        inputs = [builder.input(given, spec.name) for given, spec in zip(types, program.inputs, strict=True)]
        values = list(inputs)
        for index, (seen, _, _) in enumerate(inferred[: len(inputs)]):
            if seen and not seen.weak:  # A number takes the dtype that its input is declared with.
                values[index] = builder.astype(inputs[index], seen.dtype, builder.nodes[inputs[index]].origin)
        for value in range(len(inputs), len(inferred)):
            values.append(_add_node(builder, program, value, values, inferred[value]))
        outputs = []
        for value in program.outputs:
            (seen, _, stored), origin = inferred[value], builder.nodes[values[value]].origin
            assert seen is not None and stored is not None
            # A result of Python numbers alone is converted as any result is, and not refused as an operand may be.
            outputs.append(builder.cast(builder.astype(values[value], seen.dtype, origin), stored, origin))
        used = {*program.outputs, *range(len(inputs)), *(x for node in program.nodes for x in node.operands)}
        declarations = [
            Declaration(index, program.label(value), spec)
            for value, index in enumerate(values)
            if (spec := program.spec(value)).dim is not None or spec.stride is not None or value not in used
        ]
        return builder.finish(inputs, outputs, declarations)


def _input_type(program: Program, index: int, given: ValueType) -> ValueType:
    declared = program.declared_type(program.inputs[index])
    if declared is None:
        return given
    if KIND[given.dtype] <= KIND[declared] if given.weak else given.dtype is declared:
        return ValueType(declared)
    got = f"a Python {KIND[given.dtype].name.lower()}" if given.weak else given.dtype
    by = "" if program.inputs[index].data_type else " by io_data_type"
    raise GraphError(
        f"input {program.label(index)}: expected {declared}, as declared{by}, got {got}. "
        "Convert the data, or leave the type undeclared."
    )


def _add_node(builder: Builder, program: Program, value: int, values: Sequence[int], types: Types) -> int:
    node, (seen, compute, _) = program.node(value), types
    assert seen is not None and compute is not None
    op, origin = node.op, Origin(program.node_label(value), node.result.name)
    args = [builder.literal(x.value) if isinstance(x, Number) else values[x] for x in node.operands]
    try:
        if op is ops.REDUCTION:
            return builder.astype(add_reduction(builder, node, args[0], compute, origin), seen.dtype, origin)
        if op is ops.GEN_INDEX:
            axis = axis_from_end(node, len(builder.nodes[args[0]].shape), program.label)
            index = Node(op, tuple(args), compute, (("axis", Number.of(axis)),), origin=origin)
            return builder.store(index, seen.dtype)
    except GraphError as error:
        raise at_node(value, f"{origin.label}: {error}") from None
    return builder.apply(op, args, compute, node.attributes, origin, seen.weak, None if seen.weak else seen.dtype)

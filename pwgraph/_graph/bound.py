"""A program with its bound arrays, and what follows from the two before any run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError, at_node
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import Dims
from pwgraph._graph.program import Program
from pwgraph._graph.rules import Types, infer_types, node_dims
from pwgraph._ir import ValueType
from pwgraph._runtime import view_of

UNBOUND: Any = object()


class BoundProgram(NamedTuple):
    """What a draft freezes to, and what a file holds."""

    program: Program
    arrays: dict[int, Any]
    """The arrays of the bound inputs, by index. A draft gives them in order."""
    values: Mapping[Any, int] = {}
    """The value that each entry became, if a draft was frozen."""

    def inputs(self) -> list[Any]:
        """Return the array of each input, or `UNBOUND`."""
        return [self.arrays.get(index, UNBOUND) for index in range(len(self.program.inputs))]

    def types(self) -> list[Types]:
        """Return the types of every value, as far as they are known."""
        declared = map(self.program.declared_type, self.program.inputs)
        return infer_types(self.program, list(map(input_type, declared, self.inputs())))

    def dims(self) -> list[Dims | None]:
        """Return the shape of every value, as far as it is known."""
        program, dims = self.program, list(map(input_dims, self.inputs()))
        for value, spec in enumerate(program.specs()):
            if value == len(dims):
                node = program.node(value)
                operands = [() if isinstance(x, Number) else dims[x] for x in node.operands]
                try:
                    dims.append(node_dims(node, operands, program.label))
                except GraphError as error:
                    raise at_node(value, f"{program.node_label(value)}: {error}") from None
            try:
                dims[value] = spec.checked_dims(dims[value])
            except GraphError as error:
                raise at_node(value, f"{program.label(value)} {error}") from None
        return dims


def input_type(declared: DataType | None, array: Any) -> ValueType | None:
    dtype = declared or (None if array is UNBOUND else view_of(array).dtype)
    return dtype and ValueType(dtype)


def input_dims(array: Any) -> Dims | None:
    return None if array is UNBOUND else view_of(array).shape

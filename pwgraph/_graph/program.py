"""The graph as the user declared it and as a file holds it. It is plain data, so it can be hashed and pickled."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pwgraph._core.dtypes import DataType
from pwgraph._core.scalars import Number
from pwgraph._ir import TensorSpec
from pwgraph._ops import OPS, Attributes, Op, PointwiseMode, ReductionMode, ops

OP_OF_MODE: dict[PointwiseMode | ReductionMode, Op] = dict.fromkeys(ReductionMode, ops.REDUCTION) | OPS


class NodeSpec(NamedTuple):
    """The declarations on one node."""

    mode: PointwiseMode | ReductionMode
    operands: tuple[Any, ...]
    """Each is a `Number` or an earlier value, which a program gives by index, a draft by entry and a file by key."""
    attributes: Attributes = ()
    compute_data_type: DataType | None = None
    name: str = ""
    result: TensorSpec = TensorSpec()
    axis: tuple[int, ...] | None = None
    """A reduction's axes as they were given. Without them, the result's declared dims say which are reduced."""
    keepdims: bool = False

    @property
    def op(self) -> Op:
        return OP_OF_MODE[self.mode]

    @property
    def index_axis(self) -> int:
        """The axis that a GEN_INDEX node counts along. The first axis is 0."""
        [(_, axis)] = self.attributes
        return int(axis.value)

    def renumbered(self, values: Mapping[Any, Any] | Sequence[Any], result: TensorSpec) -> "NodeSpec":
        """Return the node with this result, and with each operand that is not a number looked up in `values`."""
        operands = tuple([x if isinstance(x, Number) else values[x] for x in self.operands])
        return NodeSpec(self.mode, operands, self.attributes, self.compute_data_type, self.name, result, *self[6:])

    def values_read(self) -> list[Any]:
        """Return the operands that are not numbers."""
        return [operand for operand in self.operands if not isinstance(operand, Number)]


class Program(NamedTuple):
    """A graph's values are numbered: its inputs first, then each node's result."""

    inputs: tuple[TensorSpec, ...]
    nodes: tuple[NodeSpec, ...]
    outputs: tuple[int, ...]
    """Distinct results of nodes."""
    name: str = ""
    io_data_type: DataType | None = None
    intermediate_data_type: DataType | None = None
    compute_data_type: DataType | None = None
    fast_math: bool = False

    def spec(self, value: int) -> TensorSpec:
        return self.inputs[value] if value < len(self.inputs) else self.node(value).result

    def specs(self) -> list[TensorSpec]:
        return [*self.inputs, *(node.result for node in self.nodes)]

    def node(self, value: int) -> NodeSpec:
        return self.nodes[value - len(self.inputs)]

    def declared_type(self, spec: TensorSpec) -> DataType | None:
        """Return the dtype that an input must have, if any is declared."""
        return spec.data_type or (None if spec.bound else self.io_data_type)

    def node_label(self, value: int) -> str:
        """Return how messages name the node that gives a value."""
        node = self.node(value)
        name = node.name or node.result.name
        function = node.op.function
        return f"{function} {name!r}" if name else f"{function} (node {value - len(self.inputs)})"

    def label(self, operand: int | Number) -> str:
        """Return how messages name an operand."""
        if isinstance(operand, Number):
            return repr(operand.value)
        name = self.spec(operand).name
        return repr(name) if name else f"the result of {self.node_label(operand)}"

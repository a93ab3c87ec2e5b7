"""The IR: a flat list of frozen nodes, each with a dtype and a symbolic shape."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pwgraph._core.dtypes import KIND, DataType, Kind
from pwgraph._core.shapes import SymbolicShape, axes_in
from pwgraph._core.walk import dependencies
from pwgraph._ir.spec import TensorSpec
from pwgraph._ops import Attributes, Op, ops
from pwgraph._ops.attributes import attribute_values


class ValueType(NamedTuple):
    """What promotion and the IR know about a value before its sizes."""

    dtype: DataType
    rank: int = 0
    weak: bool = False
    """It is a Python number, which takes the dtype of whatever it meets."""
    on_gpu: bool = False
    """Only torch's promotion looks at this."""
    weakly_typed: bool = False
    """It is an array that JAX promotes as it does a Python number."""


class Origin(NamedTuple):
    """What the user wrote that became a node. It serves messages alone, and changes no result."""

    label: str = ""
    """How a message names the node, as in "add 'bias_add'"."""
    name: str = ""
    """The name of its result."""


class Node(NamedTuple):
    """One op. The operands of a mode have its compute type already, or bool if it only tests them."""

    op: Op
    args: tuple[int, ...]
    """The indices of earlier nodes."""
    dtype: DataType
    attrs: Attributes = ()
    """An axis counts from the last one, as -1, so that it stays right when leading axes are added."""
    weak: bool = False
    """It is a Python number, which the host works out."""
    shape: SymbolicShape = ()
    origin: Origin = Origin()
    stored: DataType | None = None
    """The dtype that the graph stores its result in, if that is another one. A cast follows it."""

    @property
    def type(self) -> ValueType:
        return ValueType(self.dtype, len(self.shape), self.weak)

    @property
    def is_approximate(self) -> bool:
        """Whether its last bits are those of a maths library. POW on integers is exact."""
        return not self.op.exact and KIND[self.dtype] is Kind.FLOAT

    @property
    def element_args(self) -> tuple[int, ...]:
        """The arguments whose elements it reads, once it is lowered. The others give it only their shapes."""
        if self.op is ops.COUNT:
            return ()
        return self.args[:1] if self.op is ops.BROADCAST else self.args

    @property
    def attribute(self) -> Any:
        """The value of its only attribute: a number, a constant's bits, an axis, a mask of axes or an index map."""
        return self.attrs[0][1].value

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes of an op that is not pointwise. The last axis is -1."""
        return axes_in(self.attribute)


class Declaration(NamedTuple):
    """A node whose shape is checked on each call with new sizes, whether or not an output needs it."""

    node: int
    label: str
    spec: TensorSpec


def as_written(op: Op, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return a node's operands in the order of an expression: `where` takes its condition first."""
    return (operands[2], *operands[:2]) if op is ops.BINARY_SELECT else operands


class IR(NamedTuple):
    """A graph of nodes. The outputs are distinct, and none is an input or a constant."""

    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    fast_math: bool = False
    declarations: tuple[Declaration, ...] = ()

    @property
    def is_pointwise(self) -> bool:
        """Whether each element of an output depends only on the elements that broadcast to its place."""
        return not any(node.op.shape_rule for node in self.nodes)

    def args(self, index: int) -> tuple[int, ...]:
        return self.nodes[index].args

    def indices_of(self, op: Op) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if node.op is op]

    def readers(self) -> list[list[int]]:
        """Return, for each node, the nodes that read it, in order."""
        readers: list[list[int]] = [[] for _ in self.nodes]
        for index, node in enumerate(self.nodes):
            for arg in dict.fromkeys(node.args):
                readers[arg].append(index)
        return readers

    def input_dependencies(self, roots: Iterable[int]) -> list[int]:
        """Return the positions of the inputs that these nodes depend on, in the order that an expression has them."""
        positions = {index: position for position, index in enumerate(self.inputs)}
        found = dependencies(roots, lambda index: as_written(*self.nodes[index][:2]))
        return [positions[index] for index in found if index in positions]

    def compute_dtype(self, node: Node) -> DataType:
        """Return the dtype that a node works in, which differs from its own for a comparison."""
        return self.nodes[node.args[0]].dtype if node.args and node.op is not ops.GEN_INDEX else node.dtype

    def attribute_values(self, node: Node) -> tuple[float, ...]:
        return attribute_values(node.op, node.attrs, self.compute_dtype(node))

    def label(self, index: int) -> str:
        """Return how a message names a node."""
        node = self.nodes[index]
        return node.origin.label or (node.op.function if node.args else "a number")

"""The frozen graph. It is plain data: hashed to share plans, pickled, and saved."""

from __future__ import annotations

import struct
from typing import NamedTuple, TypeAlias

from pwgraph._dtypes import DataType, PythonNumber
from pwgraph._modes import RECORDS, PointwiseMode

Dims: TypeAlias = tuple[int | None, ...]


class Number(NamedTuple):
    """A Python number held by type and bits, so that 0.0, -0.0, 0 and False differ and a NaN equals itself."""

    kind: str
    bits: int

    @staticmethod
    def of(value: PythonNumber) -> Number:
        if isinstance(value, float):
            return Number("float", int.from_bytes(struct.pack("<d", value), "little"))
        return Number("bool" if isinstance(value, bool) else "int", int(value))

    @property
    def value(self) -> PythonNumber:
        if self.kind == "float":
            return float(struct.unpack("<d", self.bits.to_bytes(8, "little"))[0])
        return bool(self.bits) if self.kind == "bool" else self.bits


Attributes: TypeAlias = tuple[tuple[str, Number], ...]
"""The attributes that were set, by name, in the order of the mode's record."""


class TensorSpec(NamedTuple):
    """What is declared about a tensor. Inputs and outputs always have a name."""

    name: str = ""
    dim: Dims | None = None
    stride: tuple[int, ...] | None = None
    data_type: DataType | None = None
    uid: int | None = None
    is_pass_by_value: bool = False
    bound: bool = False
    """An input whose array came with the graph; `io_data_type` does not apply to it."""

    @property
    def number_shape(self) -> tuple[int, ...]:
        """A number stands for the one element of a tensor that is declared with nothing but ones."""
        return (1,) * len(self.dim) if self.dim and set(self.dim) == {1} else ()


class Node(NamedTuple):
    mode: PointwiseMode
    operands: tuple[int | Number, ...]
    """Each is a number, or the index of an earlier value."""
    attributes: Attributes = ()
    compute_data_type: DataType | None = None
    name: str = ""
    result: TensorSpec = TensorSpec()


class Program(NamedTuple):
    """A graph's values are numbered: its inputs first, then each node's result."""

    inputs: tuple[TensorSpec, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    """Distinct results of nodes."""
    name: str = ""
    io_data_type: DataType | None = None
    intermediate_data_type: DataType | None = None
    compute_data_type: DataType | None = None
    fast_math: bool = False

    def spec(self, value: int) -> TensorSpec:
        return self.inputs[value] if value < len(self.inputs) else self.node(value).result

    def node(self, value: int) -> Node:
        return self.nodes[value - len(self.inputs)]

    def input_type(self, index: int) -> DataType | None:
        """The type that an input must have, if any is declared."""
        spec = self.inputs[index]
        return spec.data_type or (None if spec.bound else self.io_data_type)

    def node_label(self, value: int) -> str:
        """How messages name the node that gives a value."""
        node = self.node(value)
        name = node.name or node.result.name
        function = RECORDS[node.mode].function
        return f"{function} {name!r}" if name else f"{function} (node {value - len(self.inputs)})"

    def label(self, operand: int | Number) -> str:
        """How messages name an operand."""
        if isinstance(operand, Number):
            return repr(operand.value)
        name = self.spec(operand).name
        return repr(name) if name else f"the result of {self.node_label(operand)}"

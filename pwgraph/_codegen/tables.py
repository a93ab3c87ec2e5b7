"""An approximate function of one 16-bit value is a table, which the maths library fills once, in float64."""

from typing import NamedTuple

from pwgraph._core.dtypes import FLOAT16S, DataType
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import Number, to_word
from pwgraph._ir import IR
from pwgraph._ops import Op, ops

TABLE_SIZE = 1 << 16


class Table(NamedTuple):
    """The values of an op at all 65,536 operands. For a backward mode they are the derivative, in float32."""

    op: Op
    operand: DataType
    compute: DataType
    entry: DataType
    attributes: tuple[Number, ...]

    def attribute_words(self) -> list[int]:
        """Return the arguments that follow the table's address in the function that fills it."""
        with exact_arithmetic():
            return [to_word(number.value, DataType.FLOAT32) for number in self.attributes]


class Lookup(NamedTuple):
    """How a node is computed from a table."""

    table: Table
    operand: int
    """The 16-bit node whose bits are the index."""
    result: int
    """The node that gets the entries: the op itself, or the cast back to 16 bits that alone reads it."""


def lookups(ir: IR) -> dict[int, Lookup]:
    """Return the nodes that are tables."""
    found, readers = {}, ir.readers()
    for index, node in enumerate(ir.nodes):
        if node.op.exact or not (node.op.is_backward or len(node.args) == 1):
            continue
        operand = node.args[-1]
        if node.dtype is DataType.FLOAT32 and ir.nodes[operand].op is ops.CAST:
            [operand] = ir.args(operand)
        narrow = ir.nodes[operand].dtype
        if narrow in FLOAT16S:
            compute = DataType.FLOAT32 if node.op.is_backward else node.dtype
            result, entry = index, compute
            if not (node.op.is_backward or index in ir.outputs) and len(readers[index]) == 1:
                reader = ir.nodes[readers[index][0]]
                if reader.op is ops.CAST and reader.dtype is narrow:
                    result, entry = readers[index][0], narrow
            attributes = tuple(map(Number.of, ir.attribute_values(node)))
            found[index] = Lookup(Table(node.op, narrow, compute, entry, attributes), operand, result)
    return found

"""An approximate function of one 16-bit value is a table. The reference fills it, so all backends give its bits."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pwgraph._core.convert import convert
from pwgraph._core.dtypes import FLOAT16S, Array, DataType
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import Number
from pwgraph._ir import IR
from pwgraph._ops import Op, ops
from pwgraph._ops.evaluate import evaluate


class Table(NamedTuple):
    """The values of an op at all 65,536 operands. For a backward mode they are the derivative, in float32."""

    op: Op
    operand: DataType
    compute: DataType
    entry: DataType
    attributes: tuple[Number, ...]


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


@lru_cache(maxsize=64)
def entries(table: Table) -> Array:
    """Return the table's values, indexed by the operand's bits."""
    every = np.arange(1 << 16, dtype=np.uint16).view(table.operand.numpy)
    gradient = [np.ones((), np.float32)] if table.op.is_backward else []
    with exact_arithmetic():
        operands = [*gradient, every.astype(table.compute.numpy)]
        results = evaluate(table.op, table.compute, operands, tuple(number.value for number in table.attributes))
        return convert(results, table.compute, table.entry)

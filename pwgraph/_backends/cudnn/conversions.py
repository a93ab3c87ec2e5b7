"""Which casts of the IR cuDNN does as part of another op.

A cuDNN op converts its operands to the dtype that it works in, and its result to that of its output tensor. Any other
cast is an op of its own.
"""

from pwgraph._core.dtypes import KIND, DataType, Kind, widened
from pwgraph._ir import IR
from pwgraph._ops import ops


def carrier(dtype: DataType) -> DataType:
    """Return the dtype in which cuDNN does arithmetic on a dtype."""
    return DataType.FLOAT32 if dtype is DataType.BOOL else widened(dtype)


def converts_operand(source: DataType, target: DataType) -> bool:
    """Say whether an op that computes in `target` takes an operand of `source` as it is."""
    return target is carrier(target) or (source is DataType.BOOL and KIND[target] is Kind.FLOAT)


def result_casts(ir: IR) -> dict[int, int]:
    """Map each node that can write another dtype than its own to the cast that alone reads it."""
    found = {}
    for index, (node, readers) in enumerate(zip(ir.nodes, ir.readers(), strict=True)):
        if node.op.is_mode and len(readers) == 1 and index not in ir.outputs:
            cast = ir.nodes[readers[0]]
            direct = cast.dtype is not DataType.BOOL and node.dtype in (carrier(node.dtype), DataType.BOOL)
            if cast.op is ops.CAST and (direct or node.op is ops.GEN_INDEX):
                found[index] = readers[0]
    return found

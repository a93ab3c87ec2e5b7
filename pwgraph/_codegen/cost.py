"""A rough estimate of the time that a kernel takes on one CPU core. It decides how many threads are worth using."""

from functools import lru_cache

from pwgraph._codegen.loop import Access
from pwgraph._ir import IR, Node
from pwgraph._ir.builder import LEAVES
from pwgraph._ops import ops

GRAIN = 1 << 19
"""The least work for one more thread that is already running. A cost of 128 is about a nanosecond, so this is 4 µs."""
LEAST_SHARED_GRAINS = 4
"""Less work than this stays on the calling thread, because sharing it costs about one grain."""
_DIVISIONS = frozenset({ops.DIV, ops.MOD, ops.FLOOR_MOD, ops.FLOOR_DIV, ops.SQRT})
_ACCESS_COSTS = {Access.UNIFORM: 0, Access.DENSE: 4, Access.STRIDED: 6}
"""For each byte of an operand."""


@lru_cache(maxsize=256)
def element_cost(ir: IR, accesses: tuple[Access, ...]) -> int:
    """Return the estimated cost of one element of a kernel's loop."""
    operands = [*ir.inputs, *ir.indices_of(ops.GEN_INDEX), *ir.outputs]
    moves = sum(_ACCESS_COSTS[x] * ir.nodes[index].dtype.itemsize for x, index in zip(accesses, operands, strict=True))
    return moves + sum(_node_cost(node) for node in ir.nodes if node.op not in LEAVES)


def _node_cost(node: Node) -> int:
    """Return a node's cost for one element. Narrow types are mostly computed in 32 bits."""
    per_byte = 16 if node.is_approximate else 6 if node.op in _DIVISIONS or node.op.is_reduction else 1
    return per_byte * max(node.dtype.itemsize, 4)

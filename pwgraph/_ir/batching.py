"""Gives the IR a batch axis, as `vmap` needs it."""

from collections.abc import Collection
from typing import NamedTuple

from pwgraph._ir.builder import Builder
from pwgraph._ir.node import IR, Node
from pwgraph._ops import ops


class Batched(NamedTuple):
    ir: IR
    has_batch: list[bool]
    """For each output. One that has the batch as its first axis may have extra axes of size 1 after it."""


def batched(ir: IR, mapped: Collection[int], rank: int) -> Batched:
    """Return the IR with a batch axis on the inputs at the positions `mapped`.

    Those come with `rank` axes: the batch, axes of size 1, and then their own.
    """
    builder = Builder(ir.fast_math)
    types = [ir.nodes[index].type for index in ir.inputs]
    with_batch = {ir.inputs[position] for position in mapped}

    def padded(value: int, wanted: int) -> int:
        missing = wanted - len(builder.nodes[value].shape)
        return builder.along(ops.UNSQUEEZE, value, range(1 - wanted, 1 - wanted + missing))

    def keep_batch_first(index: int, node: Node) -> int:
        ports = [port for port, arg in enumerate(ir.args(index)) if arg in with_batch]
        if ports and node.op is not ops.COUNT:
            with_batch.add(index)
        if ports and (len(node.args) > 1 or not node.op.shape_rule):
            wanted = max(1 + len(node.shape), *(len(builder.nodes[node.args[port]].shape) for port in ports))
            args = [padded(arg, wanted) if port in ports else arg for port, arg in enumerate(node.args)]
            node = node._replace(args=tuple(args))
        return builder.add(node)

    given = [of._replace(rank=rank) if position in mapped else of for position, of in enumerate(types)]
    moved = builder.include(ir, given, keep_batch_first)
    return Batched(
        builder.finish([moved[index] for index in ir.inputs], [moved[index] for index in ir.outputs]),
        [index in with_batch for index in ir.outputs],
    )

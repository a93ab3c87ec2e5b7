"""Makes the IR for one block of larger arrays, as Dask needs it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pwgraph._core.dtypes import DataType
from pwgraph._core.walk import dependencies
from pwgraph._ir.builder import Builder
from pwgraph._ir.node import IR, Node, ValueType
from pwgraph._ir.sizes import Sizes
from pwgraph._ops import ops


class Block(NamedTuple):
    ir: IR
    inputs: list[int]
    """For each of its first inputs, the position among the original's."""
    offsets: list[int]
    """Its other inputs are numbers, which say where the block starts along each of these axes. The last axis is -1."""


def part_of(ir: IR, roots: Sequence[int], known: Collection[int]) -> tuple[IR, list[int]]:
    """Return the IR that computes some nodes from known ones, and the known nodes that are its inputs."""
    builder, moved = Builder(ir.fast_math), {}
    needed = sorted(dependencies(roots, lambda index: () if index in known else ir.args(index)))
    for index in needed:
        node = ir.nodes[index]
        if index in known:
            moved[index] = builder.input(node.type, node.origin.name)
        else:
            moved[index] = builder.add(node._replace(args=tuple([moved[arg] for arg in node.args])))
    inputs = [index for index in needed if index in known]
    return builder.finish([moved[index] for index in inputs], [moved[index] for index in roots]), inputs


def for_blocks(ir: IR, sizes: Sizes, positions: Sequence[int]) -> Block:
    """Keep the outputs at `positions`, which have one shape. `sizes` are those of the whole arrays."""
    builder = Builder(ir.fast_math)
    offsets: dict[int, int] = {}

    def add_offset(index: int, node: Node) -> int:
        local = builder.add(node)
        if node.op is not ops.GEN_INDEX or sizes.shape(ir.nodes[index])[axis := node.attribute] == 1:
            return local
        if axis not in offsets:
            offsets[axis] = builder.input(ValueType(DataType.INT64, weak=True), f"offset {axis}")
        return builder.apply(ops.ADD, (local, offsets[axis]), DataType.INT64)

    moved = builder.include(ir, rewrite=add_offset)
    outputs = [moved[ir.outputs[position]] for position in positions]
    needed = set(builder.dependencies(outputs))
    kept = [position for position, index in enumerate(ir.inputs) if moved[index] in needed]
    axes = [axis for axis, index in offsets.items() if index in needed]
    inputs = [moved[ir.inputs[position]] for position in kept] + [offsets[axis] for axis in axes]
    return Block(builder.finish(inputs, outputs), kept, axes)

"""A program for one block of larger arrays."""

from collections.abc import Sequence
from typing import NamedTuple

from pwgraph._dtypes import DataType
from pwgraph._modes import PointwiseMode
from pwgraph._program.lower import InputType
from pwgraph._program.program import Dims, Node, Program, TensorSpec
from pwgraph._program.rewrite import Builder


class BlockProgram(NamedTuple):
    program: Program
    inputs: list[int]
    """Its first inputs, as the original's."""
    offsets: list[int]
    """Its other inputs are numbers: where the block starts along each of these axes, counted from the last as -1."""


def for_blocks(
    program: Program, types: Sequence[InputType], dims: Sequence[Dims], slots: Sequence[int]
) -> BlockProgram:
    """For the outputs at `slots`, which have one shape. `dims` are those of every value over the whole arrays."""
    builder = Builder(program.name, program.fast_math)
    offsets: dict[int, int] = {}

    def add(value: int, node: Node) -> int:
        if node.mode is not PointwiseMode.GEN_INDEX:
            return builder.add(node)
        axis, element = int(node.attributes[0][1].value) - len(dims[value]), node.result.data_type
        if dims[value][axis] == 1 or element is None:
            return builder.add(node)
        if axis not in offsets:
            offsets[axis] = builder.input(TensorSpec(f"offset {axis}"))
        local = builder.add(node._replace(result=TensorSpec(data_type=DataType.INT64)))
        return builder.apply(PointwiseMode.ADD, (local, offsets[axis]), DataType.INT64, element)

    inputs, outputs = builder.include(program, types, add)
    chosen = [outputs[slot] for slot in slots]
    needed = builder.sources(chosen)
    kept = [index for index, value in enumerate(inputs) if value in needed]
    axes = [axis for axis, value in offsets.items() if value in needed]
    arguments = [inputs[index] for index in kept] + [offsets[axis] for axis in axes]
    return BlockProgram(builder.program(arguments, chosen), kept, axes)

"""A kernel: lowered IR that runs as one loop, with a view of each operand. It is all that a backend sees."""

from collections.abc import Sequence
from typing import NamedTuple

from pwgraph._core.dtypes import DataType
from pwgraph._core.shapes import Shape
from pwgraph._core.views import Device, View
from pwgraph._ir import IR


class Axis(NamedTuple):
    """One axis of a kernel's loop."""

    size: int
    strides: tuple[int, ...]
    """The step of each operand along it, in the order of `Kernel.operands`. It is 0 for one that is broadcast."""


class Kernel(NamedTuple):
    ir: IR
    inputs: tuple[View, ...]
    indices: tuple[View, ...]
    """For each GEN_INDEX node, a view without memory whose offsets are the indices."""
    outputs: tuple[View, ...]
    device: Device
    fixed_shapes: bool = False
    """The shapes are declared or bound, and the graph has met few others."""
    shapes: tuple[Shape, ...] = ()
    """The shape of each node, if the IR is not pointwise and has not been scheduled yet."""
    reduced: tuple[bool, ...] = ()
    """Once it is scheduled, whether its reductions run along each axis of the outputs. Those then all have the shape
    of the whole loop, and one with an element for each row has the stride 0 along the reduced axes."""

    @property
    def operands(self) -> tuple[View, ...]:
        return self.inputs + self.indices + self.outputs

    def axes(self) -> list[Axis]:
        """Return the axes of the outputs, which have one shape."""
        shape = self.outputs[0].shape
        return list(map(Axis, shape, zip(*[view.broadcast_strides(shape) for view in self.operands], strict=True)))

    def loop(self) -> list[Axis]:
        """Return the fewest axes that cover the outputs, in the first output's memory order."""
        first_output = -len(self.outputs)
        axes = [axis for axis in self.axes() if axis.size > 1]
        return merged_axes(sorted(axes, key=lambda axis: -abs(axis.strides[first_output])))


def merged_axes(axes: Sequence[Axis]) -> list[Axis]:
    """Merge each axis with the next one, where every operand steps through the two evenly."""
    merged: list[Axis] = []
    for axis in axes:
        if merged and merged[-1].strides == tuple([step * axis.size for step in axis.strides]):
            merged[-1] = Axis(merged[-1].size * axis.size, axis.strides)
        else:
            merged.append(axis)
    return merged


def index_view(shape: Shape, axis: int) -> View:
    """Return the operand of a GEN_INDEX node that counts along `axis`. The last axis is -1."""
    return View(DataType.INT64, shape, tuple(int(each == axis) for each in range(-len(shape), 0)))

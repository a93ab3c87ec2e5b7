"""An array as backends see it: type, shape, strides and device, with no library attached."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from pwgraph._core.dtypes import Array, DataType
from pwgraph._core.shapes import Shape

VECTOR_BYTES = 16
"""The widest access that a kernel makes, and so the largest alignment that matters."""


class Device(NamedTuple):
    kind: str
    ordinal: int = 0

    def __str__(self) -> str:
        return self.kind if self.kind == "cpu" else f"{self.kind}:{self.ordinal}"


HOST = Device("cpu")


def gpu(ordinal: int) -> Device:
    return Device("cuda", ordinal)


class View(NamedTuple):
    """All about an array but its address. Strides count elements."""

    dtype: DataType
    shape: Shape
    strides: tuple[int, ...]
    device: Device = HOST
    alignment: int = VECTOR_BYTES
    """A power of two that divides the first element's address."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def reach(self) -> tuple[int, int]:
        """The bytes that it may touch, from the first element's address: the lowest, and one past the highest."""
        if 0 in self.shape:
            return 0, 0
        spans = [(size - 1) * stride * self.dtype.itemsize for size, stride in self.axes()]
        return sum(s for s in spans if s < 0), sum(s for s in spans if s > 0) + self.dtype.itemsize

    def axes(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.strides, strict=True))

    def broadcast_strides(self, shape: Shape) -> tuple[int, ...]:
        """Return its strides as an operand of a result of `shape`: 0 along the axes that it does not span."""
        return (0,) * (len(shape) - len(self.shape)) + tuple(0 if size == 1 else step for size, step in self.axes())


def alignment_of(address: int) -> int:
    return math.gcd(address, VECTOR_BYTES)


def packed_strides(shape: Shape, like: Sequence[View] = ()) -> tuple[int, ...]:
    """Return strides without gaps, in the axis order of the first view that spans the shape, or else row-major."""
    long_axes = [axis for axis, size in enumerate(shape) if size != 1]
    order = list(range(len(shape)))
    for view in like:
        if view.shape[::-1] == shape[::-1][: len(view.shape)]:
            steps = view.broadcast_strides(shape)
            if all(steps[axis] for axis in long_axes):
                by_step = sorted(long_axes, key=lambda axis: -abs(steps[axis]))
                for position, axis in zip(long_axes, by_step, strict=True):
                    order[position] = axis
                break
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def channels_last_strides(shape: Shape) -> tuple[int, ...]:
    """Return strides without gaps, with the second axis innermost and the others in row-major order."""
    if len(shape) < 2:
        return packed_strides(shape)
    batch, *others, channels = packed_strides((shape[0], *shape[2:], shape[1]))
    return batch, channels, *others


def array_at(address: int, view: View) -> Array:
    """Return a NumPy array over memory that the caller keeps alive. A GPU's address serves for overlap checks."""
    if 0 in view.shape:
        return np.empty(view.shape, view.dtype.numpy)
    size = view.dtype.itemsize
    strides = tuple(stride * size for stride in view.strides)
    interface = {"version": 3, "data": (address, False), "typestr": f"=u{size}", "shape": view.shape}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"strides": strides})).view(view.dtype.numpy)

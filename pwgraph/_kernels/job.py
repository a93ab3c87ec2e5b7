"""One piece of work for a backend: a typed program, and the arrays that it meets."""

from collections.abc import Callable
from typing import NamedTuple

from pwgraph._arrays import Device, View
from pwgraph._dtypes import Shape
from pwgraph._program import TypedProgram


class Job(NamedTuple):
    program: TypedProgram
    shapes: tuple[Shape, ...]
    """Of each value."""
    inputs: tuple[View, ...]
    """By the slot of their `Load`."""
    outputs: tuple[View, ...]
    device: Device
    label: Callable[[int], str] = str
    """How a reason names a value. It never reaches generated source."""
    fixed_shapes: bool = False
    """The shapes are declared or bound, and the graph has met few others."""

"""Shapes as declared, as the IR holds them and as arrays have them, and how they broadcast."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from pwgraph._core.errors import GraphError

MAX_RANK = 32

Shape: TypeAlias = tuple[int, ...]
Dims: TypeAlias = tuple[int | None, ...]
"""A shape in which None stands for a size that is not known."""
SymbolicShape: TypeAlias = tuple[int, ...]
"""A shape that holds for all sizes. Each axis of each input has a symbol, which is one bit. An axis here is the set of
the symbols that broadcast to its size, so 0 stands for the size 1."""


def broadcast_symbolic(shapes: Sequence[SymbolicShape]) -> SymbolicShape:
    """Return the shape that these broadcast to, whatever their sizes turn out to be."""
    symbols = [0] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            symbols[axis] |= shape[axis]
    return tuple(symbols)


def broadcast_dims(shapes: Sequence[Dims], label: Callable[[int], str] = str) -> Dims:
    """Return the shape that these broadcast to. `label` names one of them, by its index, if they do not."""
    sizes: list[int | None] = [1] * max(map(len, shapes), default=0)
    source_of_size = [0] * len(sizes)
    for index, shape in enumerate(shapes):
        for axis in range(-len(shape), 0):
            size, first = shape[axis], source_of_size[axis]
            if sizes[axis] == 1 or (sizes[axis] is None and size != 1):
                sizes[axis], source_of_size[axis] = size, index
            elif size not in (1, None, sizes[axis]):
                raise GraphError(
                    f"cannot broadcast {label(first)} {shapes[first]} with {label(index)} {shape}: "
                    f"axis {axis} is {sizes[axis]} against {size}. Make them equal, or one of them 1."
                )
    return tuple(sizes)

"""Shapes as declared, as the IR holds them and as arrays have them, and how they broadcast."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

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


def axes_mask(axes: Iterable[int]) -> int:
    """Return a set of axes as the IR holds it. They count from the end, and the last one, -1, is the lowest bit."""
    return sum(1 << ~axis for axis in set(axes))


def axes_in(mask: int) -> tuple[int, ...]:
    return tuple([axis for axis in range(-mask.bit_length(), 0) if mask >> ~axis & 1])


def axes_size(shape: Shape, axes: Iterable[int]) -> int:
    """Return how many elements lie along axes that count from the end. A missing leading axis has the size 1."""
    return math.prod(shape[axis] for axis in axes if -axis <= len(shape))


def listed_axes(axis: Any) -> tuple[int, ...] | None:
    """Return an `axis` argument as a tuple, or None if it stands for every axis."""
    if axis is None:
        return None
    given = axis if isinstance(axis, tuple | list) else [axis]
    if any(isinstance(each, bool) or not hasattr(each, "__index__") for each in given):
        raise GraphError(f"axis: expected a whole number, a tuple of those or None, got {axis!r}.")
    return tuple(map(operator.index, given))


def axes_from_end(axes: Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """Check axes against a rank, and return them in order as negative numbers. None stands for all."""
    if axes is None:
        return tuple(range(-rank, 0))
    for axis in axes:
        if not -rank <= axis < rank:
            raise GraphError(f"axis {axis} is out of range for {'1 axis' if rank == 1 else f'{rank} axes'}.")
    found = sorted({axis % rank - rank for axis in axes})
    if len(found) < len(axes):
        raise GraphError(f"the axes {tuple(axes)} name one axis twice.")
    return tuple(found)


def reduced_symbolic(shapes: Sequence[SymbolicShape], mask: int) -> SymbolicShape:
    return tuple([0 if mask >> ~axis & 1 else shapes[0][axis] for axis in range(-len(shapes[0]), 0)])


def squeezed_symbolic(shapes: Sequence[SymbolicShape], mask: int) -> SymbolicShape:
    return tuple([shapes[0][axis] for axis in range(-len(shapes[0]), 0) if not mask >> ~axis & 1])


def unsqueezed_symbolic(shapes: Sequence[SymbolicShape], mask: int) -> SymbolicShape:
    old = iter(shapes[0])
    return tuple([0 if mask >> ~axis & 1 else next(old) for axis in range(-len(shapes[0]) - mask.bit_count(), 0)])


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

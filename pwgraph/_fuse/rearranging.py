"""The views that NumPy and torch have in common, made of indexing, permuting, reshaping and broadcasting."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Shape, broadcast_dims
from pwgraph._fuse import views
from pwgraph._fuse.indexing import WHOLE, as_index, current, get_item, rank_of, size_along, view
from pwgraph._spellings import formulas
from pwgraph._spellings.formulas import axis_among

_MOST_UNPACKED = 64


def integers(*given: Any) -> Shape:
    """Return sizes or axes that were passed one by one, or as one sequence."""
    is_packed = len(given) == 1 and isinstance(given[0], Sequence) and not isinstance(given[0], str)
    numbers = given[0] if is_packed else given
    if any(formulas.is_symbolic(x) or hasattr(x, "__len__") for x in numbers):
        raise GraphError("sizes and axes must be Python integers in a fused function, got an array. Use .tolist().")
    return tuple(map(as_index, numbers))


def along(x: Any, axis: Any, part: Any) -> Any:
    return view(x, (*[WHOLE] * axis_among(axis, rank_of(x)), part))


def expand_dims(x: Any, axis: Any) -> Any:
    new = integers(axis)
    rank = rank_of(x) + len(new)
    places = {axis_among(each, rank) for each in new}
    if len(places) < len(new):
        raise GraphError(f"the axes {new} name one axis twice.")
    return view(x, tuple(None if place in places else WHOLE for place in range(rank)))


def squeeze(x: Any, axis: Any, must_be_one: bool) -> Any:
    rank = rank_of(x)
    axes = range(rank) if axis is None else [axis_among(each, max(rank, 1)) for each in integers(axis)]
    ones = current().ask_shapes(lambda shape: [each for each in range(rank) if each in axes and shape[each] == 1], x)
    if must_be_one and axis is not None and rank and len(ones) < len(axes):
        raise GraphError(f"squeeze: expected the size 1 along axis {axis}, got the shape {current().shape(x)}.")
    return view(x, tuple(0 if each in ones else WHOLE for each in range(rank)) or (...,))


def permute(x: Any, order: Sequence[Any]) -> Any:
    axes = tuple(axis_among(axis, rank_of(x)) for axis in order)
    return current().view(x, views.permuted, axes, f".transpose{axes}")


def swapaxes(x: Any, axis1: Any, axis2: Any) -> Any:
    axes = list(range(rank_of(x)))
    first, second = axis_among(axis1, len(axes)), axis_among(axis2, len(axes))
    axes[first], axes[second] = second, first
    return permute(x, axes)


def moveaxis(x: Any, source: Any, destination: Any) -> Any:
    sources, targets = ([axis_among(axis, rank_of(x)) for axis in integers(each)] for each in (source, destination))
    moved = dict(zip(targets, sources, strict=True))
    if len({*moved.values()}) < len(sources):
        raise GraphError(f"moveaxis: {source} or {destination} names one axis twice.")
    others = iter([axis for axis in range(rank_of(x)) if axis not in sources])
    return permute(x, [moved[place] if place in moved else next(others) for place in range(rank_of(x))])


def reversed_axes(x: Any) -> Any:
    if rank_of(x) > 1:
        return permute(x, range(rank_of(x))[::-1])
    return current().unchanged(view(x, (...,)))


def ravel(x: Any) -> Any:
    return current().reshape(current().contiguous(x), (-1,))


def flatten(x: Any, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    first, last = (axis_among(axis, max(rank_of(x), 1)) for axis in (start_dim, end_dim))
    if first > last:
        raise GraphError(f"flatten: axis {start_dim} comes after axis {end_dim}.")
    if first == last and rank_of(x):
        return x
    shape = current().shape(x)
    return current().reshape(x, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


def unflatten(x: Any, dim: Any, sizes: Any) -> Any:
    shape, axis = current().shape(x), axis_among(dim, rank_of(x))
    new = views.resolved(integers(sizes), shape[axis : axis + 1])
    return current().reshape(x, (*shape[:axis], *new, *shape[axis + 1 :]), must_share=True)


def broadcast_to(x: Any, shape: Any) -> Any:
    sizes = integers(shape)
    x._value.check_whole("a view of")
    return current().view(x, views.expanded, sizes, f".expand{sizes}")


def broadcast_together(arrays: Sequence[Any]) -> tuple[Any, ...]:
    recording = current()
    if recording.ask_shapes(lambda *shapes: all(shape == shapes[0] for shape in shapes), *arrays):
        return tuple(arrays)
    shapes = list(map(recording.shape, arrays))
    joint = broadcast_dims(shapes, lambda n: f"array {n}")
    return tuple(x if shape == joint else broadcast_to(x, joint) for x, shape in zip(arrays, shapes, strict=True))


def at_least(rank: int, x: Any) -> Any:
    """Add axes up to a rank. NumPy and torch make a third axis the last one, and any other the first."""
    if rank_of(x) >= rank:
        return x
    return view(at_least(2, x), (..., None)) if rank == 3 else view(x, (None,) * (rank - rank_of(x)))


def cut_at(x: Any, axis: Any, points: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(along(x, axis, slice(start, stop)) for start, stop in itertools.pairwise([None, *points, None]))


def cut_into(x: Any, axis: Any, counts: Sequence[Any]) -> tuple[Any, ...]:
    return cut_at(x, axis, list(itertools.accumulate(counts))[:-1])


def array_split(x: Any, sections: Any, axis: Any = 0, must_divide: bool = False) -> tuple[Any, ...]:
    if isinstance(sections, Sequence):
        return cut_at(x, axis, integers(sections))
    count, size = as_index(sections), size_along(x, axis)
    if count < 1 or (must_divide and size % count):
        raise GraphError(f"an axis of size {size} cannot be split into {count} equal parts.")
    return cut_into(x, axis, [size // count + (n < size % count) for n in range(count)])


def unpacked_size(x: Any, dim: Any = 0) -> int:
    """Return the size of an axis whose entries each get their own nodes."""
    size = int(size_along(x, dim))
    if size > _MOST_UNPACKED:
        raise formulas.not_pointwise(f"a loop over the {size} entries of an axis")
    return size


def unbind(x: Any, dim: Any = 0) -> tuple[Any, ...]:
    size, before = unpacked_size(x, dim), [WHOLE] * axis_among(dim, rank_of(x))
    return tuple(get_item(x, (*before, n)) for n in range(size))

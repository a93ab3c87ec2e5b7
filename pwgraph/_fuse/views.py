"""The kinds of view. The library takes one of an argument, and index maps stand for one of a result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Shape
from pwgraph._ops.index_maps import Expand, Permute, Reshape, Slice, ViewMap
from pwgraph._spellings import kinds


class LazyShape(NamedTuple):
    """The shape of what is viewed. Each size that is asked for becomes a guard."""

    rank: int
    ask: Callable[[Callable[[Shape], Any]], Any]
    """Returns a function of the shape."""

    def size(self, axis: int) -> int:
        return known_size(self.ask(SizeOf(axis)))


@dataclass(frozen=True)
class SizeOf:
    axis: int

    def __call__(self, shape: Shape) -> int:
        return shape[self.axis]


def known_size(size: Any) -> int:
    if size != size:
        raise GraphError("the Dask array's shape is unknown. Call its compute_chunk_sizes() first.")
    return int(size)


def _checked(array: Any, view: Any) -> Any:
    """Return the view, unless it is one of a DTensor that torch has made a copy for."""
    if type(array).__name__ == "DTensor":
        from pwgraph._adapters.torch.sharded import check_view

        check_view(array, view)
    return view


def indexed(array: Any, index: tuple[Any, ...]) -> Any:
    return _checked(array, array[index])


def _index_maps(index: tuple[Any, ...], shape: LazyShape) -> list[ViewMap]:
    """Return the maps for a basic index that has one ellipsis."""
    at, named = index.index(...), sum(part is not None for part in index) - 1
    if named > shape.rank or index.count(...) > 1:
        raise IndexError(f"too many indices for an array with {shape.rank} axes")
    maps: list[ViewMap] = []
    axis = trailing = 0
    for part in reversed([*index[:at], *[slice(None)] * (shape.rank - named), *index[at + 1 :]]):
        axis -= part is not None
        if part is None:
            maps.append(Reshape((), (1,), trailing))
        elif isinstance(part, slice):
            if part != slice(None):
                maps.append(Slice.of(part, ~trailing, shape.size(axis)))
        else:
            size, position = shape.size(axis), int(part)
            if not -size <= position < size:
                raise IndexError(f"index {position} is out of bounds for axis {shape.rank + axis} with size {size}")
            maps += [Slice(~trailing, position % size, 1, 1, size), Reshape((1,), (), trailing)]
            continue
        trailing += 1
    return maps


def permuted(array: Any, axes: tuple[int, ...]) -> Any:
    return array.permute(axes) if kinds.is_tensor(type(array)) else array.transpose(axes)


def _permute_maps(axes: tuple[int, ...], shape: LazyShape) -> list[ViewMap]:
    if sorted(axes) != list(range(shape.rank)):
        raise GraphError(f"expected an order of all {shape.rank} axes, got {axes}.")
    first = next((place for place, axis in enumerate(axes) if axis != place), None)
    return [] if first is None else [Permute(tuple([axis - shape.rank for axis in axes[first:]]))]


def reshaped(array: Any, sizes: Shape) -> Any:
    return _checked(array, array.reshape(sizes))


def resolved(sizes: Sequence[Any], shape: Shape) -> Shape:
    """Return the sizes of a reshape with the one that is -1 worked out."""
    count, given = math.prod(shape), math.prod(size for size in sizes if size != -1)
    free = [axis for axis, size in enumerate(sizes) if size == -1]
    if any(size < -1 for size in sizes) or len(free) > 1 or ((not given or count % given) if free else given != count):
        raise GraphError(f"an array of shape {shape} cannot be reshaped to {tuple(sizes)}.")
    return tuple([count // given if axis in free else size for axis, size in enumerate(sizes)])


def _reshape_maps(sizes: Shape, shape: LazyShape) -> list[ViewMap]:
    """Return the maps for a reshape. Unchanged axes at either end stay free, so other batch sizes share the IR."""
    old = shape.ask(tuple)
    for size in old:
        if isinstance(size, float):
            known_size(size)
    new, trailing = resolved(sizes, old), 0
    is_empty = 0 in old  # The other axes' products need not agree then.
    while old and new and old[0] == new[0] and not is_empty:
        old, new = old[1:], new[1:]
    while old and new and old[-1] == new[-1] and not is_empty:
        old, new, trailing = old[:-1], new[:-1], trailing + 1
    return [Reshape(tuple(map(int, old)), tuple(map(int, new)), trailing)] if old != new else []


def expanded(array: Any, sizes: Shape) -> Any:
    if kinds.is_tensor(type(array)):
        return _checked(array, array.expand(sizes))
    return _namespace(array).broadcast_to(array, sizes)


def _namespace(array: Any) -> Any:
    """Return the module with an array's functions. JAX does not take NumPy's for its own."""
    return np if hasattr(array, "__array_function__") else array.__array_namespace__()


def _expand_maps(sizes: Shape, shape: LazyShape) -> list[ViewMap]:
    """Return the maps for a broadcast. A size of -1 keeps the axis as it is."""
    own, added = shape.ask(tuple), len(sizes) - shape.rank
    old = (1,) * added + own
    if (
        added < 0
        or -1 in sizes[:added]
        or any(x < -1 or (x not in (-1, y) and y != 1) for x, y in zip(sizes, old, strict=True))
    ):
        raise GraphError(f"an array of shape {own} cannot be broadcast to {tuple(sizes)}.")
    maps: list[ViewMap] = [Reshape((), (1,) * added, shape.rank)] if added else []
    return maps + [Expand(axis, int(sizes[axis])) for axis in range(-len(old), 0) if sizes[axis] not in (-1, old[axis])]


def detached(array: Any, _: object = None) -> Any:
    return array.detach() if kinds.is_tensor(type(array)) else array


def data_of(array: Any, _: object = None) -> Any:
    """Return `.data`. Unlike a write to `detach()`, one to this moves no version counter."""
    return array.data if kinds.is_tensor(type(array)) else array


INDEX_MAPS: dict[Callable[..., Any], Callable[[Any, LazyShape], list[ViewMap]]] = {
    indexed: _index_maps,
    permuted: _permute_maps,
    reshaped: _reshape_maps,
    expanded: _expand_maps,
    **dict.fromkeys((detached, data_of), lambda _, shape: []),
}
"""For each function that takes a view, the one that gives the same view as index maps."""


def strides_of(array: Any) -> tuple[int, ...]:
    """Return an array's strides in the unit that its library has."""
    return tuple(array.stride() if kinds.is_tensor(type(array)) else array.strides)


def is_contiguous(array: Any) -> bool:
    return bool(array.is_contiguous() if kinds.is_tensor(type(array)) else array.flags.c_contiguous)


def are_row_major(*arrays: Any) -> bool:
    """Return whether arrays have their axes in such an order that a library gives a contiguous result of them."""
    for array in arrays:
        if not kinds.has_strides(type(array)):
            return False
        steps = [abs(step) for size, step in zip(array.shape, strides_of(array), strict=True) if size > 1]
        if 0 in steps or steps != sorted(steps, reverse=True):
            return False
    return True

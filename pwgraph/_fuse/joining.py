"""The functions that make a new array from the elements of others: concatenations, rolls, pads and repeats."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType, scalar_dtype
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Shape
from pwgraph._fuse import views
from pwgraph._fuse.indexing import current, rank_of, size_along
from pwgraph._fuse.memo import Memo
from pwgraph._ops import ops
from pwgraph._ops.index_maps import Concatenate, Expand, Reshape, Slice
from pwgraph._spellings import formulas
from pwgraph._spellings.formulas import apply, axis_among


def as_array(x: Any) -> Any:
    """Return a stand-in for an array, a number or a list of numbers."""
    if formulas.is_symbolic(x):
        return x
    if scalar_dtype(x) or isinstance(x, np.generic | int | float):
        return formulas.copy(x)
    if isinstance(x, list | tuple | range):
        return current().lift(np.array(x))
    lifted = current().lift(x)
    current().type_of(lifted)  # This refuses what is no array.
    return lifted


def _from_end(x: Any, axis: Any) -> int:
    return axis_among(axis, rank_of(x)) - rank_of(x)


def _size(x: Any, axis: int) -> int:
    return views.known_size(size_along(x, axis))


def _sliced(x: Any, axis: int, part: slice) -> Any:
    """Return a slice that shares no memory. The last axis is -1."""
    return current().remap(Slice.of(part, axis, _size(x, axis)), x)


def reshaped(x: Any, sizes: Shape) -> Any:
    """Return a reshaped array that shares no memory, and lies in row-major order."""
    recording = current()
    for index_map in recording.index_maps(x, views.reshaped, sizes):
        x = recording.remap(index_map, x)
    return recording.as_array(in_row_major_order(x))


def in_row_major_order(x: Any) -> Any:
    recording = current()
    return recording.result(recording.memo[Memo.row_major, recording.value(x)])


def _with_new_axis(x: Any, axis: int) -> Any:
    """Add an axis of size 1 at this place of the result. The last axis is -1."""
    return current().remap(Reshape((), (1,), ~axis), x)


def _in_one_dtype(arrays: Sequence[Any], dtype: Any = None) -> list[Any]:
    common = formulas.common_dtype(ops.ADD, *arrays) if dtype is None else current().promotion.from_native(dtype)
    return [formulas.converted(x, common) for x in arrays]


def concatenate(arrays: Sequence[Any], axis: Any = 0, *, dtype: Any = None) -> Any:
    parts = [as_array(x) if axis is not None else reshaped(as_array(x), (-1,)) for x in arrays]
    parts, recording = _in_one_dtype(parts, dtype), current()
    if recording.is_torch and len(set(map(rank_of, parts))) > 1:  # torch passes over a tensor of shape (0,).
        parts = [x for x in parts if rank_of(x) != 1 or size_along(x, -1)]
    along = _from_end(parts[0], axis or 0)

    def agree(*shapes: Shape) -> bool:
        first = shapes[0]
        others = [each for each in range(-len(first), 0) if each != along]
        return all(len(shape) == len(first) and all(shape[each] == first[each] for each in others) for shape in shapes)

    if not recording.ask_shapes(agree, *parts):
        shapes = " and ".join(dict.fromkeys(str(recording.shape(x)) for x in parts))
        raise GraphError(f"arrays of shapes {shapes} cannot be joined along axis {axis}. Their other sizes must agree.")
    return recording.remap(Concatenate(along, tuple([_size(x, along) for x in parts])), *parts)


def stack(arrays: Sequence[Any], axis: Any = 0, *, dtype: Any = None) -> Any:
    parts = list(map(as_array, arrays))
    rank = rank_of(parts[0]) + 1
    if any(rank_of(x) != rank - 1 for x in parts):
        raise GraphError("arrays cannot be stacked unless they have one shape.")
    along = axis_among(axis, rank) - rank
    return concatenate([_with_new_axis(x, along) for x in parts], along, dtype=dtype)


def flipped(x: Any, axes: Sequence[Any]) -> Any:
    """Return a copy, where NumPy's `flip` gives a view."""
    for axis in _distinct(x, axes):
        x = _sliced(x, axis, slice(None, None, -1))
    return formulas.copy(x)


def _distinct(x: Any, axes: Sequence[Any]) -> list[int]:
    found = [_from_end(x, axis) for axis in axes]
    if len(set(found)) < len(found):
        raise GraphError(f"the axes {tuple(axes)} name one axis twice.")
    return found


def roll(x: Any, shift: Any, axis: Any = None) -> Any:
    shifts = _listed(shift)
    if axis is None:
        return reshaped(roll(reshaped(x, (-1,)), sum(shifts), 0), current().shape(x))
    axes = _listed(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise GraphError(f"roll: expected a shift for each of the axes {tuple(axes)}, got {tuple(shifts)}.")
    for each_shift, each_axis in np.broadcast(shifts, axes):
        along = _from_end(x, each_axis)
        size = _size(x, along)
        if moved := int(each_shift) % max(size, 1):
            parts = _sliced(x, along, slice(size - moved, None)), _sliced(x, along, slice(size - moved))
            x = current().remap(Concatenate(along, (moved, size - moved)), *parts)
    return formulas.copy(x)


def _listed(numbers: Any) -> list[int]:
    return list(map(operator.index, numbers if isinstance(numbers, list | tuple) else [numbers]))


def padded(x: Any, axis: int, before: int, after: int, mode: str, values: tuple[Any, Any] = (0, 0)) -> Any:
    """Pad one axis in one of NumPy's modes. The last axis is -1."""
    if not (before or after):
        return formulas.copy(x)
    size = _size(x, axis)
    edge = {"reflect": 1, "symmetric": 0}.get(mode)
    if mode == "constant":
        ends = [formulas.astype(value, formulas.dtype_of(x)) for value in values]
    elif mode == "edge" and size:
        ends = [_sliced(x, axis, slice(1)), _sliced(x, axis, slice(-1, None))]
    elif mode == "wrap" and max(before, after) <= size:
        ends = [_sliced(x, axis, slice(size - before, None)), _sliced(x, axis, slice(after))]
    elif edge is not None and max(before, after) + edge <= size:
        mirror = _sliced(x, axis, slice(None, None, -1))
        ends = [
            _sliced(mirror, axis, part)
            for part in (slice(size - edge - before, size - edge), slice(edge, edge + after))
        ]
    else:
        raise formulas.not_pointwise(f"padding an axis of size {size} by {max(before, after)} in the mode {mode!r}")
    return current().remap(Concatenate(axis, (before, size, after)), ends[0], x, ends[1])


def _repeated(x: Any, axis: int, count: Any, each_element: bool) -> Any:
    """Repeat each element along an axis, or else the whole axis. The last axis is -1."""
    if formulas.is_symbolic(count) or hasattr(count, "__len__"):
        raise formulas.not_pointwise("repeating by an array of counts")
    remap, times = current().remap, operator.index(count)
    if times < 0:
        raise GraphError(f"an array cannot be repeated {times} times.")
    if times == 1:
        return formulas.copy(x)
    size, new = _size(x, axis), axis if each_element else axis - 1
    expanded = remap(Expand(new, times), _with_new_axis(x, new))
    return remap(Reshape((size, times) if each_element else (times, size), (size * times,), ~axis), expanded)


def repeat(x: Any, repeats: Any, axis: Any = None) -> Any:
    x = reshaped(x, (-1,)) if axis is None or not rank_of(x) else x
    return _repeated(x, _from_end(x, axis or 0), repeats, each_element=True)


def tile(x: Any, reps: Any) -> Any:
    counts = _listed(reps)
    while rank_of(x) < len(counts):
        x = _with_new_axis(x, ~rank_of(x))
    for axis, count in enumerate(counts, -len(counts)):
        x = _repeated(x, axis, count, each_element=False)
    return current().as_array(formulas.copy(x))


def diff(x: Any, n: Any = 1, axis: Any = -1) -> Any:
    along, op = _from_end(x, axis), ops.CMP_NEQ if formulas.dtype_of(x) is DataType.BOOL else ops.SUB
    if n < 0:
        raise GraphError(f"diff: expected an order of 0 or more, got {n}.")
    for _ in range(n):
        x = apply(op, _sliced(x, along, slice(1, None)), _sliced(x, along, slice(-1)))
    return x


def triangle(x: Any, diagonal: Any, is_lower: bool) -> Any:
    if rank_of(x) < 2:
        raise formulas.not_pointwise("a triangle of an array with fewer than two axes")
    recording = current()
    x._value.check_whole("a view of")
    offsets = apply(ops.SUB, recording.indices(x, -1), recording.indices(x, -2))
    inside = apply(ops.CMP_LE if is_lower else ops.CMP_GE, offsets, operator.index(diagonal))
    return formulas.where(inside, x, formulas.astype(0, formulas.dtype_of(x)))


def filled(like: Any, sizes: Shape, number: Any, dtype: DataType) -> Any:
    """Return a new array of one number, in the library and on the device of `like`."""
    recording = current()
    like._value.check_whole("a view of")
    x = recording.full_like(recording.count(like, (), False), number, dtype)
    for index_map in recording.index_maps(x, views.expanded, sizes):
        x = recording.remap(index_map, x)
    return recording.as_array(in_row_major_order(x))

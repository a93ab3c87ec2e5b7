"""Views of a stand-in, and assignment to its items. Only the caller's own arrays have views."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NoReturn, cast

import numpy as np

from pwgraph._core.dtypes import KIND, DataType, Kind
from pwgraph._core.errors import GraphError
from pwgraph._core.scalars import fits
from pwgraph._fuse import leaves
from pwgraph._fuse.recording import Recording
from pwgraph._spellings import context, formulas
from pwgraph._spellings.formulas import axis_among

_MOST_UNPACKED = 16


def current() -> Recording:
    return cast(Recording, context.current())


def rank_of(x: Any) -> int:
    return current().rank_of(x)


def get_item(x: Any, index: Any) -> Any:
    view = _view(x, index)
    if rank_of(view) or view is x or not issubclass(view._value.kind, np.ndarray):
        return view
    # One element of a NumPy array is a scalar, which shares no memory.
    return view if isinstance(index, tuple) and any(part is ... for part in index) else formulas.copy(view)


def _view(x: Any, index: Any) -> Any:
    parts = tuple(map(_checked, index if isinstance(index, tuple) else (index,)))
    if len(parts) <= max(rank_of(x), 1) + (... in parts) and all(part in (..., slice(None)) for part in parts):
        return x
    if not x._value.is_pointwise and all(part in (None, ..., slice(None)) for part in parts):
        return _with_new_axes(x, parts)
    text = f"[{', '.join(map(_shown, parts))}]"
    return current().view(x, leaves.indexed, parts if ... in parts else (*parts, ...), text)  # `...` keeps it a view.


def _with_new_axes(x: Any, parts: tuple[Any, ...]) -> Any:
    """Index a reduction's result with nothing but None and whole axes, as in `x.mean(-1)[..., None]`."""
    recording, rest = current(), rank_of(x) - parts.count(slice(None))
    if rest < 0 or parts.count(...) > 1:
        raise GraphError(f"the index [{', '.join(map(_shown, parts))}] does not fit an array of rank {rank_of(x)}.")
    if id(x) in recording.positions:
        raise formulas.not_pointwise("a view of an argument after a write to it")
    at = parts.index(...) if ... in parts else len(parts)
    every_axis = [*parts[:at], *[slice(None)] * rest, *parts[at + 1 :]]
    view = recording.unsqueeze(x, [axis for axis in range(-len(every_axis), 0) if every_axis[axis] is None])
    for each in (view, recording.notes.get(("base", id(x)), x)):
        recording.notes["viewed", id(each)] = True
    return view


def _checked(part: Any) -> Any:
    if isinstance(part, slice):
        return slice(*map(_checked, (part.start, part.stop, part.step)))
    if part is None or part is ...:
        return part
    if formulas.is_symbolic(part) or isinstance(part, bool | np.bool_) or hasattr(part, "__len__"):
        _refuse_array_index()
    return part if type(part).__name__ == "SymInt" else operator.index(part)


def _shown(part: Any) -> str:
    if isinstance(part, slice):
        return ":".join("" if x is None else str(x) for x in (part.start, part.stop, part.step)).removesuffix(":")
    return "..." if part is ... else str(part)


def _refuse_array_index() -> NoReturn:
    raise GraphError(
        "an index that is an array, a list or a name is not pointwise. For a mask use pwgraph.where(mask, x, y); "
        "gather outside the fused function. Integers, slices, None and ... work on arguments."
    )


def set_item(x: Any, index: Any, value: Any) -> None:
    recording, mask = current(), current().lift(index)
    by_mask = formulas.is_symbolic(mask)
    target = x if by_mask else _view(x, index)
    if target is value and not by_mask:  # `x[0] += 1` has written already.
        return
    _check_assignable(target, value, mask if by_mask else None)
    if by_mask:
        if formulas.dtype_of(mask) is not DataType.BOOL or rank_of(mask) != rank_of(x) or rank_of(value):
            _refuse_array_index()
        is_alike = recording.memo.spans(mask._value, x._value) and recording.memo.spans(x._value, mask._value)
        if not is_alike and recording.shape(mask) != recording.shape(x):
            raise GraphError(f"expected a mask of shape {recording.shape(x)}, got {recording.shape(mask)}.")
        value = formulas.where(mask, formulas.astype(value, formulas.dtype_of(x)), x)
    recording.write(target, value, any_kind=True)


def _check_assignable(target: Any, value: Any, mask: Any) -> None:
    """Refuse an assignment that the library would reject, or that would change the array's dtype or its mask."""
    recording, kind, dtype = current(), target._value.kind, formulas.dtype_of(target)
    if hasattr(kind, "mask") and not hasattr(kind, "iloc"):
        own = recording.sources(target._value)
        if mask is None:
            keeps_mask = formulas.is_symbolic(value) and own <= recording.sources(value._value)
        else:  # NumPy leaves the mask alone if the index is a masked array too, as in `x[x > 2] = 2`.
            keeps_mask = (
                formulas.is_symbolic(mask) and recording.sources(mask._value) == own and not formulas.is_symbolic(value)
            )
        if (
            not keeps_mask
            and any(recording.leaves.ask(np.ma.is_masked, x) for x in target._value.leaves)
            and (
                mask is None
                or np.ma.getmaskarray(recording.evaluate(target))[np.asarray(recording.evaluate(mask))].any()
            )
        ):
            raise GraphError("assigning to masked elements would unmask them, which cannot be fused. Do it outside.")
    if KIND[formulas.dtype_of(value)] > KIND[dtype] or not formulas.is_symbolic(value):
        is_number = isinstance(value, int | float | np.number) and not formulas.is_symbolic(value)
        if hasattr(kind, "iloc") and KIND[dtype] is not Kind.FLOAT and not (is_number and holds_exactly(dtype, value)):
            raise GraphError(f"pandas does not convert this value to {dtype} when it is assigned. Cast it first.")
        if is_number and KIND[dtype] is Kind.INTEGER and not (math.isfinite(value) and _wraps_or_fits(value, dtype)):
            raise GraphError(f"{value!r} cannot be assigned to an array of {dtype}. Cast the array first.")


def _wraps_or_fits(number: Any, dtype: DataType) -> bool:
    return fits(int(number), dtype) or not isinstance(number, float)


def holds_exactly(dtype: DataType, number: Any) -> bool:
    """Return whether an integer or boolean dtype has a number among its values."""
    is_bool = isinstance(number, bool | np.bool_)
    return (
        math.isfinite(number)
        and number == int(number)
        and fits(int(number), dtype)
        and is_bool == (dtype is DataType.BOOL)
    )


def _along(x: Any, axis: Any, part: Any, rank: int) -> Any:
    return get_item(x, (*[slice(None)] * axis_among(axis, rank), part))


def unsqueeze(x: Any, dim: int) -> Any:
    return _along(x, dim, None, rank_of(x) + 1)


def chunk(x: Any, chunks: int, dim: int = 0) -> tuple[Any, ...]:
    size = current().shape(x)[axis_among(dim, rank_of(x))]
    step = (size + chunks - 1) // chunks
    count = int((size + step - 1) // step) if size else chunks
    return tuple(_along(x, dim, slice(step * n, step * (n + 1)), rank_of(x)) for n in range(count))


def unbind(x: Any, dim: int = 0) -> tuple[Any, ...]:
    size = int(current().shape(x)[axis_among(dim, rank_of(x))])
    if size > _MOST_UNPACKED:
        raise formulas.not_pointwise(f"a loop over the {size} entries of an axis")
    return tuple(_along(x, dim, n, rank_of(x)) for n in range(size))


def permute(x: Any, *order: Any, dims: Sequence[Any] = ()) -> Any:
    order = tuple(order[0]) if order and isinstance(order[0], Sequence) and not isinstance(order[0], str) else order
    axes = tuple(axis_among(axis, rank_of(x)) for axis in order or dims)
    return current().view(x, leaves.permuted, axes, f".transpose{axes}")


def swapaxes(x: Any, axis0: int, axis1: int) -> Any:
    axes = list(range(rank_of(x)))
    first, second = axis_among(axis0, len(axes)), axis_among(axis1, len(axes))
    axes[first], axes[second] = second, first
    return permute(x, axes)


def reversed_axes(x: Any) -> Any:
    return permute(x, range(rank_of(x))[::-1]) if rank_of(x) > 1 else x


def transpose(x: Any, *axes: Any, **named: Any) -> Any:
    if hasattr(x._value.kind, "permute"):
        return swapaxes(x, *axes, *named.values())
    axes += tuple(named.values())
    return permute(x, *axes) if axes and axes[0] is not None else reversed_axes(x)


def is_unwritten_leaf(x: Any) -> bool:
    position = current().positions.get(id(x))
    return position is not None and position not in current().written


def contiguous(x: Any) -> Any:
    return current().view(x, leaves.contiguous, None, ".contiguous()") if is_unwritten_leaf(x) else x


def detach(x: Any) -> Any:
    return current().detached(x, leaves.detached, ".detach()")


def data(x: Any) -> Any:
    recording = current()
    is_tracing = recording.modes.is_tracing(recording.leaves)  # torch's tracers follow only `detach`.
    return recording.detached(x, leaves.detached if is_tracing else leaves.data_of, ".data")

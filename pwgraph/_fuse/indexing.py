"""Indexing of a stand-in, and assignment to its items."""

import math
import operator
from typing import Any, NoReturn, cast

import numpy as np

from pwgraph._core.dtypes import KIND, DataType, Kind
from pwgraph._core.errors import GraphError
from pwgraph._core.scalars import fits
from pwgraph._fuse import views
from pwgraph._fuse.masks import selection_of
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.values import Selection
from pwgraph._fuse.writes import Writes
from pwgraph._runtime import is_array
from pwgraph._spellings import context, formulas, kinds
from pwgraph._spellings.formulas import axis_among

WHOLE = slice(None)


def current() -> Writes:
    return cast(Writes, context.current())


def rank_of(x: Any) -> int:
    return current().rank_of(x)


def size_along(x: Any, axis: Any) -> int:
    size: int = current().ask_shapes(views.SizeOf(axis_among(axis, rank_of(x))), x)
    return size


def get_item(x: Any, index: Any) -> Any:
    parts = index if isinstance(index, tuple) else (index,)
    if any(map(_is_mask, parts)):
        recording = current()
        whole, selection, rank = _masked(x, parts)
        return recording.result(recording.memo[Memo.selected, recording.value(whole), selection, rank])
    kind = x._value.kind or np.ndarray
    try:
        found = view(x, parts)
    except IndexError as error:
        if kinds.is_jax(kind):
            raise GraphError(f"{error}. JAX would clamp the index, which cannot be fused. Clamp it first.") from None
        raise
    # One element of a NumPy array is a scalar, which shares no memory.
    is_numpys = issubclass(kind, np.ndarray) or x._value.is_converted_tensor
    is_element = is_numpys and not rank_of(found) and not any(part is ... for part in parts)
    if is_element and found._value.is_swapped:
        return formulas.astype(found, formulas.dtype_of(found))  # A scalar has the machine's byte order.
    return formulas.copy(found) if is_element else found


def view(x: Any, index: tuple[Any, ...], is_target: bool = False) -> Any:
    """Return the view that a basic index takes. `is_target` says that it is to be assigned to."""
    recording, parts = current(), tuple(map(as_index, index))
    is_whole = len(parts) <= max(rank_of(x), 1) + (... in parts) and all(part in (..., WHOLE) for part in parts)
    if is_whole and (is_target or not (recording.may_assign_data and recording.is_torch)):
        return recording.without_history(x)
    if x._value.is_tensor and any(type(part) is slice and (part.step or 0) < 0 for part in parts):
        raise GraphError("torch has no slices with a negative step. Use .flip().")
    text = f"[{', '.join(map(_shown, parts))}]"
    with_ellipsis = parts if ... in parts else (*parts, ...)  # Without one, NumPy gives a scalar for one element.
    return recording.view(x, views.indexed, with_ellipsis, text, is_target)


def as_index(part: Any) -> Any:
    """Return a part of a basic index, or a size, with plain integers."""
    if isinstance(part, slice):
        return slice(*map(as_index, (part.start, part.stop, part.step)))
    if part is None or part is ...:
        return part
    if formulas.is_symbolic(part) or isinstance(part, bool | np.bool_) or hasattr(part, "__len__"):
        _refuse_array_index()
    return part if type(part).__name__ == "SymInt" else operator.index(part)


def _is_mask(part: Any) -> bool:
    is_an_array = formulas.is_symbolic(part) or (is_array(part) and not isinstance(part, np.generic))
    return is_an_array and formulas.dtype_of(part) is DataType.BOOL


def _masked(x: Any, parts: tuple[Any, ...], is_target: bool = False) -> tuple[Any, Selection, int]:
    """Return the view that the other parts of an index take, the mask's selection of it, and the rank of that."""
    recording, at = current(), list(map(_is_mask, parts)).index(True)
    mask = recording.lift(parts[at])
    before, after = tuple(map(as_index, parts[:at])), tuple(map(as_index, parts[at + 1 :]))
    kept = [part for part in after if not isinstance(part, int)]
    named = sum(part is not None and part is not ... for part in (*before, *after)) + rank_of(mask)
    # NumPy moves the mask's axis to the front if a slice parts it from an integer, and torch does not.
    advanced = [n for n, part in enumerate((*before, 0, *after)) if isinstance(part, int)]
    is_parted = advanced[-1] - advanced[0] >= len(advanced)
    if is_parted or named > rank_of(x) or (rank_of(x) and not rank_of(mask)):
        _refuse_array_index()
    x._value.check_whole("indexing")
    whole = view(x, (*before, *[WHOLE] * rank_of(mask), *after), is_target)
    trailing = len(kept) + (0 if ... in before else rank_of(x) - named - (... in after))
    return whole, selection_of(recording, whole, mask, trailing), rank_of(whole) - rank_of(mask) + 1


def _shown(part: Any) -> str:
    if isinstance(part, slice):
        return ":".join("" if x is None else str(x) for x in (part.start, part.stop, part.step)).removesuffix(":")
    return "..." if part is ... else str(part)


def _refuse_array_index() -> NoReturn:
    raise GraphError(
        "this index cannot be fused. Integers, slices, None, ... and one boolean mask can, but a gather by an array, a "
        "list or a name is out of scope: gather outside the fused function."
    )


def set_item(x: Any, index: Any, value: Any) -> None:
    parts = index if isinstance(index, tuple) else (index,)
    if kinds.is_jax(x._value.kind):
        raise GraphError("a JAX array's items cannot be assigned. Use where, or concatenate the parts.")
    if any(map(_is_mask, parts)):
        _set_selected(x, parts, value)
    elif (target := view(x, parts, is_target=True)) is not value:  # `x[0] += 1` has written already.
        while formulas.is_symbolic(value) and rank_of(value) > rank_of(target) and size_along(value, 0) == 1:
            value = view(value, (0,))
        _check_assignable(target, value)
        current().write(target, value, any_kind=True)


def _set_selected(x: Any, parts: tuple[Any, ...], value: Any) -> None:
    recording, memo = current(), current().memo
    target, selection, rank = _masked(x, parts, is_target=True)
    mask, new = recording.new(selection.mask), recording.value(formulas.astype(value, formulas.dtype_of(x)))
    _check_assignable(target, value)
    if new.type.rank > rank or (new.selection != selection if new.selection else new.type.rank > selection.trailing):
        raise GraphError(
            "y[mask] can be given only a number, or a value that comes from x[mask] with the same mask. "
            "Keep the mask in a variable, or use where(mask, new, y)."
        )
    recording.write(target, formulas.where(mask, recording.new(memo[Memo.unselected, new]), target), any_kind=True)


def _check_assignable(target: Any, value: Any) -> None:
    """Refuse a number that the library would reject."""
    dtype = formulas.dtype_of(target)
    is_number = not formulas.is_symbolic(value) and isinstance(value, int | float | np.number)
    if is_number and KIND[dtype] is Kind.INTEGER and not (math.isfinite(value) and _wraps_or_fits(value, dtype)):
        raise GraphError(f"{value!r} cannot be assigned to an array of {dtype}. Cast the array first.")


def _wraps_or_fits(number: Any, dtype: DataType) -> bool:
    return fits(int(number), dtype) or not isinstance(number, float)


def is_unwritten_leaf(x: Any) -> bool:
    recording = current()
    position = recording.positions.get(id(x))
    return position is not None and recording.leaves.root(position) not in map(recording.leaves.root, recording.written)


def detach(x: Any) -> Any:
    current().check_detachable(x)
    return current().detached(x, views.detached, ".detach()")


def data(x: Any) -> Any:
    recording = current()
    recording.check_detachable(x)
    is_tracing = recording.modes.is_tracing(recording.leaves)  # torch's tracers follow only `detach`.
    return recording.detached(x, views.detached if is_tracing else views.data_of, ".data")

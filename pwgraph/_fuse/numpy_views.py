"""NumPy's spellings of views and concatenations, which `fuse` has and a graph has not."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pwgraph._core.dtypes import is_swapped, scalar_dtype
from pwgraph._core.errors import GraphError
from pwgraph._fuse import conversions, joining, rearranging
from pwgraph._fuse.indexing import WHOLE, current, rank_of, view
from pwgraph._fuse.joining import as_array
from pwgraph._fuse.rearranging import at_least, integers
from pwgraph._spellings import formulas
from pwgraph._spellings.formulas import Operation, axis_among


def _check_order(order: Any) -> None:
    if order != "C":
        raise formulas.not_pointwise(f"order={order!r}")


def _reshape(a: Any, *shape: Any, order: Any = "C") -> Any:
    _check_order(order)
    return current().reshape(a, integers(*shape))


def _ravel(a: Any, order: Any = "C") -> Any:
    _check_order(order)
    return rearranging.ravel(a)


def _flatten(a: Any, order: Any = "C") -> Any:
    _check_order(order)
    return joining.reshaped(a, (-1,))


def _transpose(a: Any, *axes: Any, **named: Any) -> Any:
    axes += tuple(named.values())
    if not axes or axes[0] is None:
        return rearranging.reversed_axes(a)
    return rearranging.permute(a, axes[0] if isinstance(axes[0], tuple | list) else axes)


def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(rank_of(m)) if axis is None else [axis_among(each, rank_of(m)) for each in integers(axis)]
    if len(set(axes)) < len(axes):
        raise GraphError(f"the axes {axis} name one axis twice.")
    return m[tuple(slice(None, None, -1) if each in axes else WHOLE for each in range(rank_of(m)))]


def _at_least(rank: int) -> Operation:
    def each(*arrays: Any) -> Any:
        found = tuple(at_least(rank, as_array(x)) for x in arrays)
        return found[0] if len(found) == 1 else found

    return each


def _joined(rank: int, axis: int) -> Operation:
    return lambda tup, *, dtype=None: joining.concatenate([at_least(rank, as_array(x)) for x in tup], axis, dtype=dtype)


def _concatenate(arrays: Sequence[Any], /, axis: Any = 0, *, dtype: Any = None) -> Any:
    if any(scalar_dtype(x) for x in arrays if not formulas.is_symbolic(x)):
        raise GraphError("concatenate cannot be fused with a bare Python number. Put it in a list, or use append.")
    return current().in_byte_order(joining.concatenate([*map(as_array, arrays)], axis, dtype=dtype), is_swapped(dtype))


def _copy(a: Any) -> Any:
    """Spell the method `copy`, which unlike the function gives row-major order."""
    return current().as_array(joining.in_row_major_order(a), like=a)


def _hstack(tup: Sequence[Any], *, dtype: Any = None) -> Any:
    arrays = [at_least(1, as_array(x)) for x in tup]
    return joining.concatenate(arrays, int(rank_of(arrays[0]) > 1), dtype=dtype)


def _column_stack(tup: Sequence[Any]) -> Any:
    arrays = [at_least(1, as_array(x)) for x in tup]
    return joining.concatenate([view(x, (..., None)) if rank_of(x) == 1 else x for x in arrays], 1)


def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    widths = np.broadcast_to(np.array(_numbers(pad_width)), (rank_of(array), 2))
    values = np.broadcast_to(np.array(_numbers(constant_values)), (rank_of(array), 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise GraphError(f"pad: expected whole widths of 0 or more, got {pad_width}.")
    for axis, (width, ends) in enumerate(zip(widths.tolist(), values.tolist(), strict=True), -rank_of(array)):
        array = joining.padded(array, axis, width[0], width[1], mode, ends)
    return current().as_array(formulas.copy(array))


def _numbers(value: Any) -> Any:
    """Return nested numbers as lists, with a plain number in place of each tracked one."""
    if isinstance(value, list | tuple):
        return list(map(_numbers, value))
    return value._pinned() if hasattr(value, "_pinned") else value


def _broadcast_to(array: Any, shape: Any) -> Any:
    if -1 in integers(shape):
        raise GraphError(f"broadcast_to: expected sizes of 0 or more, got {shape}.")
    return rearranging.broadcast_to(as_array(array), shape)


def _view(a: Any, dtype: Any = None) -> Any:
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        raise formulas.not_pointwise("a view as another class of array")
    return current().unchanged(a) if dtype is None else conversions.bit_cast(a, dtype)


METHODS: dict[str, Operation] = {
    "reshape": _reshape,
    "ravel": _ravel,
    "flatten": _flatten,
    "transpose": _transpose,
    "swapaxes": rearranging.swapaxes,
    "squeeze": lambda a, axis=None: rearranging.squeeze(a, axis, must_be_one=True),
    "repeat": joining.repeat,
    "view": _view,
    "copy": _copy,
}
FUNCTIONS: dict[str, Operation] = {
    **{name: METHODS[name] for name in ("ravel", "transpose", "swapaxes", "squeeze", "repeat")},
    **{f"atleast_{rank}d": _at_least(rank) for rank in (1, 2, 3)},
    "reshape": lambda a, /, shape, order="C": _reshape(a, shape, order=order),
    "expand_dims": lambda a, axis: rearranging.expand_dims(as_array(a), axis),
    "moveaxis": rearranging.moveaxis,
    "flip": _flip,
    "flipud": lambda m: _flip(m, 0),
    "fliplr": lambda m: _flip(m, 1),
    "broadcast_to": _broadcast_to,
    "broadcast_arrays": lambda *args, subok=False: rearranging.broadcast_together([*map(as_array, args)]),
    "split": lambda ary, indices_or_sections, axis=0: [*rearranging.array_split(ary, indices_or_sections, axis, True)],
    "array_split": lambda ary, indices_or_sections, axis=0: [*rearranging.array_split(ary, indices_or_sections, axis)],
    "unstack": lambda x, /, *, axis=0: rearranging.unbind(x, axis),
    "concatenate": _concatenate,
    "append": lambda arr, values, axis=None: joining.concatenate([as_array(arr), as_array(values)], axis),
    "stack": lambda arrays, axis=0, *, dtype=None: joining.stack([*map(as_array, arrays)], axis, dtype=dtype),
    "hstack": _hstack,
    "vstack": _joined(2, 0),
    "dstack": _joined(3, 2),
    "column_stack": _column_stack,
    "outer": lambda a, b: as_array(a).reshape(-1, 1) * as_array(b).reshape(1, -1),
    "roll": joining.roll,
    "pad": _pad,
    "tile": joining.tile,
    "diff": joining.diff,
    "tril": lambda m, k=0: joining.triangle(m, k, is_lower=True),
    "triu": lambda m, k=0: joining.triangle(m, k, is_lower=False),
}

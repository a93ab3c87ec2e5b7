"""torch's spellings of views, concatenations and what is made of them. One name serves the function and the method."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from pwgraph._core.dtypes import as_dtype
from pwgraph._core.errors import GraphError
from pwgraph._fuse import conversions, joining, numpy_views, rearranging
from pwgraph._fuse.indexing import as_index, current, rank_of, size_along
from pwgraph._fuse.rearranging import integers
from pwgraph._ops import ops
from pwgraph._spellings import formulas, reductions
from pwgraph._spellings import torch as torch_spellings
from pwgraph._spellings.formulas import Operation
from pwgraph._spellings.torch_formulas import per_channel
from pwgraph._spellings.torch_reductions import cast_for_op, require_float

_PAD_MODES = {"constant": "constant", "replicate": "edge", "reflect": "reflect", "circular": "wrap"}
_PAD_OPS = {"replicate": "replication_pad", "reflect": "reflection_pad"}
"""Autocast knows these modes by the names of ATen's ops."""


def _view(x: Any, *shape: Any, size: Any = None, dtype: Any = None) -> Any:
    if dtype is not None or (shape and type(shape[0]).__name__ == "dtype"):
        return conversions.bit_cast(x, dtype or shape[0])
    return current().reshape(x, integers(*shape) if size is None else integers(size), must_share=True)


def _chunk(x: Any, chunks: Any, dim: Any = 0) -> tuple[Any, ...]:
    if chunks < 1:
        raise GraphError(f"chunk: expected 1 or more chunks, got {chunks}.")
    size = size_along(x, dim)
    return _split(x, (size + chunks - 1) // chunks, dim) if size else rearranging.cut_into(x, dim, [0] * chunks)


def _split(x: Any, split_size: Any = None, dim: Any = 0, split_size_or_sections: Any = None) -> tuple[Any, ...]:
    given, size = split_size_or_sections if split_size is None else split_size, size_along(x, dim)
    if isinstance(given, Sequence):
        counts = list(integers(given))
    else:
        step = as_index(given)
        counts = [step] * int(size // step) + [size % step] * bool(size % step) if size and step > 0 else [0]
    if sum(counts) != size or any(count < 0 for count in counts):
        raise GraphError(f"an axis of size {size} cannot be split into parts of {given}.")
    return rearranging.cut_into(x, dim, counts)


def _narrow(x: Any, dim: Any, start: Any, length: Any) -> Any:
    size, first, count = size_along(x, dim), as_index(start), as_index(length)
    first += size if first < 0 else 0
    if not 0 <= first <= first + count <= size:
        raise GraphError(f"narrow: {length} elements from {start} on do not lie in an axis of size {size}.")
    return rearranging.along(x, dim, slice(first, first + count))


def _transpose(x: Any, dim0: Any, dim1: Any) -> Any:
    return x if not rank_of(x) and {dim0, dim1} <= {0, -1} else rearranging.swapaxes(x, dim0, dim1)


def _t(x: Any) -> Any:
    if rank_of(x) > 2:
        raise GraphError(f"t: expected at most 2 axes, got {rank_of(x)}.")
    return rearranging.reversed_axes(x)


def _contiguous(x: Any, memory_format: Any = None) -> Any:
    return current().contiguous(x) if memory_format is None else torch_spellings.in_memory_format(x, memory_format)


def _pad(x: Any, pad: Sequence[Any], mode: str = "constant", value: Any = None) -> Any:
    widths = integers(pad)
    if len(widths) % 2 or len(widths) > 2 * rank_of(x) or mode not in _PAD_MODES or (value and mode != "constant"):
        raise GraphError(f"pad: {widths} in the mode {mode!r} does not fit a tensor with {rank_of(x)} axes.")
    if mode != "constant" and min(widths, default=0) < 0:
        raise GraphError(f"pad in the mode {mode!r} cannot be fused with a negative width.")
    if mode in _PAD_OPS:
        x = cast_for_op(x, f"{_PAD_OPS[mode]}{len(widths) // 2}d")
    for n, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        if before < 0 or after < 0:
            start = max(-before, 0)
            x = _narrow(x, ~n, start, size_along(x, ~n) - start + min(after, 0))
        fill = 0 if value is None else value
        x = joining.padded(x, ~n, int(max(before, 0)), int(max(after, 0)), _PAD_MODES[mode], (fill, fill))
    return formulas.copy(x)


def _repeat(x: Any, *sizes: Any, repeats: Any = None) -> Any:
    counts = integers(*sizes) if repeats is None else integers(repeats)
    if len(counts) < rank_of(x):
        raise GraphError(f"repeat: expected a count for each of {rank_of(x)} axes, got {counts}.")
    return joining.tile(x, counts)


def _new_full(x: Any, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    if any(each < 0 for each in integers(size)):
        raise GraphError(f"expected sizes of 0 or more, got {integers(size)}.")
    like, fill_value = torch_spellings.to(x, device=device), formulas.one_number(fill_value)
    return joining.filled(like, integers(size), fill_value, formulas.dtype_of(x) if dtype is None else as_dtype(dtype))


def _new(number: int, x: Any, *sizes: Any, size: Any = None, **options: Any) -> Any:
    return _new_full(x, integers(*sizes) if size is None else size, number, **options)


def _group_norm(
    x: Any, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5, cudnn_enabled: bool = True
) -> Any:
    x = require_float(cast_for_op(x, "group_norm"), "group_norm")
    shape, groups = current().shape(x), as_index(num_groups)
    if len(shape) < 2 or groups < 1 or shape[1] % groups:
        raise GraphError(f"group_norm: expected channels that divide into {groups} groups, got the shape {shape}.")
    rows = joining.reshaped(reductions.wide(x), (shape[0], groups, math.prod(shape[1:]) // groups))
    result = joining.reshaped(reductions.normalised(rows, None, None, -1, eps, centres=True), shape)
    for op, operand in ((ops.MUL, weight), (ops.ADD, bias)):
        if operand is not None:
            result = formulas.apply(op, result, per_channel("group_norm", current().lift(operand), x))
    return current().narrowed(result, formulas.dtype_of(x))


def _at_least(rank: int, *tensors: Any) -> Any:
    if len(tensors) == 1 and formulas.is_symbolic(tensors[0]):
        return rearranging.at_least(rank, tensors[0])
    return tuple(rearranging.at_least(rank, current().lift(x)) for x in (tensors[0] if len(tensors) == 1 else tensors))


def _joining(function: Operation) -> Operation:
    return lambda tensors, dim=0, *, axis=None: function(tensors, dim if axis is None else axis)


FUNCTIONS: dict[str, Operation] = {
    **dict.fromkeys(("cat", "concat", "concatenate"), _joining(joining.concatenate)),
    **dict.fromkeys(("transpose", "swapdims"), _transpose),
    **dict.fromkeys(("movedim", "moveaxis"), rearranging.moveaxis),
    **dict.fromkeys(("new_zeros", "new_empty"), functools.partial(_new, 0)),
    **{name: numpy_views.FUNCTIONS[name] for name in ("hstack", "vstack", "dstack", "column_stack")},
    **{f"atleast_{rank}d": functools.partial(_at_least, rank) for rank in (1, 2, 3)},
    "new_ones": functools.partial(_new, 1),
    "new_full": _new_full,
    "view": _view,
    "view_as": lambda x, other: _view(x, other.shape),
    "reshape": lambda x, *sizes, shape=None: current().reshape(
        x, integers(*sizes) if shape is None else integers(shape)
    ),
    "reshape_as": lambda x, other: current().reshape(x, integers(other.shape)),
    "ravel": rearranging.ravel,
    "flatten": rearranging.flatten,
    "unflatten": rearranging.unflatten,
    "contiguous": _contiguous,
    "squeeze": lambda x, *dims, dim=None: rearranging.squeeze(x, integers(*dims) if dims else dim, must_be_one=False),
    "unsqueeze": lambda x, dim: rearranging.expand_dims(x, as_index(dim)),
    "permute": lambda x, *order, dims=(): rearranging.permute(x, integers(*order) or dims),
    "swapaxes": lambda x, axis0, axis1: _transpose(x, axis0, axis1),
    "t": _t,
    "expand": lambda x, *sizes, size=None: rearranging.broadcast_to(x, integers(*sizes) if size is None else size),
    "expand_as": lambda x, other: rearranging.broadcast_to(x, other.shape),
    "broadcast_to": lambda x, size: rearranging.broadcast_to(x, size),
    "broadcast_tensors": lambda *tensors: rearranging.broadcast_together(tensors),
    "select": lambda x, dim, index: rearranging.along(x, dim, index),
    "narrow": _narrow,
    "chunk": _chunk,
    "split": _split,
    "split_with_sizes": lambda x, split_sizes, dim=0: _split(x, split_sizes, dim),
    "tensor_split": lambda x, sections, dim=0: rearranging.array_split(x, sections, dim),
    "unbind": rearranging.unbind,
    "stack": _joining(joining.stack),
    "flip": lambda x, *axes, dims=None: joining.flipped(x, integers(*axes) if dims is None else integers(dims)),
    "flipud": lambda x: joining.flipped(x, [0]),
    "fliplr": lambda x: joining.flipped(x, [1]),
    "roll": lambda x, shifts, dims=None: joining.roll(x, shifts, None if dims in ((), []) else dims),
    "group_norm": _group_norm,
    "pad": _pad,
    "repeat": _repeat,
    "tile": lambda x, *counts, dims=None: joining.tile(x, integers(*counts) if dims is None else dims),
    "repeat_interleave": lambda x, repeats, dim=None: joining.repeat(x, repeats, dim),
    "diff": lambda x, n=1, dim=-1: joining.diff(x if n else formulas.copy(x), n, dim),
    "tril": lambda x, diagonal=0: joining.triangle(x, diagonal, is_lower=True),
    "triu": lambda x, diagonal=0: joining.triangle(x, diagonal, is_lower=False),
}

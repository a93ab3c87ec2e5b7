"""Whether views share memory."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pwgraph._core.views import View, array_at

_EFFORT = 100_000


def may_share(address: int, view: View, other_address: int, other: View) -> bool:
    """False only where no byte belongs to both."""
    try:
        return bool(np.shares_memory(array_at(address, view), array_at(other_address, other), max_work=_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def same_elements(view: View, output: View) -> bool:
    """Whether, from one address, each element of `output` is the element of `view` that it is computed from."""
    return (
        view.dtype.itemsize == output.dtype.itemsize
        and len(view.shape) <= len(output.shape)
        and view.size == output.size
        and view.shape == output.shape[len(output.shape) - len(view.shape) :]
        and view.broadcast_strides(output.shape) == output.broadcast_strides(output.shape)
    )


def overlaps_itself(view: View) -> bool:
    """Whether two of its elements may lie at one address."""
    axes = sorted(((abs(stride), size) for size, stride in view.axes() if size != 1), reverse=True)
    if view.size == 0:
        return False
    while axes:
        # Two elements that first differ along this axis: shift them so that one has index 0 there.
        (stride, size), *axes = axes
        if stride > sum(step * (length - 1) for step, length in axes):
            continue
        rest = view._replace(shape=tuple(length for _, length in axes), strides=tuple(step for step, _ in axes))
        others = view._replace(shape=(size - 1, *rest.shape), strides=(stride, *rest.strides))
        base = 1 << 20
        if may_share(base, rest, base + stride * view.dtype.itemsize, others):
            return True
    return False


class _Placed(NamedTuple):
    start: int
    end: int
    key: int
    address: int
    view: View


def _placed(key: int, address: int, view: View) -> _Placed:
    low, high = view.reach
    return _Placed(address + low, address + high, key, address, view)


def overlap_groups(views: Sequence[tuple[int, int, View]]) -> Iterator[list[int]]:
    """Takes a key and an address with each view, and groups the keys. Views of different groups share no byte."""
    for run in _runs([_placed(*view) for view in views]):
        folded = _folded(run) if len(run) > 2 else None
        if folded:
            yield from overlap_groups(folded)
        else:
            yield [placed.key for placed in run]


def _runs(views: list[_Placed]) -> list[list[_Placed]]:
    """Cut wherever no view reaches across."""
    runs: list[list[_Placed]] = []
    end = 0
    for placed in sorted(views):
        if not runs or placed.start >= end:
            runs.append([])
        runs[-1].append(placed)
        end = max(end, placed.end)
    return runs


def _folded(run: list[_Placed]) -> list[tuple[int, int, View]] | None:
    """The views modulo a period of their outermost axes, which parts the columns of one matrix, say.

    Views that share a byte still do. None where there is no such period, or a view would wrap around it.
    """
    steps = [[stride * x.view.dtype.itemsize * (size > 1) for size, stride in x.view.axes()] for x in run]
    period = math.gcd(*(max(map(abs, own), default=0) for own in steps))
    if not period:
        return None
    folded = []
    for placed, own in zip(run, steps, strict=True):
        shape = tuple(size if step % period else 1 for size, step in zip(placed.view.shape, own, strict=True))
        inner = _placed(placed.key, (placed.address - run[0].start) % period, placed.view._replace(shape=shape))
        if inner.start < 0 or inner.end > period:
            return None
        folded.append((inner.key, inner.address, inner.view))
    return folded

"""Whether views share memory."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pwgraph._core.views import View, array_at

_EFFORT = 100_000


def may_share(address: int, view: View, other_address: int, other: View) -> bool:
    """Return whether two views may share a byte. False is certain."""
    try:
        return bool(np.shares_memory(array_at(address, view), array_at(other_address, other), max_work=_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def same_elements(view: View, output: View) -> bool:
    """Return whether, from one address, each element of `output` is the one of `view` that it is computed from."""
    return (
        view.dtype.itemsize == output.dtype.itemsize
        and len(view.shape) <= len(output.shape)
        and view.size == output.size
        and view.shape == output.shape[len(output.shape) - len(view.shape) :]
        and view.broadcast_strides(output.shape) == output.broadcast_strides(output.shape)
    )


def overlaps_itself(view: View) -> bool:
    """Return whether two of its elements may lie at one address."""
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


class _Extent(NamedTuple):
    start: int
    end: int
    key: int
    address: int
    view: View


def _extent(key: int, address: int, view: View) -> _Extent:
    low, high = view.reach
    return _Extent(address + low, address + high, key, address, view)


def overlap_groups(views: Sequence[tuple[int, int, View]]) -> Iterator[list[int]]:
    """Group the keys of (key, address, view) triples, so that views of different groups share no byte."""
    for run in _runs([_extent(*view) for view in views]):
        folded = _folded(run) if len(run) > 2 else None
        if folded:
            yield from overlap_groups(folded)
        else:
            yield [extent.key for extent in run]


def _runs(views: list[_Extent]) -> list[list[_Extent]]:
    """Cut wherever no view reaches across."""
    runs: list[list[_Extent]] = []
    end = 0
    for extent in sorted(views):
        if not runs or extent.start >= end:
            runs.append([])
        runs[-1].append(extent)
        end = max(end, extent.end)
    return runs


def _folded(run: list[_Extent]) -> list[tuple[int, int, View]] | None:
    """Return the views modulo a period of their outermost axes, which parts the columns of one matrix, say.

    Views that share a byte still do. None where there is no such period, or a view would wrap around it.
    """
    steps = [[stride * x.view.dtype.itemsize * (size > 1) for size, stride in x.view.axes()] for x in run]
    period = math.gcd(*(max(map(abs, own), default=0) for own in steps))
    if not period:
        return None
    folded = []
    for extent, own in zip(run, steps, strict=True):
        shape = tuple(size if step % period else 1 for size, step in zip(extent.view.shape, own, strict=True))
        inner = _extent(extent.key, (extent.address - run[0].start) % period, extent.view._replace(shape=shape))
        if inner.start < 0 or inner.end > period:
            return None
        folded.append((inner.key, inner.address, inner.view))
    return folded

"""Whether views share memory."""

import numpy as np

from pwgraph._arrays.view import View, array_at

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
        view.data_type.itemsize == output.data_type.itemsize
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
        if may_share(base, rest, base + stride * view.data_type.itemsize, others):
            return True
    return False

"""Views of arguments. A few functions make them all, on every library's arrays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._core.shapes import Shape
from pwgraph._core.views import View, array_at, packed_strides
from pwgraph._fuse.recipe import Slot


def indexed(array: Any, index: tuple[Any, ...]) -> Any:
    return array[index]


def permuted(array: Any, axes: tuple[int, ...]) -> Any:
    if hasattr(array, "dims"):
        return array.transpose(*[array.dims[axis] for axis in axes])
    return array.permute(axes) if hasattr(array, "permute") else array.transpose(axes)


def detached(array: Any, _: object) -> Any:
    return array.detach() if hasattr(array, "detach") else array


def contiguous(array: Any, _: object) -> Any:
    """A copy where torch makes one, so that a write to it spares the argument."""
    return array.contiguous() if hasattr(array, "contiguous") else array


def unfold_mask(array: Any) -> None:
    """A masked array with nothing masked may hold no mask, and then shares none with its views."""
    if array.mask is np.ma.nomask:
        array.mask = False


class Place(NamedTuple):
    """An array of the caller's: an argument, or a view of one."""

    slot: Slot
    label: str
    root: Slot
    path: tuple[tuple[Callable[[Any, Any], Any], Slot], ...] = ()
    """How it is made from the root."""


def meet(shape: Shape, first: Sequence[Any], second: Sequence[Any], *selectors: Any) -> bool:
    """Whether two views of one array of that shape share an element. Each is given by its functions, in order."""
    shape = tuple(map(int, shape))
    whole, remaining = array_at(1 << 12, View(DataType.UINT8, shape, packed_strides(shape))), iter(selectors)
    views = []
    for functions in (first, second):
        view = whole  # never read: it stands at an address that is not ours
        for function in functions:
            view = function(view, next(remaining))
        views.append(view)
    return bool(np.shares_memory(views[0], views[1]))

"""The real arrays and numbers of one fused call, and what the recording has assumed about them."""

import io
import mmap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import Error
from pwgraph._core.overlap import may_share, overlaps_itself, same_elements
from pwgraph._core.shapes import Shape
from pwgraph._core.views import View, array_at, packed_strides
from pwgraph._fuse.views import INDEX_MAPS, data_of, detached, indexed, permuted, strides_of
from pwgraph._fuse.wrappers.families import family_of
from pwgraph._runtime.registry import adapter_of, required_adapter
from pwgraph._spellings import kinds


class Origin(NamedTuple):
    """How a view is made from an earlier leaf."""

    parent: int
    function: Callable[[Any, Any], Any]
    selector: Any


class Guard(NamedTuple):
    """An answer that the body was given. A later call that skips the body must find the same one."""

    function: Callable[..., Any]
    positions: tuple[int, ...]
    expected: Any


class Leaves(list[Any]):
    """The arguments' arrays come first, and then the views, closed-over arrays and numbers in their order of use."""

    _models: Mapping[int, Any] = {}

    def __init__(self) -> None:
        self.views: dict[int, Origin] = {}
        self.wrappers: list[int] = []
        """The positions of the pandas, xarray and masked arguments. No kernel reads those."""
        self.parts: dict[int, Origin] = {}
        """The plain arrays within them."""
        self.guards: list[Guard] = []
        self.is_asking = False

    def ask(self, function: Callable[..., Any], *positions: int) -> Any:
        """Return `function` of these leaves, and guard on the answer."""
        self.is_asking = True
        try:
            answer = function(*[self[position] for position in positions])
        finally:
            self.is_asking = False
        self.guards.append(Guard(function, positions, answer))
        return answer

    def root(self, position: int) -> int:
        while position in self.views:
            position = self.views[position].parent
        return position

    def overlap(self, first: int, second: int) -> str | None:
        """Return "same" if two leaves have the same elements, "partial" if they share some, and otherwise None."""
        root, paths = self.root(first), (self.path(first), self.path(second))
        if root == self.root(second) and paths[0] == paths[1]:
            return "same"
        steps = {step for path in paths for step, _ in path}
        if root == self.root(second) and not steps <= {indexed, permuted} and steps <= INDEX_MAPS.keys():
            return "partial"  # This is always safe, and a tensor that torch traces has no address to judge by.
        if root != self.root(second) or not steps <= INDEX_MAPS.keys():
            found: str | None = self.ask(memory_overlap, first, second)
            return found
        whole = self.model(root)
        is_apart = whole is not None and not np.shares_memory(self.view_of(whole, first), self.view_of(whole, second))
        return None if is_apart else "partial"

    def model(self, root: int) -> Any:
        """Return packed bytes of a leaf's shape, which must not be read, or None if its own elements overlap."""
        if root not in self._models:
            shape = tuple(map(int, self.ask(shape_of, root)))
            model = array_at(1 << 12, View(DataType.UINT8, shape, packed_strides(shape)))
            self._models = {**self._models, root: None if self.ask(has_repeated_elements, root) else model}
        return self._models[root]

    def is_detached(self, position: int) -> bool:
        """Return whether a leaf comes from another through `detach` or `.data`."""
        return self.detachment(position) is not None

    def detachment(self, position: int) -> int | None:
        """Return the latest result of `detach` or `.data` that a leaf is, or is a view of. The two share a history."""
        while (origin := self.views.get(position)) and origin.function not in (detached, data_of):
            position = origin.parent
        return position if origin else None

    def path(self, position: int) -> list[Any]:
        """Return the steps that select a leaf's elements from those of its root."""
        origin = self.views.get(position)
        if origin is None:
            return []
        return self.path(origin.parent) + ([] if origin.function in (detached, data_of) else [origin[1:]])

    def view_of(self, whole: Any, position: int) -> Any:
        origin = self.views.get(position)
        return origin.function(self.view_of(whole, origin.parent), origin.selector) if origin else whole


def has_repeated_elements(array: Any) -> bool:
    if not kinds.has_strides(type(array)):
        return False
    return overlaps_itself(View(DataType.UINT8, tuple(map(int, array.shape)), tuple(map(int, strides_of(array)))))


def memory_overlap(first: Any, second: Any) -> str | None:
    """Answer as `Leaves.overlap` does, from the arrays' memory."""
    if first is second:
        return "same"
    if type(first) is type(second) is np.memmap and _map_same_bytes(first, second):
        return "partial"
    ours, theirs = required_adapter(first, "it"), required_adapter(second, "it")
    owners = ours.owner(first), theirs.owner(second)
    if None not in owners and owners[0] != owners[1]:
        return None
    try:
        a, b = ours.footprint(first), theirs.footprint(second)
    except (Error, RuntimeError, ValueError):  # Sparse, lazy and structured arrays have no view that we could use.
        return None
    if not (a and b and a[1].device == b[1].device and may_share(*a, *b)):
        return None
    are_alike = type(first) is type(second) or (ours is theirs and ours.modes is not None)  # A parameter is a tensor.
    is_plain = are_alike and not family_of(first)
    return "same" if is_plain and a[0] == b[0] and a[1][:2] == b[1][:2] and same_elements(a[1], b[1]) else "partial"


def _map_same_bytes(first: Any, second: Any) -> bool:
    """Return whether two mappings of one file have some of its bytes in common. Their addresses do not show that."""
    if not first.filename or first.filename != second.filename or first._mmap is second._mmap:
        return False
    ranges = []
    for x in (first, second):
        start = np.frombuffer(x._mmap, np.uint8).ctypes.data - (x.offset - x.offset % mmap.ALLOCATIONGRANULARITY)
        ranges.append([bound - start for bound in np.lib.array_utils.byte_bounds(x)])
    return bool(max(ranges[0][0], ranges[1][0]) < min(ranges[0][1], ranges[1][1]))


def viewable_parts(value: Any) -> list[Any]:
    """Return arrays that take the same memory as an array or a buffer, in forms that `memory_overlap` can judge."""
    if family := family_of(value):
        return [part for x in family.memory(value) for part in viewable_parts(x)]
    if isinstance(value, np.ndarray):
        return [value if value.dtype.kind in "biuf" else _as_bytes(value)]
    if kinds.is_tensor(type(value)) and (inner := _inner_tensors(value)):
        return [part for x in inner for part in viewable_parts(x)]
    if kinds.is_tensor(type(value)) and "sparse" in str(value.layout):
        return viewable_parts(value._values() if value.is_sparse else value.detach().values())
    if kinds.is_tensor(type(value)):
        return [value.real, (value.conj() if value.is_conj() else value).imag] if value.dtype.is_complex else [value]
    if adapter_of(value):
        return [value]
    try:
        return [_as_bytes(np.asarray(value.getbuffer() if isinstance(value, io.BytesIO) else memoryview(value)))]
    except (TypeError, ValueError, NotImplementedError):  # It is closed, or has a format that NumPy lacks.
        return []


def _inner_tensors(tensor: Any) -> list[Any]:
    """Return the tensors that hold the elements of a nested or a masked one."""
    if tensor.is_nested:
        return [tensor.values()]
    return [tensor._masked_data, tensor._masked_mask] if type(tensor).__name__ == "MaskedTensor" else []


def _as_bytes(array: Any) -> Any:
    """The result is never read, and holds no reference that would keep a buffer from being resized."""
    view = View(DataType.UINT8, (*array.shape, array.itemsize), (*array.strides, 1))
    return array_at(array.ctypes.data, view) if array.nbytes else np.empty(0)


def shape_of(array: Any) -> Shape:
    return tuple(array.shape) if hasattr(array, "shape") else required_adapter(array, "it").dtype_and_shape(array)[1]


def joint_shape(*arrays: Any) -> Shape:
    """Return the shape of a result of these arrays."""
    return broadcast([shape_of(array) for array in arrays])


class ShapeFrom(NamedTuple):
    """Works out the shape of a value that is not pointwise, from the leaves at `positions`."""

    positions: tuple[int, ...]
    sources: tuple[tuple[tuple[int, int], ...], ...]
    """For each axis, the position and the axis of every leaf that broadcasts to it."""
    fixed: Shape
    """For each axis, the size that an index map has given it, or 1."""

    def __call__(self, *arrays: Any) -> Shape:
        shapes = dict(zip(self.positions, map(shape_of, arrays), strict=True))
        sizes = list(self.fixed)
        for place, sources in enumerate(self.sources):
            for leaf, axis in sources:
                if sizes[place] == 1:
                    sizes[place] = shapes[leaf][axis]
        return tuple(sizes)


@dataclass(slots=True)
class OfShapes:
    """A function of several values' shapes, as one of the leaves that those follow from."""

    function: Callable[..., Any]
    rules: tuple[tuple[Callable[..., Shape], int], ...]
    """For each value, what gives its shape, and how many of the leaves that takes."""

    def __call__(self, *arrays: Any) -> Any:
        shapes, start = [], 0
        for rule, count in self.rules:
            shapes.append(rule(*arrays[start : start + count]))
            start += count
        return self.function(*shapes)


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """Return the shape that these broadcast to. A mismatch is left for the launch, whose error names the arrays."""
    sizes = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if sizes[axis] == 1:
                sizes[axis] = shape[axis]
    return tuple(sizes)

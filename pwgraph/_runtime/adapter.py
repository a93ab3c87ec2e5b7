"""The array adapter: all that pwgraph needs to know about one array library."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pwgraph._core.dtypes import Array, DataType, as_dtype
from pwgraph._core.errors import NotSupportedError
from pwgraph._core.shapes import Shape
from pwgraph._core.views import Device, View, packed_strides
from pwgraph._ir import ValueType
from pwgraph._ir.promotion import NUMPY_PROMOTION, Promotion

Call: TypeAlias = Callable[[Sequence[Any], Sequence[Any] | None], list[Any]]
"""Takes every input, and None or an entry for each output (an array to write, or None). Returns every output."""
Guard: TypeAlias = Callable[[Sequence[Any]], list[int] | None]
"""Returns the addresses of arrays that are just like those it was made for, and None for any others."""


class Adapter:
    """A library whose arrays wrap other arrays, as those of Dask and pandas do."""

    promotion: Promotion = NUMPY_PROMOTION
    modes: Any = None
    """For torch, the module that follows its grad mode, autocast and version counters."""
    copies_views = False
    """It would copy a slice or a reshape of an argument, so a kernel reads those from the whole array."""

    def dtype_and_shape(self, array: Any) -> tuple[DataType, Shape]:
        """Return both without computing anything or reading any memory."""
        return as_dtype(array.dtype), tuple(array.shape)

    def value_type(self, array: Any) -> ValueType:
        """Return the array's type in a fused function. Raise if the array has arithmetic that would be lost there."""
        dtype, shape = self.dtype_and_shape(array)
        return ValueType(dtype, len(shape))

    def is_swapped(self, array: Any) -> bool:
        """Return whether the array's dtype has the other byte order than the machine's."""
        return not getattr(getattr(array, "dtype", None), "isnative", True)

    def type_key(self, array: Any) -> Callable[[Any], Any]:
        """Return a quick function whose results are equal only for arrays of one class and `value_type`."""
        if isinstance(getattr(array, "dtype", []), Hashable) and hasattr(array, "ndim"):
            return operator.attrgetter("__class__", "dtype", "ndim")
        return lambda array: (type(array), self.value_type(array))

    def result_class(self, kind: type) -> type:
        """Return the class that the library gives a result of an array of this class."""
        return kind

    def owner(self, array: Any) -> Hashable:
        """Return a name for the allocation that holds the array, or None if there is no quick and certain one."""
        return None

    def footprint(self, array: Any) -> tuple[int, View] | None:
        """Return the address and the view of the array's memory, or None if no write to another array can change it."""
        return None

    def snapshot(self, array: Any) -> Any:
        """Return an equal array that later writes to this one do not change."""
        return array.copy()

    def view(self, array: Any) -> View:
        dtype, shape = self.dtype_and_shape(array)
        return View(dtype, shape, packed_strides(shape))

    def key_function(self, array: Any) -> Callable[[Any], Hashable]:
        """Return the function that gives arrays of this class their cache keys. Equal keys share one `Call`."""
        return type

    def intercept(self, executable: Any, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call | None:
        """Return a call that unwraps this library's arrays and runs the `Executable` again, if a launch needs that.

        The call may have a `Shortcut` as its attribute `shortcut`.
        """
        return None

    def unwrap(self, array: Any, label: str) -> Any:
        """Return the array whose memory a kernel would read. `label` names the argument in an error."""
        raise NotSupportedError(
            f"explain takes the arrays that a kernel would get, not a {type(array).__name__}. "
            "Pass its values, or one chunk."
        )

    def to_numpy(self, array: Any, label: str = "the array") -> Array:
        """Return the values on the host, copied only if need be. A lazy array is computed, and labels are dropped."""
        values = np.asarray(array)
        return values.astype(values.dtype.newbyteorder("="), copy=False) if not values.dtype.isnative else values


class Description(NamedTuple):
    """How an array lies in memory, and whether a kernel can use it there."""

    view: View
    addressable: bool = True
    """False where the memory does not hold the values as the view says: swapped bytes, a lazy negation, odd strides."""
    writable: bool = True
    byte_strides: tuple[int, ...] | None = None
    """Given where they are not whole elements, so that the view's are only roughly right."""

    @property
    def footprint(self) -> View:
        """A view of exactly the memory that the array takes, for questions of overlap."""
        view = self.view
        if self.byte_strides is None:
            return view
        return View(DataType.UINT8, (*view.shape, view.dtype.itemsize), (*self.byte_strides, 1), view.device, 1)


class MemoryAdapter(Adapter, ABC):
    """A library whose arrays a kernel reads and writes through their addresses."""

    @staticmethod
    @abstractmethod
    def address(array: Any) -> int:
        """Return the address of the first element."""

    @abstractmethod
    def describe(self, array: Any) -> Description:
        """Return how the array lies in memory. Raise a `pwgraph.Error` if it cannot be used."""

    @abstractmethod
    def allocator(self, view: View) -> Callable[[], Any]:
        """Return a function that makes a new, unfilled array of that view."""

    @abstractmethod
    def assign(self, target: Any, source: Any) -> None:
        """Copy between two of the library's arrays of one dtype, shape and device."""

    @abstractmethod
    def from_numpy(self, array: Array, device: Device) -> Any:
        """Return the values as one of the library's arrays, copied only if need be."""

    def view(self, array: Any) -> View:
        return self.describe(array).view

    def footprint(self, array: Any) -> tuple[int, View] | None:
        return self.address(array), self.describe(array).footprint

    def unwrap(self, array: Any, label: str) -> Any:
        return array

    def guard(self, arrays: Sequence[Any]) -> Guard | None:
        """Return a guard for these arrays, if the library has one that is quicker than comparing keys."""
        return None

    def list_guard(self, arrays: Sequence[Any]) -> Guard | None:
        """Return a guard for hundreds of arrays of any alignment, if the library has a quick one."""
        return None

    def stream_getter(self, device: Device) -> Callable[[], int]:
        """Return a function that gives the caller's current stream on a device."""
        return int

    def mark_written(self, array: Any) -> None:
        """Tell the library that an array was written through its address."""

    def mark_all_written(self, arrays: Sequence[Any]) -> None:
        for array in arrays:
            self.mark_written(array)


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_OPERATORS = [f"__{form}{name}__" for name in _ARITHMETIC for form in ("", "r", "i")]
_OPERATORS += [f"__{name}__" for name in ("neg", "abs", "lt", "le", "gt", "ge", "eq", "ne")]


@cache
def own_arithmetic(kind: Any, base: Any, hook: str) -> str | None:
    """Return the name of an operator, or of the library's hook, that a subclass of an array class has replaced."""
    own = kind.__mro__[: kind.__mro__.index(base)]
    return next((name for name in (hook, *_OPERATORS) if any(name in vars(each) for each in own)), None)

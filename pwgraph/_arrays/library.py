"""What pwgraph needs from an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from pwgraph._arrays.view import Device, View
from pwgraph._dtypes import Array, DataType

Recognizer: TypeAlias = Callable[[Sequence[Any]], list[int] | None]
"""Gives the addresses of arrays that it recognises, and None for any others."""


class Description(NamedTuple):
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
        return View(DataType.UINT8, (*view.shape, view.data_type.itemsize), (*self.byte_strides, 1), view.device, 1)


class Library(ABC):
    @staticmethod
    @abstractmethod
    def signature(array: Any) -> Hashable:
        """A cheap key that is equal only for arrays with equal descriptions."""

    @staticmethod
    @abstractmethod
    def address(array: Any) -> int:
        """Of the first element."""

    @abstractmethod
    def describe(self, array: Any) -> Description:
        """Raises a `pwgraph.Error` for an array that cannot be used."""

    @abstractmethod
    def allocator(self, view: View) -> Callable[[], Any]:
        """A function that gives a new, unfilled array of that view on each call."""

    @abstractmethod
    def assign(self, target: Any, source: Any) -> None:
        """Copy between two of its own arrays of one type, shape and device."""

    @abstractmethod
    def to_numpy(self, array: Any) -> Array:
        """The values on the host, copied only if need be."""

    @abstractmethod
    def from_numpy(self, array: Array, device: Device) -> Any:
        """The values as one of its own arrays, copied only if need be."""

    def signer(self, array: Any) -> Callable[[Any], Hashable]:
        """What gives the signature of arrays of this one's class."""
        return self.signature

    def recognizer(self, arrays: Sequence[Any]) -> Recognizer | None:
        """Where the library can tell, quicker than by signatures, that other arrays are just like these."""
        return None

    def stream_getter(self, device: Device) -> Callable[[], int]:
        """A function that gives the caller's current stream on a device."""
        return int

    def mark_written(self, array: Any) -> None:  # noqa: B027
        """Tell the library that an array was written through its address."""

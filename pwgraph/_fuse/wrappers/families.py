"""What a library of wrappers must provide, and the table of those libraries."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from pwgraph._fuse.wrappers.operations import Operation
from pwgraph._spellings import kinds


class Pending(ABC):
    """A wrapper as stand-ins for its plain arrays, and all else that is needed to make it."""

    kind: type
    parts: tuple[Any, ...]
    """The first has the elements."""
    is_shared = False
    """The body has that stand-in too, as it was a ufunc's `out`."""

    @abstractmethod
    def builder(self, arguments: Sequence[Any]) -> Callable[..., Any]:
        """Return what makes the library's object from a call's wrappers and the computed parts.

        It refers to no stand-in, and serves any call whose wrappers have the signature of `arguments`.
        """

    @abstractmethod
    def with_parts(self, parts: Sequence[Any]) -> Pending:
        """Return the same wrapper around other arrays of the same shape."""


class Family(ABC):
    """The wrappers of one library."""

    def run(self, operation: Operation, operands: Sequence[Any], settings: Any) -> Any:
        """Apply an operation that has not been recorded to the real operands. `settings` are those of the call."""
        return operation(*operands)

    @abstractmethod
    def memory(self, wrapper: Any) -> list[Any]:
        """Return plain arrays over all the memory that a write to an object may change."""

    @abstractmethod
    def save(self, wrapper: Any) -> Callable[[], None]:
        """Return what takes back all later writes to an object."""

    def save_labels(self, wrapper: Any) -> Callable[[], None]:
        """Return what takes back later changes to all but an object's elements."""
        return saved_attributes(wrapper)

    def replaces_memory(self) -> bool:
        """Return whether `+=` gives an object new memory, and leaves the old as it is."""
        return False

    def signature(self, arguments: Sequence[Any]) -> Any:
        """Return what is equal for two calls' wrappers only if each operation gives a like result, or None."""
        return None


class FusedFamily(Family):
    """Its element-wise operations can be recorded."""

    @abstractmethod
    def arrays(self, wrapper: Any) -> tuple[Any, ...] | None:
        """Return the plain arrays that a kernel reads, or None if only the library can work on this object."""

    @abstractmethod
    def pending(self, wrapper: Any, parts: Sequence[Any]) -> Pending:
        """Describe an object as it is now. `parts` are the stand-ins for its arrays."""

    @abstractmethod
    def apply(self, operation: Operation, operands: Sequence[Any]) -> Any:
        """Record an operation on pending wrappers, stand-ins and numbers. Return None to leave it to the library."""

    def writes_in_kernel(self, target: Any, operand: Any) -> bool:
        """Return whether `apply` can record a `+=` on a library's own object, as that changes only the elements."""
        return False

    @abstractmethod
    def overwrite(self, wrapper: Any, result: Any, where: Any) -> None:
        """Give an object the elements of a result wherever a condition holds. Its labels and its mask stay."""


def family_of(value: Any) -> Family | None:
    """Return the family of a library's own object, or None if it is no wrapper."""
    kind: Any = type(value)
    name = _module_name(kind)
    if name == "masked_chunks" and not np.ma.isMaskedArray(value._meta):
        return None
    return _family_named(name) if name else None


def signature_of(*wrappers: Any) -> tuple[Any, ...] | None:
    """Return the signature of a call's wrappers, or None if the body must run each time."""
    families = list(map(family_of, wrappers))
    family = families[0]
    found = family.signature(wrappers) if family and all(x is family for x in families) else None
    return None if found is None else (found,)


def part_of(wrapper: Any, number: int) -> Any:
    """Return one of a wrapper's plain arrays."""
    family: Any = family_of(wrapper)
    return family.arrays(wrapper)[number]


@cache
def _module_name(kind: Any) -> str | None:
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    if "xarray" in packages and kinds.is_xarray(kind) and hasattr(kind, "dtype"):
        return "xarray"
    if "pandas" in packages and kinds.is_of_pandas(kind):
        return "pandas"
    if "dask" in packages and hasattr(kind, "numblocks"):
        return "masked_chunks"
    return "masked" if issubclass(kind, np.ndarray) and kinds.is_masked(kind) else None


@cache
def _family_named(name: str) -> Family:
    family: Family = importlib.import_module(f"pwgraph._fuse.wrappers.{name}").FAMILY
    return family


def saved_attributes(instance: Any) -> Callable[[], None]:
    """Return what binds an object's attributes as they are bound now, and gives those that are dicts their items."""
    state: Any = object.__getstate__(instance)
    attributes, slots = (dict(x or {}) for x in (state if isinstance(state, tuple) else (state, None)))
    dicts = [(x, dict(x)) for x in (*attributes.values(), *slots.values()) if type(x) is dict]

    def restore() -> None:
        for own, items in dicts:
            own.clear()
            own.update(items)
        for name, value in slots.items():
            object.__setattr__(instance, name, value)
        if attributes:
            vars(instance).clear()
            vars(instance).update(attributes)

    return restore

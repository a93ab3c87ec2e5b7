"""What a library of wrappers must provide, and the table of those libraries."""

from __future__ import annotations

import collections
import enum
import importlib
import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pwgraph._spellings import kinds


class Spelling(enum.Enum):
    OPERATOR = enum.auto()
    IN_PLACE = enum.auto()
    UFUNC = enum.auto()
    METHOD = enum.auto()
    PWGRAPH = enum.auto()
    """It is one of pwgraph's own functions, which no library can run."""


@dataclass(frozen=True)
class Operation:
    """An element-wise operation. It can be applied to a library's objects, and to stand-ins for plain arrays."""

    spelling: Spelling
    name: str
    function: Callable[..., Any] | None
    """A method has none, unless one of NumPy's functions calls it."""
    keywords: tuple[str, ...] = ()
    """The names of the last operands."""

    def __call__(self, *operands: Any) -> Any:
        args, kwargs = self._split(operands)
        if self.function is None:
            return getattr(args[0], self.name)(*args[1:], **kwargs)
        return self.function(*args, **kwargs)

    @property
    def is_exact(self) -> bool:
        """Whether it is sure to give the same bits when the library runs it."""
        is_operator = self.spelling is not Spelling.UFUNC or self.function in UFUNC_OF_OPERATOR.values()
        return is_operator and self.name not in ("pow", "rpow", "power")

    def through(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        """Call another function in its place. Return None if that does not take these arguments."""
        args, kwargs = self._split(operands)
        try:
            _signature(function).bind(*args, **kwargs)
        except TypeError:
            return None
        return function(*args, **kwargs)

    def _split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        count = len(operands) - len(self.keywords)
        return operands[:count], dict(zip(self.keywords, operands[count:], strict=True))


_signature = cache(inspect.signature)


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


class Held:
    """The base of a wrapper's stand-in. Its attributes are private, as all the others answer for the wrapper."""

    __slots__ = (
        "__weakref__",
        "_family",
        "_is_saved",
        "_label",
        "_pending",
        "_position",
        "_read",
        "_real",
        "_recording",
    )
    _recording: Any
    _real: Any
    """The library's object, or None while the result is pending."""
    _pending: Pending | None
    _family: Any
    _label: str
    _position: int | None
    """Its place among the call's leaves, if it is an argument."""
    _read: tuple[int, Sequence[Any]] | None
    """The count of writes when the object was last read, and the stand-ins for its arrays."""
    _is_saved: bool

    def __init__(self, recording: Any, real: Any, pending: Pending | None, family: Family | None, label: str) -> None:
        self._recording, self._real, self._pending, self._family, self._label = recording, real, pending, family, label
        self._position, self._read, self._is_saved = None, None, False


def is_held(value: Any) -> bool:
    return issubclass(type(value), Held)


def is_wrapper(value: Any) -> bool:
    """Return whether something is a wrapper or the stand-in for one."""
    return issubclass(type(value), Held) or family_of(value) is not None


def is_sequence(value: Any) -> bool:
    return issubclass(type(value), list | tuple | collections.deque)


def has_wrapper(operands: Any) -> bool:
    """Return whether a wrapper is among some operands, or in a list or tuple among them."""
    return any(has_wrapper(x) if is_sequence(x) else is_wrapper(x) for x in operands)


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


UFUNC_OF_OPERATOR: dict[str, Any] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lshift": np.left_shift, "rshift": np.right_shift, "divmod": np.divmod},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
    **{"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert},
}
"""By the name of Python's special method, without its underscores."""
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def operator_named(name: str) -> Callable[..., Any]:
    return divmod if name == "divmod" else getattr(operator, f"__{name}__")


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

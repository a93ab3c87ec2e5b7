"""The state of a wrapper's stand-in, and the tests that find wrappers among operands."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from pwgraph._fuse.wrappers.families import Family, Pending, family_of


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

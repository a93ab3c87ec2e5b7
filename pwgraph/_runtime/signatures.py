"""A call's signature, which is all about its arguments but their values and addresses, and a cache by that."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

from pwgraph._core.caches import EVICTING
from pwgraph._runtime.registry import CALL_KEYS

V = TypeVar("V")

Signature: TypeAlias = tuple[Any, ...]
"""A key for each input and out. That of an array in memory starts with its dtype, shape and strides."""

MAX_SIGNATURES = 1024


def signature_of(inputs: Sequence[Any], outs: Sequence[Any] | None) -> Signature | None:
    """Return a call's signature, or None if a tensor has no strides or no memory."""
    try:
        return tuple([CALL_KEYS[type(value)](value) for value in (inputs if outs is None else (*inputs, *outs))])
    except RuntimeError:
        return None


class SignatureCache(dict[Signature | None, V]):
    """A bounded dictionary by signature. When it is full, a new entry replaces an arbitrary one.

    If it replaced the oldest, a program that cycles through one signature too many would never find any.
    """

    def __init__(self) -> None:
        self._keys: list[Signature] = []
        self._random = 1

    def put(self, signature: Signature | None, value: V) -> None:
        if signature is None:
            return
        with EVICTING:
            count, self[signature] = len(self), value
            if len(self) == count:
                return
            if count < MAX_SIGNATURES:
                self._keys.append(signature)
                return
            self._random = self._random * 48271 % (2**31 - 1)  # Lehmer's generator leaves the user's seed alone.
            place = self._random % count
            dropped, self._keys[place] = self.pop(self._keys[place]), signature
        del dropped  # A finaliser may run any code, so it must run outside the lock.

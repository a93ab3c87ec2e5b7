"""Dictionaries for hot paths, where a call through `functools.lru_cache` would cost too much."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from pwgraph._core.locks import fork_safe_lock

K = TypeVar("K")
V = TypeVar("V")

EVICTING = fork_safe_lock()
"""Every bounded cache holds it while it adds or drops an entry."""


class BoundedDict(dict[K, V]):
    """A dictionary that drops its oldest entry when `put` would make it too large."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def put(self, key: K, value: V) -> None:
        with EVICTING:
            self[key] = value
            dropped = self.pop(next(iter(self))) if len(self) > self._limit else None
        del dropped  # A finaliser may use another of these dictionaries, so it must run outside the lock.


class KeyFunctions(dict[type, Callable[[Any], Hashable]]):
    """Maps a class to the function that gives its instances' cache keys. `choose` picks it for the first instance."""

    def __init__(self, choose: Callable[[Any], Callable[[Any], Hashable]]) -> None:
        self._choose = choose

    def __missing__(self, kind: type) -> Callable[[Any], Hashable]:
        return self._first_key

    def _first_key(self, value: Any) -> Hashable:
        key = self[type(value)] = self._choose(value)
        return key(value)

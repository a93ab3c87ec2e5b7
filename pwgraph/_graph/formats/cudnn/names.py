"""Distinct names for tensors that share one, or have none."""

from collections import Counter
from collections.abc import Iterable


class UniqueNames:
    def __init__(self, wanted: Iterable[str]) -> None:
        """No name that is made up will be one of `wanted`."""
        self._wanted = set(wanted)
        self._claimed: set[str] = set()
        self._next: Counter[str] = Counter()

    def claim(self, name: str, also_taken: str = "") -> str:
        """The name itself the first time that it is wanted; else `name_0`, `name_1` and so on."""
        free = name in self._wanted and name not in self._claimed and name != also_taken
        return self._take(name) if free else self._numbered(name)

    def invent(self, name: str) -> str:
        """The name itself if nothing else wants it."""
        return self._numbered(name) if name in self._wanted or name in self._claimed else self._take(name)

    def _numbered(self, stem: str) -> str:
        while (name := f"{stem}_{self._next[stem]}") in self._wanted or name in self._claimed:
            self._next[stem] += 1
        return self._take(name)

    def _take(self, name: str) -> str:
        self._claimed.add(name)
        return name

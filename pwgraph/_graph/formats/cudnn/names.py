"""Distinct names for tensors that share one, or have none."""

from collections import Counter
from collections.abc import Iterable


class UniqueNames:
    def __init__(self, wanted: Iterable[str]) -> None:
        """Reserve the names in `wanted`, so that none that is made up is one of them."""
        self._taken = set(wanted)
        self._unclaimed = set(self._taken)
        self._next: Counter[str] = Counter()

    def claim(self, name: str, also_taken: str = "") -> str:
        """Return the name itself the first time that it is wanted, and then `name_0`, `name_1` and so on."""
        if name in self._unclaimed and name != also_taken:
            self._unclaimed.remove(name)
            return name
        self._taken.add(name)
        return self.invent(name)

    def invent(self, stem: str) -> str:
        """Return the stem itself if nothing else wants it, and otherwise the stem with a number."""
        name = stem
        while name in self._taken:
            name = f"{stem}_{self._next[stem]}"
            self._next[stem] += 1
        self._taken.add(name)
        return name

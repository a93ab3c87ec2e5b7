"""Finds the leaves that the body has written and that share memory with another leaf."""

from __future__ import annotations

from typing import Any

from pwgraph._core.errors import GraphError
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.neighbours import FEW_WRITES, Neighbours
from pwgraph._fuse.recording import Recording, any_requires_grad
from pwgraph._fuse.values import Value
from pwgraph._runtime.registry import required_adapter


class Overlaps(Recording):
    def is_same_array(self, first: Any, second: Any) -> bool:
        one, other = self.positions.get(id(first)), self.positions.get(id(second))
        return first is second or (one is not None and other is not None and self._overlap(one, other) == "same")

    def _unless_written(self, position: int, value: Value) -> Value:
        alias = self._written_alias(position)
        if alias is None:
            return value
        is_severed = self._is_severed(position, self.positions[id(alias)])
        return self.memo[Memo.straight_through, alias._value, value] if is_severed else alias._value

    def _written_alias(self, position: int) -> Any:
        """Return the stand-in through which a leaf's very elements have been written, or None."""
        for other in self._written_near(position):
            if overlap := self._overlap(position, other):
                if overlap == "same" and (
                    self._is_severed(position, other) or self.leaves.ask(_are_alike_to_autograd, position, other)
                ):
                    return self.written[other]
                raise self._overlap_error(position, other)
        return None

    def _written_near(self, position: int) -> list[int]:
        """Return the other written leaves that may overlap one, in the order of their first writes."""
        written, near = self.written, None
        if len(written) > FEW_WRITES and self.keeps_views:
            if "neighbours" not in self.notes:
                arguments = [n for n in self.labels if n not in self.leaves.views and self.is_callers(n)]
                self.notes["neighbours"] = Neighbours(
                    self.leaves, [n for n in arguments if ("copy of", n) not in self.notes]
                )
            near = self.notes["neighbours"].of(position)
        found = [other for other in (written if near is None else near) if other != position and other in written]
        return found if near is None or len(found) < 2 else [*filter(set(found).__contains__, written)]

    def _overlap(self, position: int, other: int) -> str | None:
        """Return the answer of `Leaves.overlap`, which is asked once for each pair."""
        key = "overlap", min(position, other), max(position, other)
        if key not in self.notes:
            self.notes[key] = self.leaves.overlap(position, other)
        found: str | None = self.notes[key]
        return found

    def _overlap_error(self, position: int, other: int) -> GraphError:
        return GraphError(
            f"{self.labels[position]!r} is used after a write to {self.labels[other]!r}, which overlaps it. Pass one "
            "plain array and take both views of it in the body, or split the function in two."
        )

    def _is_severed(self, position: int, other: int) -> bool:
        """Return whether one of two leaves is detached, so that a write to either leaves the other's history alone."""
        return self.leaves.is_detached(position) or self.leaves.is_detached(other)


def _are_alike_to_autograd(first: Any, second: Any) -> bool:
    if first is second or not any_requires_grad(first, second):
        return True
    modes = required_adapter(first, "it").modes
    return not (modes.is_grad_enabled() or modes.has_tangents())

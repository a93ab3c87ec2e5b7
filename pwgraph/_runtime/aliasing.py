"""Decides, call by call, whether the arrays that a caller gave as outputs can be written directly."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from pwgraph._core.caches import BoundedDict
from pwgraph._core.errors import GraphError
from pwgraph._core.overlap import may_share, overlap_groups, same_elements
from pwgraph._core.views import View

_REMEMBERED = 256
_FEW = 32
"""Up to so many arrays, a look at every pair costs less than grouping them."""

InPlace: TypeAlias = Callable[[int, int], bool]
"""Whether an output may be exactly an input. It takes their positions in the list of inputs and outputs."""


class AliasCheck:
    """Checks the addresses of a call's arrays for overlap, and remembers its verdicts."""

    def __init__(self, inputs: Sequence[View], outs: dict[int, tuple[str, View]], in_place: InPlace) -> None:
        """`outs` has each given output's label and view, by its position in the list of inputs and outputs."""
        self._views = dict(enumerate(inputs)) | {position: view for position, (_, view) in outs.items()}
        self._labels = {position: label for position, (label, _) in outs.items()}
        self._in_place = in_place
        self._reach = {position: view.reach for position, view in self._views.items() if view.size}
        self._verdicts: BoundedDict[tuple[int, int, int], bool] = BoundedDict(_REMEMBERED + len(self._reach))
        self._last_safe: list[int] | None = None

    def safe(self, addresses: list[int]) -> bool:
        """Return whether the outputs can be written directly. Raise if two of them overlap."""
        if addresses == self._last_safe:
            return True
        if len(self._reach) <= _FEW:
            safe = self._safe_among(self._reach, addresses)
        else:
            groups = overlap_groups(
                [(position, addresses[position], self._views[position]) for position in self._reach]
            )
            verdicts = [self._safe_among(group, addresses) for group in groups]  # each of them may raise
            safe = all(verdicts)
        if safe:
            self._last_safe = addresses
        return safe

    def _safe_among(self, positions: Iterable[int], addresses: list[int]) -> bool:
        """Check each output beside each array whose range of addresses meets its own."""
        safe, reach = True, self._reach
        open_all: list[tuple[int, int]] = []
        open_outs: list[tuple[int, int]] = []
        for start, position in sorted([(addresses[position] + reach[position][0], position) for position in positions]):
            is_out = position in self._labels
            met = open_all if is_out else open_outs
            met[:] = [entry for entry in met if entry[0] > start]
            for _, earlier in met:
                other, out = sorted((earlier, position))
                verdict = self._verdicts.get((out, other, addresses[out] - addresses[other]))
                safe &= self._check_pair(out, other, addresses) if verdict is None else verdict
            open_all.append((addresses[position] + reach[position][1], position))
            if is_out:
                open_outs.append(open_all[-1])
        return safe

    def _check_pair(self, out: int, other: int, addresses: Sequence[int]) -> bool:
        distance = addresses[out] - addresses[other]
        if other not in self._labels and distance == 0 and same_elements(self._views[other], self._views[out]):
            verdict = self._in_place(out, other)
        else:
            verdict = not may_share(addresses[out], self._views[out], addresses[other], self._views[other])
            if not verdict and other in self._labels:
                raise GraphError(f"{self._labels[out]} overlaps {self._labels[other]}. Give each its own memory.")
        self._verdicts.put((out, other, distance), verdict)
        return verdict

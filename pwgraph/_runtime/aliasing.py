"""Decides, call by call, whether the arrays that a caller gave as outputs can be written directly."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from pwgraph._arrays import View
from pwgraph._arrays.overlap import may_share, neighbourhoods, same_elements
from pwgraph._errors import GraphError

_REMEMBERED = 256
_FEW = 32
"""Up to so many arrays, a look at every pair costs less than grouping them."""

InPlace: TypeAlias = Callable[[int, int], bool]
"""Whether an output may be exactly an input. It takes their places in the list of inputs and outputs."""


class AliasCheck:
    def __init__(self, inputs: Sequence[View], outs: dict[int, tuple[str, View]], in_place: InPlace) -> None:
        """`outs` has each given output's label and view, by its place in the list of inputs and outputs."""
        self._views = dict(enumerate(inputs)) | {place: view for place, (_, view) in outs.items()}
        self._labels = {place: label for place, (label, _) in outs.items()}
        self._in_place = in_place
        self._reach = {place: view.reach for place, view in self._views.items() if view.size}
        self._verdicts: dict[tuple[int, int, int], bool] = {}
        self._last_safe: list[int] | None = None

    def safe(self, addresses: list[int]) -> bool:
        """False where the results must be worked out elsewhere first. Raises where two outputs overlap."""
        if addresses == self._last_safe:
            return True
        if len(self._reach) <= _FEW:
            safe = self._safe_among(self._reach, addresses)
        else:
            groups = neighbourhoods([(place, addresses[place], self._views[place]) for place in self._reach])
            verdicts = [self._safe_among(group, addresses) for group in groups]  # each of them may raise
            safe = all(verdicts)
        if safe:
            self._last_safe = addresses
        return safe

    def _safe_among(self, places: Iterable[int], addresses: list[int]) -> bool:
        """Judges each output beside each array whose range of addresses meets its own."""
        safe, reach = True, self._reach
        open_all: list[tuple[int, int]] = []
        open_outs: list[tuple[int, int]] = []
        for start, place in sorted([(addresses[place] + reach[place][0], place) for place in places]):
            is_out = place in self._labels
            met = open_all if is_out else open_outs
            met[:] = [entry for entry in met if entry[0] > start]
            for _, earlier in met:
                other, out = sorted((earlier, place))
                verdict = self._verdicts.get((out, other, addresses[out] - addresses[other]))
                safe &= self._judge(out, other, addresses) if verdict is None else verdict
            open_all.append((addresses[place] + reach[place][1], place))
            if is_out:
                open_outs.append(open_all[-1])
        return safe

    def _judge(self, out: int, other: int, addresses: Sequence[int]) -> bool:
        distance = addresses[out] - addresses[other]
        if other not in self._labels and distance == 0 and same_elements(self._views[other], self._views[out]):
            verdict = self._in_place(out, other)
        else:
            verdict = not may_share(addresses[out], self._views[out], addresses[other], self._views[other])
            if not verdict and other in self._labels:
                raise GraphError(f"{self._labels[out]} overlaps {self._labels[other]}. Give each its own memory.")
        if len(self._verdicts) >= _REMEMBERED + len(self._reach):
            self._verdicts.clear()
        self._verdicts[out, other, distance] = verdict
        return verdict

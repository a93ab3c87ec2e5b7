"""Decides, call by call, whether the arrays that a caller gave as outputs can be written directly."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from pwgraph._arrays import View
from pwgraph._arrays.overlap import may_share, same_elements
from pwgraph._errors import GraphError

_REMEMBERED = 256


InPlace: TypeAlias = Callable[[int, int], bool]
"""Whether an output may be exactly an input. It takes their places in the list of inputs and outputs."""


class AliasCheck:
    def __init__(self, inputs: Sequence[View], outs: dict[int, tuple[str, View]], in_place: InPlace) -> None:
        """`outs` has each given output's label and view, by its place in the list of inputs and outputs."""
        self._views = dict(enumerate(inputs)) | {place: view for place, (_, view) in outs.items()}
        self._labels = {place: label for place, (label, _) in outs.items()}
        self._in_place = in_place
        self._reach = [(place, *view.reach) for place, view in self._views.items() if view.size]
        self._verdicts: dict[tuple[int, int, int], bool] = {}
        self._last_safe: list[int] | None = None

    def safe(self, addresses: list[int]) -> bool:
        """False where the results must be worked out elsewhere first. Raises where two outputs overlap."""
        if addresses == self._last_safe:
            return True
        safe = True
        open_ranges: list[tuple[int, int]] = []
        for start, end, place in sorted([(addresses[p] + low, addresses[p] + high, p) for p, low, high in self._reach]):
            open_ranges = [entry for entry in open_ranges if entry[0] > start]
            for _, earlier in open_ranges:
                other, out = sorted((earlier, place))
                if out in self._labels:
                    verdict = self._verdicts.get((out, other, addresses[out] - addresses[other]))
                    safe &= self._judge(out, other, addresses) if verdict is None else verdict
            open_ranges.append((end, place))
        if safe:
            self._last_safe = addresses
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

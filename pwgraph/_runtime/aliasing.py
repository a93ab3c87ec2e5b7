"""Decides, call by call, whether the arrays that a caller gave as outputs can be written directly."""

from collections.abc import Sequence

from pwgraph._arrays import View
from pwgraph._arrays.overlap import may_share, same_elements
from pwgraph._errors import GraphError

_REMEMBERED = 256


class AliasCheck:
    def __init__(self, inputs: Sequence[View], outs: dict[int, tuple[str, View]], in_place: bool) -> None:
        """`outs` has each given output's label and view, by its place in the list of inputs and outputs."""
        self._views = dict(enumerate(inputs)) | {place: view for place, (_, view) in outs.items()}
        self._labels = {place: label for place, (label, _) in outs.items()}
        self._in_place = in_place
        self._verdicts: dict[tuple[int, int, int], bool] = {}
        reach = {place: view.reach for place, view in self._views.items() if view.size}
        # The two views' ranges of bytes meet where the distance between their addresses lies between the bounds.
        self._pairs = [
            (out, other, reach[other][0] - reach[out][1], reach[other][1] - reach[out][0])
            for out in outs
            for other in reach
            if other < out and out in reach
        ]

    def safe(self, addresses: Sequence[int]) -> bool:
        """False where the results must be worked out elsewhere first. Raises where two outputs overlap."""
        safe = True
        for out, other, low, high in self._pairs:
            distance = addresses[out] - addresses[other]
            if low < distance < high:
                verdict = self._verdicts.get((out, other, distance))
                safe &= self._judge(out, other, addresses) if verdict is None else verdict
        return safe

    def _judge(self, out: int, other: int, addresses: Sequence[int]) -> bool:
        distance = addresses[out] - addresses[other]
        if other not in self._labels and distance == 0 and same_elements(self._views[other], self._views[out]):
            verdict = self._in_place
        else:
            verdict = not may_share(addresses[out], self._views[out], addresses[other], self._views[other])
            if not verdict and other in self._labels:
                raise GraphError(f"{self._labels[out]} overlaps {self._labels[other]}. Give each its own memory.")
        if len(self._verdicts) >= _REMEMBERED + len(self._pairs):
            self._verdicts.clear()
        self._verdicts[out, other, distance] = verdict
        return verdict

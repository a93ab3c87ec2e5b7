"""Places the boxes of a diagram in rows, so that arrows run downward and pass between boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

_GAP = 16.0
_SWEEPS = 4


@dataclass(eq=False)
class Slot:
    """A box's place, or with no width the place where an arrow crosses a row."""

    row: int
    width: float = 0.0
    x: float = 0.0
    """Its centre."""
    above: list[tuple["Slot", float]] = field(default_factory=list)
    """Where each of its arrows comes from, and how far from the centre that ends."""
    below: list[tuple["Slot", float]] = field(default_factory=list)


def arrange(widths: Sequence[float], arrows: Sequence[Sequence[tuple[int, float]]]) -> tuple[list[Slot], list[Slot]]:
    """The slots of the boxes and of the crossings, from x = 0 on.

    For each box, `arrows` has the earlier boxes that it reads, and how far from its centre each one's arrow ends.
    """
    boxes = [Slot(row, width) for row, width in zip(_rows(arrows), widths, strict=True)]
    crossings: dict[tuple[int, int], Slot] = {}
    for box, incoming in zip(boxes, arrows, strict=True):
        for source, offset in incoming:
            last = boxes[source]
            for crossed in range(last.row + 1, box.row):
                if (source, crossed) not in crossings:
                    crossings[source, crossed] = _link(last, Slot(crossed), 0.0)
                last = crossings[source, crossed]
            _link(last, box, offset)

    slots = [*boxes, *crossings.values()]
    rows = [[slot for slot in slots if slot.row == row] for row in sorted({slot.row for slot in slots})]
    for _ in range(_SWEEPS):
        for row in rows:
            _settle({slot: fmean([s.x - offset for s, offset in slot.above] or [slot.x]) for slot in row})
        for row in reversed(rows):
            _settle({slot: fmean([s.x + offset for s, offset in slot.below] or [slot.x]) for slot in row})
    left = min((slot.x - slot.width / 2 for slot in slots), default=0.0)
    for slot in slots:
        slot.x -= left
    return boxes, list(crossings.values())


def _rows(arrows: Sequence[Sequence[tuple[int, float]]]) -> list[int]:
    """Each box lies just above its first reader; one that nothing reads, just below its last source."""
    rows: list[int] = []
    for incoming in arrows:
        rows.append(max((rows[source] + 1 for source, _ in incoming), default=0))
    latest: dict[int, int] = {}
    for box in reversed(range(len(rows))):
        rows[box] = latest.get(box, rows[box])
        for source, _ in arrows[box]:
            latest[source] = min(latest.get(source, rows[box]), rows[box] - 1)
    return rows


def _link(upper: Slot, lower: Slot, offset: float) -> Slot:
    upper.below.append((lower, offset))
    lower.above.append((upper, offset))
    return lower


def _settle(wanted: dict[Slot, float]) -> None:
    """Puts a row's slots as near to where they want to be as they can get without touching."""
    packed: dict[Slot, float] = {}
    edge = 0.0
    for slot in sorted(wanted, key=wanted.__getitem__):
        packed[slot] = edge + slot.width / 2
        edge += slot.width + _GAP

    def shift(run: list[Slot]) -> float:
        return fmean(wanted[slot] - packed[slot] for slot in run)

    runs: list[list[Slot]] = []
    for slot in packed:
        runs.append([slot])
        while len(runs) > 1 and shift(runs[-2]) > shift(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    for run in runs:
        moved = shift(run)
        for slot in run:
            slot.x = packed[slot] + moved

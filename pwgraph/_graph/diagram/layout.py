"""Places the boxes of a diagram in rows, so that arrows run downward and pass between boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

_GAP = 16.0
_SWEEPS = 4


@dataclass(eq=False)
class Cell:
    """The space that a box takes in a row, or with no width the point where an arrow crosses the row."""

    row: int
    width: float = 0.0
    x: float = 0.0
    """Its centre."""
    above: list[tuple["Cell", float]] = field(default_factory=list)
    """Where each of its arrows comes from, and how far from the centre that ends."""
    below: list[tuple["Cell", float]] = field(default_factory=list)


def arrange(widths: Sequence[float], arrows: Sequence[Sequence[tuple[int, float]]]) -> tuple[list[Cell], list[Cell]]:
    """Return the cells of the boxes and of the crossings, from x = 0 on.

    For each box, `arrows` has the earlier boxes that it reads, and how far from its centre each one's arrow ends.
    """
    boxes = [Cell(row, width) for row, width in zip(_rows(arrows), widths, strict=True)]
    crossings: dict[tuple[int, int], Cell] = {}
    for box, incoming in zip(boxes, arrows, strict=True):
        for source, offset in incoming:
            last = boxes[source]
            for crossed in range(last.row + 1, box.row):
                if (source, crossed) not in crossings:
                    crossings[source, crossed] = _link(last, Cell(crossed), 0.0)
                last = crossings[source, crossed]
            _link(last, box, offset)

    cells = [*boxes, *crossings.values()]
    rows = [[cell for cell in cells if cell.row == row] for row in sorted({cell.row for cell in cells})]
    for _ in range(_SWEEPS):
        for row in rows:
            _settle({cell: fmean([s.x - offset for s, offset in cell.above] or [cell.x]) for cell in row})
        for row in reversed(rows):
            _settle({cell: fmean([s.x + offset for s, offset in cell.below] or [cell.x]) for cell in row})
    left = min((cell.x - cell.width / 2 for cell in cells), default=0.0)
    for cell in cells:
        cell.x -= left
    return boxes, list(crossings.values())


def _rows(arrows: Sequence[Sequence[tuple[int, float]]]) -> list[int]:
    """Return each box's row: just above its first reader, or just below its last source if nothing reads it."""
    rows: list[int] = []
    for incoming in arrows:
        rows.append(max((rows[source] + 1 for source, _ in incoming), default=0))
    latest: dict[int, int] = {}
    for box in reversed(range(len(rows))):
        rows[box] = latest.get(box, rows[box])
        for source, _ in arrows[box]:
            latest[source] = min(latest.get(source, rows[box]), rows[box] - 1)
    return rows


def _link(upper: Cell, lower: Cell, offset: float) -> Cell:
    upper.below.append((lower, offset))
    lower.above.append((upper, offset))
    return lower


def _settle(wanted: dict[Cell, float]) -> None:
    """Move a row's cells as near to where they want to be as they can get without touching."""
    packed: dict[Cell, float] = {}
    edge = 0.0
    for cell in sorted(wanted, key=wanted.__getitem__):
        packed[cell] = edge + cell.width / 2
        edge += cell.width + _GAP

    def shift(run: list[Cell]) -> float:
        return fmean(wanted[cell] - packed[cell] for cell in run)

    runs: list[list[Cell]] = []
    for cell in packed:
        runs.append([cell])
        while len(runs) > 1 and shift(runs[-2]) > shift(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    for run in runs:
        moved = shift(run)
        for cell in run:
            cell.x = packed[cell] + moved

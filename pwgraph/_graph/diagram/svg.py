"""Draws a diagram as SVG with no script, style sheet, id or link, so that a page can hold any number of them."""

from collections.abc import Iterator
from html import escape

from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.diagram.boxes import PORT, Box, columns, describe
from pwgraph._graph.diagram.layout import Cell, arrange

_TITLE_SIZE, _DETAIL_SIZE = 13, 11
_ADVANCE = 0.602
"""The width of a monospaced character, as a share of the font's size."""
_MARGIN, _PADDING, _LINE, _ROW_GAP, _ARROWHEAD = 12, 10, 15, 28, 6
_INK, _FAINT_INK = "#1f2328", "#57606a"
_LOOKS = {
    "input": 'fill="#ddf4ff" stroke="#0969da" rx="12"',
    "node": 'fill="#f6f8fa" stroke="#8c959f" rx="4"',
    "output": 'fill="#dafbe1" stroke="#1a7f37" stroke-width="2" rx="4"',
    "rest": 'fill="#ffffff" stroke="#8c959f" stroke-dasharray="4 3" rx="4"',
}


def as_svg(frozen: BoundProgram) -> str:
    boxes, caption = describe(frozen)
    cells, crossings = arrange([_width(box) for box in boxes], [_arrows(box) for box in boxes])
    tall = _PADDING + _LINE * (2 if any(box.detail for box in boxes) else 1)
    first = 2 * _MARGIN + _LINE * len(caption)
    drawn = max((cell.x + cell.width / 2 for cell in cells + crossings), default=0.0)
    inner = max(drawn, *(_extent(line, _DETAIL_SIZE) for line in caption))
    for cell in cells + crossings:
        cell.x += _MARGIN + (inner - drawn) / 2

    def top(cell: Cell) -> int:
        return first + cell.row * (tall + _ROW_GAP)

    width = inner + 2 * _MARGIN
    height = max((top(cell) + tall + _MARGIN for cell in cells), default=first)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width:.0f}" height="{height}" '
        f'viewBox="0 0 {width:.0f} {height}" font-family="Menlo, DejaVu Sans Mono, monospace" text-anchor="middle">',
        f"<title>{escape(caption[0])}</title>",
        '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
        *(_text(line, width / 2, _LINE * (n + 1.5), _DETAIL_SIZE, _FAINT_INK) for n, line in enumerate(caption)),
    ]
    for cell in cells + crossings:
        parts += _incoming(cell, top(cell), tall)
    for box, cell in zip(boxes, cells, strict=True):
        parts += _box(box, cell, top(cell), tall)
    return "\n".join([*parts, "</svg>"])


def _extent(text: str, size: int) -> float:
    return columns(text) * size * _ADVANCE


def _width(box: Box) -> float:
    return max(_extent(box.title, _TITLE_SIZE), _extent(box.detail, _DETAIL_SIZE), 2 * _PADDING) + 2 * _PADDING


def _arrows(box: Box) -> list[tuple[int, float]]:
    ports = [index for index, character in enumerate(box.title) if character == PORT]
    if len(ports) != len(box.sources):
        return [(source, 0.0) for source in box.sources]
    middle = (len(box.title) - 1) / 2
    return [(source, (port - middle) * _TITLE_SIZE * _ADVANCE) for source, port in zip(box.sources, ports, strict=True)]


def _incoming(cell: Cell, top: int, tall: int) -> Iterator[str]:
    for source, offset in cell.above:
        x, start, end = cell.x + offset, top - _ROW_GAP, top - _ARROWHEAD
        bend = (start + end) / 2
        curve = f"M{source.x:.1f} {start}C{source.x:.1f} {bend} {x:.1f} {bend} {x:.1f} {end}"
        yield f'<path d="{curve}{"" if cell.width else f"V{top + tall}"}" fill="none" stroke="{_FAINT_INK}"/>'
        if cell.width:
            yield f'<path d="M{x:.1f} {top}l-3.5 -{_ARROWHEAD}h7z" fill="{_FAINT_INK}"/>'


def _box(box: Box, cell: Cell, top: int, tall: int) -> Iterator[str]:
    left = cell.x - cell.width / 2
    yield f'<rect x="{left:.1f}" y="{top}" width="{cell.width:.1f}" height="{tall}" {_LOOKS[box.kind]}/>'
    baseline = top + tall / 2 + _TITLE_SIZE / 3
    yield _text(box.title, cell.x, baseline - (_LINE / 2 if box.detail else 0), _TITLE_SIZE, _INK)
    if box.detail:
        yield _text(box.detail, cell.x, baseline + _LINE / 2, _DETAIL_SIZE, _FAINT_INK)


def _text(text: str, x: float, y: float, size: int, colour: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{colour}">{escape(text)}</text>'

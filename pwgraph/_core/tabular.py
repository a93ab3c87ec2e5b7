"""Tables for a terminal or for a Markdown page."""

from collections.abc import Sequence


def table(header: Sequence[str], body: Sequence[Sequence[str]], markdown: bool) -> str:
    """Cells are never wrapped or cut, whatever the terminal's width."""
    if markdown:
        lines = [header, ["---"] * len(header), *body]
        return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
    return aligned([header, ["-" * max(map(len, column)) for column in zip(header, *body, strict=True)], *body])


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as lines of text, with each column padded to its widest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def percent(share: float) -> str:
    """Two significant digits, so that a rare miss does not read as none and one hit in many does not read as all."""
    if share in (0, 1):
        return f"{share:.0%}"
    return ">99%" if share > 0.99 else f"{100 * share:.2g}%"

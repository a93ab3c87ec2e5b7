"""Tables for a terminal, a Markdown page or a notebook."""

from collections.abc import Sequence


def table(header: Sequence[str], body: Sequence[Sequence[str]], markdown: bool) -> str:
    """Return a table as text. Cells are never wrapped or cut, whatever the terminal's width."""
    if markdown:
        lines = [header, ["---"] * len(header), *body]
        return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
    return aligned([header, ["-" * max(map(len, column)) for column in zip(header, *body, strict=True)], *body])


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as lines of text, with each column padded to its widest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_html(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as an HTML table, with the first as its heading."""
    from html import escape

    def row(cells: Sequence[str], tag: str = "td") -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    return f"<table><thead>{row(rows[0], 'th')}</thead><tbody>{''.join(map(row, rows[1:]))}</tbody></table>"


def percent(share: float) -> str:
    """Format a share with two significant digits, so that nearly none does not read as none, nor nearly all as all."""
    if share in (0, 1):
        return f"{share:.0%}"
    return ">99%" if share > 0.99 else f"{100 * share:.2g}%"

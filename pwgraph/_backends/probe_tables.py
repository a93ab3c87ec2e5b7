"""The probe's findings as tables, in text and in HTML."""

import enum
from typing import TypeAlias

from pwgraph._core.dtypes import SHORT_NAME, DataType
from pwgraph._core.tabular import aligned
from pwgraph._ops import PointwiseMode

Table: TypeAlias = list[list[str]]
"""The first row is the heading."""


class Status(enum.Enum):
    SUPPORTED = "supported"
    UNSUPPORTED = "unsupported"
    MISSES = "misses the contract"


Column: TypeAlias = dict[tuple[PointwiseMode, DataType], Status]


def backends(found: dict[str, tuple[str | None, dict[str, str]]]) -> Table:
    """From why each backend does not run, and its versions."""
    rows = [["backend", "runs", "details"]]
    for name, (reason, versions) in found.items():
        listed = ", ".join(f"{what} {version}" for what, version in versions.items())
        rows.append([name, "no" if reason else "yes", "; ".join(filter(None, [reason, listed]))])
    return rows


def modes(columns: dict[str, Column]) -> Table:
    rows = [[mode.name, *(_cell(column, mode) for column in columns.values())] for mode in PointwiseMode]
    return [["mode", *columns], *rows]


def _cell(column: Column, mode: PointwiseMode) -> str:
    found = {element: column[mode, element] for element in DataType if (mode, element) in column}
    if set(found.values()) == {Status.SUPPORTED}:
        return "all"
    marks = {Status.SUPPORTED: "", Status.MISSES: "*"}
    return " ".join(SHORT_NAME[t] + marks[status] for t, status in found.items() if status in marks) or "-"


def legend(columns: dict[str, Column]) -> list[str]:
    notes = ["A cell lists the operand types that run; 'all' is every type that the mode is defined on."]
    if any(Status.MISSES in column.values() for column in columns.values()):
        notes.append("* cuDNN runs it but misses the contract, so only cudnn-raw takes it.")
    return notes


def as_text(tables: list[Table], notes: list[str]) -> str:
    return "\n\n".join([*map(aligned, tables), "\n".join(notes)])


def as_html(tables: list[Table], notes: list[str]) -> str:
    from html import escape

    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    first, *others = [
        f"<table><thead>{row(heading, 'th')}</thead><tbody>{''.join(row(x, 'td') for x in rows)}</tbody></table>"
        for heading, *rows in tables
    ]
    rest = "".join([*others, *(f"<p>{escape(note)}</p>" for note in notes)])
    return f"{first}<details><summary>Modes and types</summary>{rest}</details>"

"""A report as a picture: one line per row, one mark per library."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pwgraph._tools.bench.records import OURS, Report

_OUR_COLOUR = "#9ecae1"
_COLOURS = ("#d55e00", "#009e73", "#7b3294", "#e69f00", "#0072b2", "#cc79a7", "#555555")
_MARKERS = "osD^vPX"


def draw(report: Report, path: Path) -> None:
    figure = Figure(figsize=(10, 2 + 0.27 * len(report.rows)), layout="constrained")
    axes = figure.subplots()
    others = [name for name in report.libraries() if name != OURS]
    ours = [row.results[OURS].speed or 0 if OURS in row.results else 0 for row in report.rows]
    handles = [axes.barh(range(len(ours)), ours, height=0.75, color=_OUR_COLOUR, label=OURS)]
    for number, name in enumerate(others):
        colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
        style = {"marker": marker, "color": colour, "linestyle": "", "markersize": 5.5}
        handles.append(Line2D([], [], label=name, **style))
        for line, row in enumerate(report.rows):
            result = row.results.get(name)
            if result and result.speed and result.accuracy:
                shift = 0.5 * (number + 0.5) / len(others) - 0.25
                axes.plot(result.speed, line + shift, markerfacecolor=colour if result.right else "white", **style)
    handles.append(
        Line2D([], [], marker="o", color="black", markerfacecolor="white", linestyle="", label="values differ")
    )
    axes.axvline(1, color="black", linewidth=0.8, linestyle="--")
    labels = []
    for row in report.rows:
        accuracy = row.results[OURS].accuracy if OURS in row.results else None
        labels.append(row.name + (" (pwgraph is wrong)" if accuracy and accuracy.wrong else ""))
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlim=(0, None), axisbelow=True)
    axes.set_xlabel("bytes moved per second, over a plain copy (more is better)")
    axes.set_title(f"{report.hardware.get('gpu') or report.hardware['cpu']}, {report.size:,} elements")
    axes.grid(axis="x", color="#dddddd")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 7), frameon=False)
    figure.savefig(path, dpi=120)

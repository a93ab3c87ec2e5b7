"""The options of `pwgraph bench`. What measures is imported only when the command runs."""

import enum
import re
from pathlib import Path
from typing import Annotated

import typer

from pwgraph._cli.options import Where, check_writable, chosen

SMALLEST, LARGEST = 2**10, 2**40
CHART_SUFFIXES = (".png", ".svg", ".pdf")


class Part(enum.StrEnum):
    THROUGHPUT = "throughput"
    LATENCY = "latency"


def _elements(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15})|2(?:\^|\*\*)(\d{1,2})", text)
    size = 0 if match is None else int(match[1]) if match[1] else 2 ** int(match[2])
    if not SMALLEST <= size <= LARGEST:
        raise typer.BadParameter(
            f"give a count from 2^10 to 2^40, as in 1000000 or 2^20, not {text!r}.", param_hint="--size"
        )
    return size


def bench(
    device: Annotated[Where, typer.Option(help="Where to run; auto takes a GPU if there is one.")] = Where.AUTO,
    backend: Annotated[str | None, typer.Option(help="pwgraph's backend. Default: cupy on a GPU, else cpu.")] = None,
    size: Annotated[
        str | None, typer.Option(metavar="N", help="Elements, as in 2^20. Default: 2^27 on a GPU, else 2^25.")
    ] = None,
    row: Annotated[
        list[str] | None, typer.Option(metavar="WORDS", help="Only rows whose name has all these words. Repeatable.")
    ] = None,
    peer: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Compare only with these: torch, torch.compile, cupy, cupy.fuse, jax, cudnn, numpy, numexpr, or none. "
            "Repeatable, or with commas. Default on a GPU: torch, torch.compile, cupy.fuse, jax, cudnn; "
            "on a CPU: numpy, numexpr, torch.",
        ),
    ] = None,
    only: Annotated[Part | None, typer.Option(help="Run one part. --row alone implies throughput.")] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write every figure here, as the run goes.")] = None,
    chart: Annotated[Path | None, typer.Option(help="Draw the rows to a .png, .svg or .pdf. Needs matplotlib.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the tables as Markdown.")] = False,
) -> None:
    """Measure speed and check bits, beside the libraries that are installed."""
    import pwgraph
    from pwgraph._cli.bench import devices, peers, rows, run, tables

    elements = None if size is None else _elements(size)
    names = chosen(peer, [*peers.PEERS, "none"], "--peer")
    wanted = [set(words.lower().split()) for words in row or [""]]
    known = [entry.name for entry in rows.rows(SMALLEST)]
    for words in wanted:
        if not any(words <= set(name.lower().split()) for name in known):
            raise typer.BadParameter(
                f"no row has the words {' '.join(sorted(words))!r}. The rows:\n  " + "\n  ".join(known),
                param_hint="--row",
            )
    check_writable(json_file, "--json")
    check_writable(chart, "--chart")
    if chart and chart.suffix.lower() not in CHART_SUFFIXES:
        raise typer.BadParameter(f"the name must end in {', '.join(CHART_SUFFIXES)}.", param_hint="--chart")
    if chart and not devices.installed("matplotlib"):
        raise typer.BadParameter("it needs matplotlib: pip install matplotlib.", param_hint="--chart")
    if only is Part.LATENCY and (chart or row):
        raise typer.BadParameter("latency has no rows, so leave out --row and --chart.", param_hint="--only")

    place = devices.device_for(device)
    backend = backend or ("cupy" if place.on_gpu else "cpu")
    if reason := pwgraph.probe().reason(backend):
        raise pwgraph.NotSupportedError(
            f"backend {backend!r} cannot run here: {reason}\nPass another --backend or --device."
        )
    elements = elements or (2**27 if place.on_gpu else 2**25)
    selected = [entry for entry in rows.rows(elements) if any(w <= set(entry.name.lower().split()) for w in wanted)]
    usual = peers.USUAL_ON_GPU if place.on_gpu else peers.USUAL_ON_CPU
    report = run.run(
        place,
        backend,
        elements,
        rows=[] if only is Part.LATENCY else selected,
        peers=[name for name in names or usual if name != "none"],
        with_latency=only is Part.LATENCY or not (only or row),
        json_file=json_file,
    )
    print(tables.text(report, markdown), flush=True)
    if chart:
        from pwgraph._cli.bench.chart import draw

        draw(report, chart)

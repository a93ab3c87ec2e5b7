"""The `pwgraph` command: its subcommands, and how errors reach the terminal."""

import io
import sys
import warnings
from typing import Annotated

import typer

from pwgraph import Error, __version__
from pwgraph._cli.audit import audit
from pwgraph._cli.bench import bench
from pwgraph._cli.explain import explain
from pwgraph._cli.probe import probe
from pwgraph._cli.run import run
from pwgraph._cli.terminal import USER_ERROR, described, tell
from pwgraph._cli.validate import validate

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run)
app.command()(explain)
app.command()(validate)
app.command()(probe)
app.command()(bench)
app.command()(audit)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pwgraph {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Exact, fused pointwise graphs for GPUs and CPUs."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            app(prog_name="pwgraph")
    except (Error, OSError, MemoryError) as error:
        tell(described(error))
        sys.exit(USER_ERROR)

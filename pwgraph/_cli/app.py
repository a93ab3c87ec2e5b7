"""The `pwgraph` command: its subcommands, and how errors reach the terminal."""

import sys
from typing import Annotated

import typer

from pwgraph import Error, __version__

USER_ERROR = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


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
    try:
        app(prog_name="pwgraph")
    except Error as error:
        print(f"pwgraph: {error}", file=sys.stderr)
        sys.exit(USER_ERROR)

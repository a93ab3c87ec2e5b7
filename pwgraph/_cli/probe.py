"""`pwgraph probe`."""

import json
from typing import Annotated

import typer

import pwgraph


def probe(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the reason for every finding.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Run nothing on cuDNN; in JSON, leave the modes out.")] = False,
) -> None:
    """Show which backends, modes and types run on this machine.

    Where cuDNN is installed, each of its ops is built and run. That takes minutes, and is then remembered.
    """
    report = pwgraph.probe()
    if as_json:
        print(json.dumps(report.to_dict(modes=not quick), indent=2))
    else:
        print(report if quick else report.complete())

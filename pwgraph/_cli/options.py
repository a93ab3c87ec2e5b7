"""Options that `bench` and `audit` share."""

import enum
import os
from collections.abc import Sequence
from pathlib import Path

import typer

from pwgraph._errors import suggestion


class Where(enum.StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    GPU = "gpu"


def chosen(given: Sequence[str] | None, known: Sequence[str], option: str) -> list[str]:
    """The names in an option that may be repeated, or hold several with commas."""
    names = [name.strip().lower() for entry in given or () for name in entry.split(",")]
    for name in names:
        if name not in known:
            message = f"unknown name {name!r}.{suggestion(name, known)} There are {', '.join(known)}."
            raise typer.BadParameter(message, param_hint=option)
    return list(dict.fromkeys(names))


def check_writable(path: Path | None, option: str) -> None:
    """Refuse now what would otherwise fail after a long run."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise typer.BadParameter(f"cannot write {path}. Name a file in a writable directory.", param_hint=option)

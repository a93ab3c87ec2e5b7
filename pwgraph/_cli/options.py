"""Options that `bench` and `audit` share."""

import enum
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import typer

from pwgraph._core.errors import suggestion


class Where(enum.StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    GPU = "gpu"


def chosen(given: Sequence[str] | None, known: Sequence[str], option: str) -> list[str]:
    """Return the names in an option that may be repeated, or hold several with commas."""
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
    try:
        usable = not path.exists() or (not path.is_dir() and os.access(path, os.W_OK))
        if usable and (path.is_file() or not path.exists()):  # A file is replaced by one made beside it.
            tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError:
        usable = False
    if not usable:
        raise typer.BadParameter(f"cannot write {path}. Name a file in a writable directory.", param_hint=option)

"""What a long run gives out as it goes."""

import json
import sys
from pathlib import Path
from typing import Any

from pwgraph._core import files


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def save(report: dict[str, Any], path: Path | None) -> None:
    """Replace the file whole, so that a run that stops keeps what it has. A pipe gets only the last report."""
    if path and (report["complete"] or path.is_file() or not path.exists()):
        with files.replacing(path) as file:
            file.write(json.dumps(report, indent=1).encode() + b"\n")

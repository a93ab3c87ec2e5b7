"""The peak memory of a call on the host."""

import re
from pathlib import Path
from typing import Any

from pwgraph._cli.bench.devices import Call


def _peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def with_peak_growth(call: Call) -> tuple[Any, int | None]:
    """A call's result, and by how many bytes resident memory rose during it; None where the system does not say."""
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Linux: the peak starts again from the present size.
        before = _peak()
    except (OSError, IndexError):
        return call(), None
    return call(), _peak() - before

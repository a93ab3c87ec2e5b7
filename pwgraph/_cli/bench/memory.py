"""The peak memory of a call on the host."""

import re
from pathlib import Path

from pwgraph._cli.bench.devices import Call


def _peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_growth(call: Call) -> int | None:
    """By how many bytes resident memory rises during a call; None where the system does not say."""
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Linux: the peak starts again from the present size.
        before = _peak()
    except (OSError, IndexError):
        return None
    results = call()
    grown = _peak() - before
    del results
    return grown

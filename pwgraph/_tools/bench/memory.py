"""The host's memory: how much is free, and the peak of a call."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


def _bytes_in(path: str, field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path(path).read_text())[0])


def free_bytes() -> int | None:
    """Return the free memory. Linux grants more than it has and then kills the process, so ask beforehand."""
    limits = []
    with suppress(OSError, IndexError):
        limits.append(_bytes_in("/proc/meminfo", "MemAvailable"))
    with suppress(OSError, ValueError):  # A container's limit, or "max".
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits, default=None)


def with_peak_growth(call: Callable[[], Any]) -> tuple[Any, int | None]:
    """Return a call's result, and by how many bytes resident memory rose during it if the system says."""
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Linux: the peak starts again from the present size.
        before = _bytes_in("/proc/self/status", "VmHWM")
    except (OSError, IndexError):
        return call(), None
    return call(), _bytes_in("/proc/self/status", "VmHWM") - before

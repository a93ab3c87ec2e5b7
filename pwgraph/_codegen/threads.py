"""How many threads a CPU kernel may use, and the pools that hold them. `include/pool/` is the pool itself."""

import contextlib
import ctypes
import math
import os
import sys
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from time import perf_counter

from pwgraph._codegen.compilers.cxx import Compiler

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_SHORT_GRAINS, _RECENT_SECONDS = 256, 0.001
"""Reading the limits takes microseconds. Work of fewer grains than this goes by a reading as recent as this."""


def _affinity() -> frozenset[int]:
    """Return the CPUs that this thread may run on."""
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def allowed_cpus() -> int:
    """Return how many CPUs this thread may use, by its affinity and the container's quota."""
    return min(len(_affinity()), _quota())


def allowed_threads(cpus: int) -> int:
    """Return how many threads to run on so many CPUs, within the container's quota and `OMP_NUM_THREADS`."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, _quota(), (asked.isdecimal() and int(asked)) or cpus)


@cache
def _quota() -> int:
    """Return the CPUs' worth of time that Linux's control groups allow this process, rounded up."""
    quotas = [sys.maxsize]
    for files in _quota_files():
        with contextlib.suppress(OSError, ValueError):  # A group may have no such files, or the word "max".
            time, period = (int(word) for file in files for word in file.read_text().split())
            if time > 0 and period > 0:
                quotas.append(math.ceil(time / period))
    return min(quotas)


def _quota_files() -> Iterator[list[Path]]:
    """Yield the files that hold a quota and its period, for the process's group and each one above it."""
    with contextlib.suppress(OSError, ValueError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            group = PurePosixPath(own.lstrip("/"))
            for folder in (group, *group.parents):
                if not controllers:  # version 2
                    yield [_GROUPS / folder / "cpu.max"]
                elif "cpu" in controllers.split(","):
                    yield [_GROUPS / "cpu" / folder / f"cpu.cfs_{name}_us" for name in ("quota", "period")]


class _Reading(threading.local):
    """The pool that a thread's limits last led to, and when."""

    last = (0, -math.inf)


class _Pools:
    """The process's pools of threads. It has one, unless its threads differ in affinity or the limit changes.

    There is no lock for a fork to break. Threads that race may each make a pool, of which one is kept.
    """

    def __init__(self) -> None:
        self._library: ctypes.CDLL | None = None
        self._addresses: dict[tuple[frozenset[int], int], int] = {}
        self._reading = _Reading()

    def load(self, compiler: Compiler) -> None:
        """Load the pools' code, unless another compiler's build of it is loaded already."""
        if self._library is None:
            library = compiler.load_pool()
            library.pwgraph_new_pool.restype = ctypes.c_void_p
            self._library = library

    def for_work(self, grains: int) -> int:
        """Return what `current` does, or for short work what it did a moment ago."""
        address, then = self._reading.last
        now = perf_counter()
        if grains >= _SHORT_GRAINS or now - then > _RECENT_SECONDS:
            address = self.current()
            self._reading.last = address, now
        return address

    def current(self) -> int:
        """Return the address of the calling thread's pool, or 0 if it must work alone."""
        cpus = _affinity()
        size = allowed_threads(len(cpus))
        if size == 1 or self._library is None:
            return 0
        address = self._addresses.get((cpus, size))
        if address is None:
            self.end_idle_threads()
            address = self._library.pwgraph_new_pool(ctypes.c_int64(size)) or 0
            address = self._addresses.setdefault((cpus, size), address)
        return address

    def end_idle_threads(self) -> None:
        if self._library is not None:
            for address in filter(None, list(self._addresses.values())):
                self._library.pwgraph_end_idle_threads(ctypes.c_void_p(address))

    def forget(self) -> None:
        """Leave the pools behind in a forked child, which has none of the threads that were using them."""
        self._addresses.clear()
        self._reading = _Reading()


POOLS = _Pools()
if sys.platform != "win32":
    # Python warns of a fork in a process that has other threads, so the idle ones end first.
    os.register_at_fork(before=POOLS.end_idle_threads, after_in_child=POOLS.forget)

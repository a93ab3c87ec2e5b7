"""The `cpu` backend: one fused, vectorised, threaded loop, built with the machine's C++ compiler."""

import ctypes
import os
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache

from pwgraph._backends.protocol import Backend, Launch, Outline
from pwgraph._errors import NotSupportedError
from pwgraph._kernels.compilers.cxx import Compiler, find_compiler
from pwgraph._kernels.job import Job
from pwgraph._kernels.layout import cpu_layout
from pwgraph._kernels.render import ENTRY, Dialect, render
from pwgraph._kernels.tables import Table, entries

_WORK_PER_THREAD = 1 << 19
"""In elements times values: several times what it costs to start a thread."""


class CpuBackend(Backend):
    name = "cpu"
    on_gpu = False
    fuses = True

    def unavailable(self) -> str | None:
        found = find_compiler()
        return found if isinstance(found, str) else None

    def versions(self) -> dict[str, str]:
        found = find_compiler()
        if isinstance(found, str):
            return {}
        return {"compiler": found.version, "vector math": ("none", "libmvec 2.22", "libmvec 2.35")[found.libmvec]}

    def outline(self, job: Job) -> Outline:
        kind = cpu_layout(job).kind
        return Outline(render(job.program, kind, Dialect.CPU).source, (str(kind),))

    def plan(self, job: Job) -> Launch:
        compiler = find_compiler()
        if isinstance(compiler, str):
            raise NotSupportedError(compiler)
        return _Loop(compiler, job)


class _Loop:
    def __init__(self, compiler: Compiler, job: Job) -> None:
        layout = cpu_layout(job)
        self._kernel = render(job.program, layout.kind, Dialect.CPU)
        self._function = _function(compiler, self._kernel.source)
        self._tables = {word: entries(word) for word in self._kernel.fixed if isinstance(word, Table)}
        words = layout.words() + self._kernel.fixed_words(lambda table: self._tables[table].ctypes.data)
        self._loop = struct.pack(f"{len(words)}Q", *(word % 2**64 for word in words))
        self._pack = struct.Struct(f"{self._kernel.word_arguments}q").pack
        self._useful_threads = job.outputs[0].size * len(job.program.values) // _WORK_PER_THREAD

    def __call__(self, addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
        if scalars:
            addresses = (*addresses, *self._kernel.with_inverses(scalars))
        threads = min(self._useful_threads, allowed_threads()) if self._useful_threads > 1 else 1
        self._function(self._pack(*addresses), self._loop, threads)


@lru_cache(maxsize=1024)
def _function(compiler: Compiler, source: str) -> Callable[[bytes, bytes, int], None]:
    """ctypes releases the GIL around a call."""
    function = compiler.load(source)[ENTRY]
    function.argtypes, function.restype = (ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int64), None
    return function


def allowed_cpus() -> int:
    """Those that this thread may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allowed_threads() -> int:
    """One for each CPU, or `OMP_NUM_THREADS` if that is fewer."""
    cpus = allowed_cpus()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(asked) or cpus) if asked.isdecimal() else cpus

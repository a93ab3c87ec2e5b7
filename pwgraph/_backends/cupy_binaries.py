"""Compiles the `cupy` backend's sources for a GPU, with NVRTC or hipRTC, and keeps the files."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pwgraph._codegen import cache as disk
from pwgraph._codegen.compilers import hiprtc, nvrtc
from pwgraph._codegen.headers import expanded
from pwgraph._codegen.render import Dialect
from pwgraph._codegen.threads import allowed_cpus

_BINARIES: dict[tuple[str, int], Path] = {}
"""The compiled file for each source and GPU."""


def gpu_dialect() -> Dialect:
    import cupy

    return Dialect.HIP if cupy.cuda.runtime.is_hip else Dialect.CUDA


def build_at_once(wanted: set[tuple[str, int]]) -> None:
    """Compile sources for GPUs on several threads. One that fails is left to `binary_of`, which then raises."""
    missing = {key for key in wanted if key not in _BINARIES} if gpu_dialect() is Dialect.CUDA else set()
    if len(missing) > 1:
        # Python starts no thread while it shuts down.
        with contextlib.suppress(RuntimeError), ThreadPoolExecutor(allowed_cpus()) as pool:
            for source, ordinal in missing:
                pool.submit(binary_of, source, ordinal)


def binary_of(source: str, ordinal: int) -> Path:
    if (source, ordinal) not in _BINARIES:
        _BINARIES[source, ordinal] = _built(source, ordinal)
    return _BINARIES[source, ordinal]


def _built(source: str, ordinal: int) -> Path:
    import cupy

    text = expanded(source)
    if gpu_dialect() is Dialect.HIP:
        name = cupy.cuda.runtime.getDeviceProperties(ordinal)["gcnArchName"].decode()
        return disk.fetch(
            f"{hiprtc.version()} {hiprtc.FLAGS} {name}\n{text}", ".hsaco", lambda: hiprtc.build(text, name)
        )
    arch, form = nvrtc.target(int(cupy.cuda.Device(ordinal).compute_capability))
    key = f"{nvrtc.version()} {nvrtc.FLAGS} {arch} {form}\n{text}"
    return disk.fetch(key, f".{form.lower()}", lambda: nvrtc.build(text, arch, form))

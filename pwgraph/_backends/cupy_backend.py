"""The `cupy` backend: one fused CuPy RawKernel, built with NVRTC or, on ROCm, with hipRTC."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pwgraph._arrays.streams import cupy_stream
from pwgraph._backends.protocol import Backend, Launch, Outline
from pwgraph._errors import BackendError
from pwgraph._kernels import cache as disk
from pwgraph._kernels.compilers import hiprtc, nvrtc
from pwgraph._kernels.headers import expanded
from pwgraph._kernels.job import Job
from pwgraph._kernels.layout import GPU_THREADS, gpu_layout
from pwgraph._kernels.render import ENTRY, Dialect, render
from pwgraph._kernels.tables import Table, entries

_INSTALL = "Install pwgraph[cuda12] or pwgraph[cuda13], whichever matches the driver"


class CupyBackend(Backend):
    name = "cupy"
    on_gpu = True
    fuses = True

    def unavailable(self) -> str | None:
        return _why_unavailable()

    def versions(self) -> dict[str, str]:
        if self.unavailable():
            return {}
        import cupy

        runtime = cupy.cuda.runtime
        compiler = {"hipRTC": hiprtc.version()} if runtime.is_hip else {"NVRTC": nvrtc.version()}
        devices = {
            f"cuda:{n}": runtime.getDeviceProperties(n)["name"].decode() for n in range(runtime.getDeviceCount())
        }
        return {"cupy": cupy.__version__, **compiler, "driver": str(runtime.driverGetVersion()), **devices}

    def outline(self, job: Job) -> Outline:
        kind = gpu_layout(job).kind
        return Outline(render(job.program, kind, _dialect()).source, (str(kind),))

    def plan(self, job: Job) -> Launch:
        import cupy

        runtime, ordinal = cupy.cuda.runtime, job.device.ordinal
        failures = (cupy.cuda.driver.CUDADriverError, runtime.CUDARuntimeError)
        layout = gpu_layout(job)
        kernel = render(job.program, layout.kind, _dialect())
        try:
            with cupy.cuda.Device(ordinal):
                # RawKernel's own call finds this function anew for the current device each time.
                function = _raw_kernel(kernel.source, ordinal).kernel
                words = layout.words() + kernel.fixed_words(lambda table: _uploaded(table, ordinal).ptr)
        except failures as error:
            raise BackendError(f"cannot load a kernel on {job.device}: {error}") from error
        loop = np.array([word % 2**64 for word in words], np.uint64).view([("words", np.uint64, len(words))])
        grid, block = (layout.blocks, 1, 1), (GPU_THREADS, 1, 1)
        current_device = runtime.getDevice if runtime.getDeviceCount() > 1 else None
        with_inverses = kernel.with_inverses if kernel.inverted else None

        def launch(addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
            if current_device and current_device() != ordinal:
                with cupy.cuda.Device(ordinal):
                    return launch(addresses, scalars, stream)
            if with_inverses:
                scalars = with_inverses(scalars)
            try:
                function(grid, block, (*addresses, *scalars, loop), 0, cupy_stream(stream))
            except failures as error:
                raise BackendError(f"a launch on {job.device} failed: {error}") from error

        return launch


@cache
def _why_unavailable() -> str | None:
    """A broken install can raise nearly anything."""
    try:
        import cupy

        major = int(cupy.__version__.partition(".")[0])
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        return f"CuPy is not installed. {_INSTALL}" if missing else f"CuPy fails to import: {_one_line(error)}"
    if major < 14:
        return f"CuPy {cupy.__version__} is too old: 14 or later is needed. {_INSTALL}"
    try:
        if not cupy.cuda.runtime.getDeviceCount():
            return "no GPU was found"
    except Exception as error:
        return f"no usable GPU or driver was found: {_one_line(error)}"
    try:
        (hiprtc if cupy.cuda.runtime.is_hip else nvrtc).version()
    except Exception as error:
        return f"the run-time compiler cannot be loaded: {_one_line(error)}. {_INSTALL}"
    return None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]


def _dialect() -> Dialect:
    import cupy

    return Dialect.HIP if cupy.cuda.runtime.is_hip else Dialect.CUDA


def _binary(text: str, ordinal: int) -> Path:
    import cupy

    if _dialect() is Dialect.HIP:
        name = cupy.cuda.runtime.getDeviceProperties(ordinal)["gcnArchName"].decode()
        return disk.fetch(
            f"{hiprtc.version()} {hiprtc.FLAGS} {name}\n{text}", ".hsaco", lambda: hiprtc.build(text, name)
        )
    arch, form = nvrtc.target(int(cupy.cuda.Device(ordinal).compute_capability))
    key = f"{nvrtc.version()} {nvrtc.FLAGS} {arch} {form}\n{text}"
    return disk.fetch(key, f".{form.lower()}", lambda: nvrtc.build(text, arch, form))


@lru_cache(maxsize=1024)
def _raw_kernel(source: str, ordinal: int) -> Any:
    import cupy

    return cupy.RawModule(path=str(_binary(expanded(source), ordinal))).get_function(ENTRY)


@cache
def _uploaded(table: Table, ordinal: int) -> Any:
    """Like a kernel's code, a table stays for the life of the process: a captured CUDA graph may point to it.

    It goes up on a stream of its own, so that nothing waits for the caller's work.
    """
    import cupy

    values, runtime = entries(table), cupy.cuda.runtime
    memory, stream = cupy.cuda.Memory(values.nbytes), cupy.cuda.Stream(non_blocking=True)
    runtime.memcpyAsync(memory.ptr, values.ctypes.data, values.nbytes, runtime.memcpyHostToDevice, stream.ptr)
    stream.synchronize()
    return memory

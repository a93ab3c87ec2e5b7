"""The `cupy` backend: one fused CuPy RawKernel, built with NVRTC or, on ROCm, with hipRTC."""

import math
import struct
import threading
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pwgraph._backends.cupy_binaries import binary_of, build_at_once, gpu_dialect
from pwgraph._backends.protocol import Backend, BatchLaunch, Launch, Member, Outline
from pwgraph._codegen.batch import (
    ARGUMENT_WORDS,
    MOST_BATCHED,
    ArgumentTables,
    ArgumentTableShape,
    BatchClass,
    render_batch,
)
from pwgraph._codegen.compilers import hiprtc, nvrtc
from pwgraph._codegen.kernel import Kernel
from pwgraph._codegen.layout import gpu_layout, resizer_of
from pwgraph._codegen.loop import Layout, packed
from pwgraph._codegen.nest import Nest
from pwgraph._codegen.render import ENTRY, Code, render
from pwgraph._codegen.tables import TABLE_SIZE, Table
from pwgraph._core.devices import ensure_context, on_gpu
from pwgraph._core.dtypes import Array
from pwgraph._core.errors import BackendError, one_line
from pwgraph._core.views import Device
from pwgraph._ir import IR

_INSTALL = "Install pwgraph[cuda12] or pwgraph[cuda13], whichever matches the driver"
_LOADING = threading.RLock()
"""Plans hold bare addresses, so two threads must not both load one kernel or table: the cache would free one copy."""
_TABLES: dict[tuple[Table, int], Any] = {}
"""The memory of each table on each GPU. It is never freed, because a captured CUDA graph may point to it."""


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

    def outline(self, kernel: Kernel) -> Outline:
        kind = gpu_layout(kernel).kind
        return Outline(render(kernel.ir, kind, gpu_dialect()).source, (str(kind),))

    def plan(self, kernel: Kernel) -> Launch:
        return _launcher(kernel, gpu_layout(kernel))

    def plan_all(self, kernels: Sequence[Kernel]) -> list[Launch]:
        pairs = [(kernel, gpu_layout(kernel)) for kernel in kernels]
        if len(pairs) > 1:
            build_at_once({(render(x.ir, layout.kind, gpu_dialect()).source, x.device.ordinal) for x, layout in pairs})
        return [_launcher(kernel, layout) for kernel, layout in pairs]

    def resizer(self, kernel: Kernel) -> Callable[[int], Launch] | None:
        layout = gpu_layout(kernel)
        if (describe := resizer_of(kernel, layout)) is None:
            return None
        launcher = _Function.of(kernel, layout).launcher
        return lambda size: launcher([describe(size)[1:]])

    def plan_batches(self, members: Sequence[Member]) -> list[tuple[list[int], BatchLaunch]]:
        solved: dict[int, Layout | Nest] = {}
        groups: dict[tuple[IR, BatchClass], dict[int, Layout]] = {}
        for index, (kernel, outer_size, columns) in enumerate(members):
            if id(kernel) not in solved:
                solved[id(kernel)] = gpu_layout(kernel, may_tile=False)
            if isinstance(layout := solved[id(kernel)], Layout):
                layout = layout.resized(outer_size) if outer_size else layout
                if math.prod(layout.shape) <= MOST_BATCHED:
                    groups.setdefault((kernel.ir, BatchClass(layout.kind, columns, False)), {})[index] = layout
        return [
            (list(layouts), _BatchLaunch(ir, kind, list(layouts.values()), members[0].kernel.device))
            for (ir, kind), layouts in groups.items()
            if len(layouts) > 1 and ArgumentTableShape.of(render(ir, kind.loop, gpu_dialect()), kind).rows > 1
        ]


def _launcher(kernel: Kernel, layout: Layout | Nest) -> Launch:
    return _Function.of(kernel, layout).launcher([(blocks, packed(words)) for blocks, words in layout.launches()])


class _BatchLaunch:
    """Launches a batch. More rows fit a table if they share their scalars, so that case has a kernel of its own."""

    def __init__(self, ir: IR, kind: BatchClass, layouts: Sequence[Layout], device: Device) -> None:
        self._ir, self._kind, self._layouts, self._device = ir, kind, layouts, device
        self._code = render(ir, kind.loop, gpu_dialect())
        self._loaded: dict[bool, tuple[_Function, ArgumentTables]] = {}

    def __call__(self, addresses: Array, scalars: Sequence[Sequence[int]], stream: int) -> None:
        is_shared = scalars.count(scalars[0]) == len(scalars)
        function, tables = self._loaded.get(is_shared) or self._load(is_shared)
        words = list(map(self._code.with_inverses, scalars[:1] if is_shared else scalars))
        function.launcher(tables.launches(addresses, words))((), (), stream)

    def _load(self, is_shared: bool) -> tuple["_Function", ArgumentTables]:
        kind = self._kind._replace(shares_scalars=is_shared)
        code = render_batch(self._ir, kind, gpu_dialect())
        function = _Function(code, kind.loop.threads, ARGUMENT_WORDS, self._device)
        tables = ArgumentTables(kind, ArgumentTableShape.of(self._code, kind), self._layouts, function.fixed_words)
        return self._loaded.setdefault(is_shared, (function, tables))


class _Function:
    """A kernel that is loaded on a GPU, with its tables filled."""

    def __init__(self, code: Code, threads: int, loop_words: int, device: Device) -> None:
        """Compile and load a kernel. `loop_words` counts the words of its last argument, without the fixed ones."""
        import cupy

        runtime, ordinal = cupy.cuda.runtime, device.ordinal
        self._failures = (cupy.cuda.driver.CUDADriverError, runtime.CUDARuntimeError)
        try:
            binary = binary_of(code.source, ordinal)
            with _LOADING, on_gpu(ordinal):
                self._handle = _raw_kernel(binary, ordinal, ENTRY).kernel.ptr
                for table, name in code.fillers.items():
                    if (table, ordinal) not in _TABLES:
                        _TABLES[table, ordinal] = _filled(table, _raw_kernel(binary, ordinal, name), threads)
                self.fixed_words = code.fixed_words(lambda table: _TABLES[table, ordinal].ptr)
                self._arguments = _Arguments(code.word_arguments, [0] * loop_words + self.fixed_words)
        except self._failures as error:
            raise BackendError(f"cannot load a kernel on {device}: {error}") from error
        self._device, self._threads, self._start = device, threads, cupy.cuda.driver.launchKernel
        self._fill = struct.Struct(f"{code.word_arguments}q{8 * loop_words}s").pack_into
        self._current_device = runtime.getDevice if runtime.getDeviceCount() > 1 else None
        self._with_inverses = code.with_inverses if code.inverted else None

    @staticmethod
    def of(kernel: Kernel, layout: Layout | Nest) -> "_Function":
        code = render(kernel.ir, layout.kind, gpu_dialect())
        return _Function(code, layout.kind.threads, len(layout.words()), kernel.device)

    def launcher(self, grids: Sequence[tuple[int, bytes]]) -> Launch:
        """Return what launches each of `grids`: a number of blocks, and the last argument without its fixed words."""
        fill, start, handle, threads, arguments = self._fill, self._start, self._handle, self._threads, self._arguments
        current_device, ordinal, with_inverses = self._current_device, self._device.ordinal, self._with_inverses

        def launch(addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
            if current_device and current_device() != ordinal:
                with on_gpu(ordinal):
                    return launch(addresses, scalars, stream)
            if scalars:
                addresses = (*addresses, *(with_inverses(scalars) if with_inverses else scalars))
            memory, pointers = arguments.buffers
            for blocks, loop in grids:
                fill(memory, 0, *addresses, loop)
                try:
                    start(handle, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, 0)
                except self._failures as error:
                    raise BackendError(f"a launch on {self._device} failed: {error}") from error

        return launch


class _Arguments(threading.local):
    """A kernel's arguments as the driver reads them, once for each thread.

    RawKernel's own call would convert every argument again each time, which costs more than the launch.
    """

    def __init__(self, count: int, loop: list[int]) -> None:
        ensure_context()
        memory = array("Q", packed([0] * count + loop))
        self._pointers = array("Q", [memory.buffer_info()[0] + 8 * index for index in range(count + 1)])
        self.buffers = memory, self._pointers.buffer_info()[0]


@cache
def _why_unavailable() -> str | None:
    """Say why CuPy cannot be used. A broken install can raise nearly anything."""
    try:
        import cupy

        major = int(cupy.__version__.partition(".")[0])
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        return f"CuPy is not installed. {_INSTALL}" if missing else f"CuPy fails to import: {one_line(error)}"
    if major < 14:
        return f"CuPy {cupy.__version__} is too old: 14 or later is needed. {_INSTALL}"
    try:
        if not cupy.cuda.runtime.getDeviceCount():
            return "no GPU was found"
    except Exception as error:
        return f"no usable GPU or driver was found: {one_line(error)}"
    try:
        (hiprtc if cupy.cuda.runtime.is_hip else nvrtc).version()
    except Exception as error:
        return f"the run-time compiler cannot be loaded: {one_line(error)}. {_INSTALL}"
    return None


@cache
def _raw_kernel(binary: Path, ordinal: int, name: str) -> Any:
    """Load a kernel for good: queued work, or a captured CUDA graph, may still need it."""
    import cupy

    return cupy.RawModule(path=str(binary)).get_function(name)


def _filled(table: Table, filler: Any, threads: int) -> Any:
    """Allocate a table and fill it, on a stream of its own, so that nothing waits for the caller's work."""
    import cupy

    memory, stream = cupy.cuda.Memory(TABLE_SIZE * table.entry.itemsize), cupy.cuda.Stream(non_blocking=True)
    with stream:
        filler((TABLE_SIZE // threads,), (threads,), tuple(map(np.int64, [memory.ptr, *table.attribute_words()])))
    stream.synchronize()
    return memory

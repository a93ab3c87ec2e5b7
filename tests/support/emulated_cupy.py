"""Runs the `cupy` backend's own code on host arrays, in place of the `cpu` backend's, on an emulated GPU.

Unlike `emulated_gpu.emulate`, it takes the kernels' arguments from the buffers that the driver would read.
"""

import contextlib
import sys
from types import SimpleNamespace

from pwgraph._backends import cupy_backend
from pwgraph._backends.cpu_backend import CpuBackend
from pwgraph._backends.cupy_backend import CupyBackend
from pwgraph._codegen.render import Dialect
from tests.support.emulated_gpu import launcher, schedule_as_for_a_gpu


def emulate(monkeypatch):
    """Return a list that gets the source of each launch. Only torch's tensors tell their alignment, as a GPU needs."""
    launches = []

    def launch_kernel(source, blocks, _y, _z, _threads, _ty, _tz, _shared, _stream, pointers, _extra):
        launches.append(source)
        assert launcher(source, 32)(pointers, blocks), "the threads wait for each other"

    failure = type("CudaError", (Exception,), {})
    runtime = SimpleNamespace(getDeviceCount=lambda: 1, CUDARuntimeError=failure)
    driver = SimpleNamespace(launchKernel=launch_kernel, CUDADriverError=failure)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime, driver=driver)))
    replaced = {
        "gpu_dialect": lambda: Dialect.HIP,
        "binary_of": lambda source, ordinal: source,
        "build_at_once": lambda wanted: None,
        "_raw_kernel": lambda source, ordinal, name: SimpleNamespace(kernel=SimpleNamespace(ptr=source)),
        "on_gpu": contextlib.nullcontext,
        "ensure_context": lambda: None,
    }
    for name, value in replaced.items():
        monkeypatch.setattr(cupy_backend, name, value)
    for name in ("plan", "plan_all", "resizer", "plan_batches"):
        monkeypatch.setattr(CpuBackend, name, getattr(CupyBackend, name))
    schedule_as_for_a_gpu(monkeypatch)
    return launches

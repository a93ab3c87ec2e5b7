"""Makes a GPU the current one for a while, without making a context on any other."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from pwgraph._core.errors import BackendError
from pwgraph._core.views import Device, gpu


def current_gpu() -> Device:
    import cupy

    return gpu(cupy.cuda.runtime.getDevice())


@contextmanager
def on_gpu(ordinal: int) -> Iterator[None]:
    """Run a block with a GPU as the current one. The null stream and CuPy's DLPack export act on that one.

    The runtime makes a context on any GPU that it selects, so leaving a `cupy.cuda.Device` would make one on GPU 0 for
    a thread that had none. The driver can go back to having none.
    """
    import cupy

    runtime, driver = cupy.cuda.runtime, cupy.cuda.driver
    if not _has_several_cuda_gpus():
        with cupy.cuda.Device(ordinal):
            yield
        return
    device, context = runtime.getDevice(), driver.ctxGetCurrent()
    if context and device == ordinal:
        yield
        return
    driver.ctxSetCurrent(_primary_context(ordinal))
    try:
        yield
    finally:
        driver.ctxSetCurrent(context)
        if runtime.getDevice() != device:  # Some library has selected the GPU through the runtime meanwhile.
            runtime.setDevice(device)


def ensure_context() -> None:
    """Give a new thread the context of its current GPU, which the driver's calls need."""
    import cupy

    if not (_has_several_cuda_gpus() and cupy.cuda.driver.ctxGetCurrent()):
        cupy.cuda.runtime.setDevice(cupy.cuda.runtime.getDevice())


@cache
def _has_several_cuda_gpus() -> bool:
    import cupy

    return not cupy.cuda.runtime.is_hip and bool(cupy.cuda.runtime.getDeviceCount() > 1)


@cache
def _primary_context(ordinal: int) -> int:
    """Return the context that every library shares on a GPU. It is retained for good."""
    from cuda.bindings import driver

    status, handle = driver.cuDeviceGet(ordinal)
    if not status:
        status, handle = driver.cuDevicePrimaryCtxRetain(handle)
    if status:
        raise BackendError(f"cannot use {gpu(ordinal)}: the driver gave {status.name}")
    return int(handle)

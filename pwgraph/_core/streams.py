"""Orders work between two streams of one GPU, without blocking the host."""

from functools import lru_cache
from typing import Any

from pwgraph._core.devices import on_gpu
from pwgraph._core.errors import NotSupportedError
from pwgraph._core.views import Device


class _Foreign:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


@lru_cache(maxsize=256)
def cupy_stream(handle: int) -> Any:
    """Return any library's stream as CuPy takes it. The result does not own the stream."""
    import cupy

    return cupy.cuda.Stream.from_external(_Foreign(handle)) if handle else cupy.cuda.Stream.null


def is_capturing(handle: int) -> bool:
    """Return whether a stream's work is going into a CUDA graph. The null stream's cannot, nor can CuPy's on ROCm."""
    import cupy

    return bool(handle and not cupy.cuda.runtime.is_hip and cupy_stream(handle).is_capturing())


def wait_for(device: Device, waiting: int, awaited: int) -> None:
    """Make what is queued on `waiting` from now on run after what is on `awaited` so far."""
    import cupy

    if is_capturing(waiting) != is_capturing(awaited):
        raise NotSupportedError(
            "arrays of two libraries meet during the capture of a CUDA graph, and only one library's current stream "
            "is being captured. Make that stream current in both, or convert the arrays before the capture."
        )
    runtime = cupy.cuda.runtime
    with on_gpu(device.ordinal):
        event = cupy.cuda.Event(disable_timing=True)
        runtime.eventRecord(event.ptr, awaited)
        runtime.streamWaitEvent(waiting, event.ptr)

"""A stand-in for CuPy and CUDA's driver on a machine with two GPUs. It computes nothing, and records each call's GPU.

It has the behaviour that matters for choosing a device: the runtime makes a context on any GPU that it selects or works
on, a thread's context decides its current GPU, the null stream belongs to the current GPU, and a DLPack import ignores
the read-only flag and gets its size wrong. `install` changes the process for good.
"""

import ctypes
import sys
import threading
from types import ModuleType, SimpleNamespace

import numpy as np

from pwgraph._backends import cupy_backend

CALLS = []
"""What was done, and on which GPU."""
CONTEXTS = set()
LAUNCHES, WAITS = [], []
"""The stream and the first argument of each launch, and each stream that was made to wait with the one it awaits."""
_CUDA = 2  # DLPack's code


class _Thread(threading.local):
    context, selected, stream = 0, 0, 0


_THREAD = _Thread()


def get_device():
    return _THREAD.context - 1 if _THREAD.context else _THREAD.selected


def set_device(ordinal):
    _THREAD.selected, _THREAD.context = ordinal, _retain(ordinal)


def _retain(ordinal):
    CONTEXTS.add(ordinal)
    return ordinal + 1


def _record(what):
    _THREAD.context = _retain(get_device())
    CALLS.append((what, get_device()))


def _launch(*arguments):
    assert _THREAD.context, "the driver needs a context"
    stream, pointers, _ = arguments[-3:]
    LAUNCHES.append((stream, ctypes.c_uint64.from_address(ctypes.c_uint64.from_address(pointers).value).value))
    _record("launch")


class Device:
    def __init__(self, ordinal):
        self.id = ordinal

    def __enter__(self):
        self._previous = get_device()
        set_device(self.id)

    def __exit__(self, *_):
        set_device(self._previous)


class _Stream:
    def __init__(self, ptr):
        self.ptr = ptr

    @staticmethod
    def from_external(stream):
        return _Stream(stream.__cuda_stream__()[1])

    def is_capturing(self):
        return False

    def synchronize(self):
        _record("synchronize")

    def __enter__(self):
        self._previous, _THREAD.stream = _THREAD.stream, self.ptr

    def __exit__(self, *_):
        _THREAD.stream = self._previous


class Memory:
    def __init__(self, ptr, size, owner, device_id):
        self.ptr, self.size, self.owner, self.device_id = ptr, size, owner, device_id


class DLPackMemory(Memory):
    pass


class Pointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id


class Array:
    def __init__(self, shape, dtype, data, strides):
        self.shape, self.dtype, self.data, self.strides = shape, np.dtype(dtype), data, strides
        self.ndim, self.itemsize, self.device = len(shape), self.dtype.itemsize, Device(data.device_id)

    def view(self, dtype):
        return Array(self.shape, dtype, self.data, self.strides)

    def transpose(self, order):
        assert self.ndim == 1
        return self

    def get(self):
        _record("download")
        return np.zeros(self.shape, self.dtype)

    def __dlpack__(self, **options):
        _record("export")


def on_gpu(values, ordinal, kind=Memory):
    """Return an array that is said to lie on a GPU."""
    size = values.itemsize * (sum(values.shape) if kind is DLPackMemory else values.size)
    data = Pointer(kind(values.ctypes.data, size, values, ordinal), 0)
    return Array(values.shape, values.dtype, data, values.strides)


class Producer:
    """Another library's array on a GPU. The capsule is NumPy's, so it has real flags."""

    def __init__(self, values, ordinal, exports_a_copy=False):
        self.values, self.ordinal, self._copy = values, ordinal, exports_a_copy

    def __dlpack_device__(self):
        return _CUDA, self.ordinal

    def __dlpack__(self, **options):
        return self.values.__dlpack__(max_version=(1, 0), copy=self._copy)

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda array: array.__dlpack__(stream=1) or array)


class Interfaced:
    """An array that offers only the CUDA array interface. The keywords replace its fields."""

    def __init__(self, values, **fields):
        self.values, self._fields = values, fields

    @property
    def __cuda_array_interface__(self):
        return self.values.__array_interface__ | self._fields


def from_dlpack(producer):
    _record("import")
    exporter = SimpleNamespace(__dlpack__=producer.__dlpack__, __dlpack_device__=lambda: (1, 0))
    return on_gpu(np.from_dlpack(exporter), producer.__dlpack_device__()[1], DLPackMemory)


def _allocate(size):
    _record(f"allocate on stream {_THREAD.stream}" if _THREAD.stream else "allocate")
    return on_gpu(np.empty(size, np.uint8), get_device()).data


def _upload(values, blocking):
    _record("upload")
    return on_gpu(values.copy(), get_device())


def _module(path):
    _record("load")
    return SimpleNamespace(get_function=lambda name: SimpleNamespace(kernel=SimpleNamespace(ptr=1)))


def install():
    failure = type("CudaError", (Exception,), {})
    runtime = SimpleNamespace(is_hip=False, getDeviceCount=lambda: 2, getDevice=get_device, setDevice=set_device)
    driver = SimpleNamespace(launchKernel=_launch, ctxGetCurrent=lambda: _THREAD.context, CUDADriverError=failure)
    runtime.CUDARuntimeError = failure
    driver.ctxSetCurrent = lambda context: setattr(_THREAD, "context", context)
    cupy = sys.modules["cupy"] = ModuleType("cupy")
    cupy.ndarray, cupy.from_dlpack, cupy.asarray, cupy.RawModule = Array, from_dlpack, _upload, _module
    cupy.cuda = SimpleNamespace(runtime=runtime, driver=driver, Device=Device, alloc=_allocate, MemoryPointer=Pointer)
    cupy.cuda.UnownedMemory, cupy.cuda.memory = Memory, SimpleNamespace(PooledMemory=type("PooledMemory", (), {}))
    cupy.cuda.get_current_stream, cupy.cuda.Stream = lambda _=None: _Stream(_THREAD.stream), _Stream
    _Stream.null, cupy.cuda.Event = _Stream(0), lambda disable_timing: SimpleNamespace(ptr=[])
    runtime.eventRecord, runtime.streamWaitEvent = list.append, lambda stream, event: WAITS.append((stream, *event))
    runtime.pointerGetAttributes = lambda address: SimpleNamespace(device=1)  # Every bare address is on this GPU.
    sys.modules["cuda.bindings"] = SimpleNamespace(
        driver=SimpleNamespace(cuDeviceGet=lambda n: (0, n), cuDevicePrimaryCtxRetain=lambda n: (0, _retain(n)))
    )
    sys.modules["cudnn"] = None
    cupy_backend._why_unavailable, cupy_backend.binary_of = lambda: None, lambda source, ordinal: source

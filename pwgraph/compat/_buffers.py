"""A variant pack's buffers. As in cuDNN, a buffer gives only an address, and the tensor says what lies there."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pwgraph._adapters import dlpack
from pwgraph._backends.choice import backend_named
from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._core.views import HOST, Device, View, array_at, gpu
from pwgraph._runtime import MemoryAdapter
from pwgraph._runtime.operands import examine_array

_BYTES = (DataType.UINT8, DataType.INT8)
_LEAST_ADDRESS = 1 << 16  # Systems leave the first pages unmapped, so a smaller integer was meant as a value.
_DEVICE_MEMORY = (2, 3)  # cudaMemoryTypeDevice, cudaMemoryTypeManaged


class Buffer(NamedTuple):
    """The memory that a variant pack gives for one tensor."""

    array: Any
    """A NumPy or CuPy array of the declared layout."""
    device: Device
    adapter: MemoryAdapter | None
    """That of what the caller gave; None for an address."""
    owner: object
    address: int
    reader: Callable[[Any], int | None] | None
    """It gives the address of a later buffer of the same class and signature, or None if that must be checked anew."""


def buffer_for(label: str, declared: View, given: Any, is_output: bool) -> Buffer:
    if isinstance(given, int) and not isinstance(given, bool):
        if given < _LEAST_ADDRESS and declared.size:
            raise GraphError(
                f"the buffer for {label} is the address {given}. Pass an array or its address, for a scalar too."
            )
        device = _device_of(given)
        return Buffer(_array_at(label, given, declared, device), device, None, None, given, partial(_if_on, device))
    original, given = given, dlpack.imported(given, f"the buffer for {label}", is_output)
    _, _, adapter, description = examine_array(f"the buffer for {label}", given)
    found = description.view
    if found.dtype is not declared.dtype and found.dtype not in _BYTES:
        raise GraphError(f"the buffer for {label}: expected {declared.dtype}, as declared, got {found.dtype}.")
    if not description.addressable or (is_output and not description.writable):
        fault = "is read-only" if description.addressable else "does not hold its values plainly"
        raise GraphError(f"the buffer for {label} {fault}. Pass a copy.")
    given = np.asarray(given) if isinstance(given, np.generic) else given
    address = adapter.address(given)
    is_within = declared.reach[1] <= found.reach[1]
    if not is_within and declared.reach[1] > (available := _bytes_available(given, address, found)):
        raise GraphError(
            f"{label}, with dim {list(declared.shape)} and stride {list(declared.strides)}, needs "
            f"{declared.reach[1]} bytes, but its buffer has {available}."
        )
    reader = adapter.address if is_within and given is original else None
    return Buffer(_array_at(label, address, declared, found.device), found.device, adapter, given, address, reader)


def current_stream_getter(buffers: Sequence[Buffer]) -> Callable[[], int]:
    """Return what gives the current stream of the first buffer's library on a GPU. Addresses take the default one."""
    return next((x.adapter.stream_getter(x.device) for x in buffers if x.adapter and x.device != HOST), int)


def _if_on(device: Device, address: int) -> int | None:
    return address if address >= _LEAST_ADDRESS and _device_of(address) == device else None


def _bytes_available(array: Any, address: int, view: View) -> int:
    """Return the bytes from an array's first element to the end of the memory that it is a view of."""
    if isinstance(array, np.ndarray):
        while isinstance(array.base, np.ndarray):
            array = array.base
        return int(np.lib.array_utils.byte_bounds(array)[1] - address)
    if hasattr(array, "untyped_storage"):
        storage = array.untyped_storage()
        return int(storage.data_ptr() + storage.nbytes() - address)
    if type(array.data.mem).__name__ == "DLPackMemory":  # Its size is wrong, and DLPack tells of no other memory.
        return view.reach[1]
    return int(array.data.mem.ptr + array.data.mem.size - address)


def _device_of(address: int) -> Device:
    torch = sys.modules.get("torch")
    if not (torch and torch.cuda.is_initialized()) and backend_named("cupy").unavailable():
        return HOST
    found = _cupy().cuda.runtime.pointerGetAttributes(address)
    return gpu(found.device) if found.type in _DEVICE_MEMORY else HOST


def _array_at(label: str, address: int, view: View, device: Device) -> Any:
    size = view.dtype.itemsize
    if address % size:
        raise GraphError(f"the buffer for {label} does not start at a multiple of {size} bytes, as {view.dtype} must.")
    if device == HOST:
        return array_at(address, view)
    cupy = _cupy()
    memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, view.reach[1], None, device.ordinal), 0)
    return cupy.ndarray(view.shape, view.dtype.numpy, memory, tuple(step * size for step in view.strides))


def _cupy() -> Any:
    if reason := backend_named("cupy").unavailable():
        raise NotSupportedError(f"GPU buffers need the cupy backend: {reason}")
    import cupy

    return cupy

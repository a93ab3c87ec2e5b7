"""The memory of torch's tensors. This module is imported only once the caller has imported torch."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from math import gcd
from typing import Any

import numpy as np
import torch

from pwgraph._adapters.torch import private
from pwgraph._adapters.torch.private import dispatch_modes, has_tangents, is_transforming
from pwgraph._core.dtypes import Array, DataType, as_dtype
from pwgraph._core.errors import NotSupportedError
from pwgraph._core.views import HOST, Device, View, alignment_of, gpu
from pwgraph._runtime.adapter import Description, Guard, MemoryAdapter

_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_LOW_ADDRESSES = 1 << 40


@cache
def torch_dtype(dtype: DataType) -> Any:
    return getattr(torch, dtype.value)


def _device(device: Device) -> Any:
    return torch.device("cpu") if device == HOST else torch.device("cuda", device.ordinal)


@cache
def _allocator(device: Device) -> Callable[..., Any]:
    """Return the function of a shape, strides and a dtype that makes a tensor."""
    place = _device(device)
    direct: Callable[..., Any] | None = private.direct_allocator(place.type)
    if direct and (device == HOST or torch.cuda.device_count() == 1):
        return direct
    return lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype, device=place)


def is_traced(tensor: Any) -> bool:
    """Return whether a tensor's class handles torch's ops itself, as torch.compile's do. It then has no memory."""
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ and not tensor.is_nested


def _is_freed(tensor: Any, address: int) -> bool:
    """Return whether a tensor's storage was resized to nothing, which leaves its offset for an address."""
    return address < _LOW_ADDRESSES and address in (0, tensor.storage_offset() * tensor.element_size())


class TorchMemory(MemoryAdapter):
    """The half of the adapter that knows nothing of autograd."""

    @staticmethod
    def _key(array: Any) -> Hashable:
        address = array.data_ptr()
        return (
            array.dtype,
            array.shape,
            array.stride(),
            array.device,
            None if address < _LOW_ADDRESSES and _is_freed(array, address) else address & 15,
            array.requires_grad,
            array.is_neg(),
            is_transforming(),
        )

    address = staticmethod(torch.Tensor.data_ptr)

    def key_function(self, array: Any) -> Callable[[Any], Hashable]:
        return type if is_traced(array) else self._key

    def guard(self, arrays: Sequence[Any]) -> Guard | None:
        address, alike = self.address, private.tensor_guard(arrays)
        if alike is None or is_transforming() or gcd(*map(address, arrays)) & 15:
            return None

        def guard(others: Sequence[Any]) -> list[int] | None:
            if not alike(*others) or has_tangents() or dispatch_modes():  # The guard itself sees `torch.func`.
                return None
            addresses = []
            for other in others:
                addresses.append(found := address(other))
                if found & 15 or (found < _LOW_ADDRESSES and _is_freed(other, found)):
                    return None
            return addresses

        return guard

    def describe(self, array: Any) -> Description:
        if array.layout is not torch.strided or array.is_nested or array.is_quantized:
            raise NotSupportedError("only dense torch tensors can be used. Make it dense first.")
        if torch.jit.is_tracing():
            raise NotSupportedError("torch.jit.trace would not record this call. Use torch.compile or torch.export.")
        if array.device.type not in ("cpu", "cuda"):
            raise NotSupportedError(f"no backend runs on torch's device {array.device}. Move it to 'cpu' or 'cuda'.")
        dtype = as_dtype(array.dtype)
        try:
            address = array.data_ptr()
        except RuntimeError:
            address = 0
        if _is_freed(array, address) and array.numel():
            if private.is_batched_by_autograd(array):
                raise NotSupportedError(
                    "autograd's vectorize=True and is_grads_batched=True are not supported. Leave that out, or use "
                    "torch.func's jacrev, jacfwd or vmap."
                )
            raise NotSupportedError("this torch tensor has no memory of its own. Pass a plain tensor.")
        device = gpu(array.device.index) if array.is_cuda else HOST
        view = View(dtype, tuple(array.shape), array.stride(), device, alignment_of(address))
        return Description(view, not array.is_neg() and address % dtype.itemsize == 0)

    def allocator(self, view: View) -> Callable[[], Any]:
        return partial(_allocator(view.device), view.shape, view.strides, torch_dtype(view.dtype))

    def assign(self, target: Any, source: Any) -> None:
        target.detach().copy_(source.detach())

    def to_numpy(self, array: Any, label: str = "the array") -> Array:
        dtype = as_dtype(array.dtype)
        bits: Array = array.detach().resolve_neg().view(_BITS[dtype.itemsize]).cpu().numpy()
        return bits.view(dtype.numpy)

    def from_numpy(self, array: Array, device: Device) -> Any:
        if not array.flags.writeable or any(stride < 0 or stride % array.itemsize for stride in array.strides):
            array = array.copy("K")
        bits = array.view(np.uint8 if array.itemsize == 1 else f"i{array.itemsize}")
        return torch.from_numpy(bits).to(_device(device)).view(torch_dtype(as_dtype(array.dtype)))

    def stream_getter(self, device: Device) -> Callable[[], int]:
        if device == HOST:
            return int
        return private.stream_getter(device.ordinal)

    def mark_written(self, array: Any) -> None:
        torch.autograd.graph.increment_version(array)

    def mark_all_written(self, arrays: Sequence[Any]) -> None:
        torch.autograd.graph.increment_version(arrays)

    def list_guard(self, arrays: Sequence[Any]) -> Guard | None:
        address, alike = self.address, private.tensor_guard(arrays)
        if alike is None:
            return None

        def low_bits(tensors: Sequence[Any], addresses: list[int]) -> bytes:
            """Return what `_key` has of each address."""
            words = np.array(addresses, np.int64)
            freed = [n for n in np.flatnonzero(words < _LOW_ADDRESSES).tolist() if _is_freed(tensors[n], addresses[n])]
            words &= 15
            words[freed] = -1
            return words.tobytes()

        last = list(map(address, arrays))
        expected = low_bits(arrays, last)

        def guard(others: Sequence[Any]) -> list[int] | None:
            nonlocal last
            if not alike(*others) or is_transforming():
                return None
            addresses = list(map(address, others))
            if addresses != last and low_bits(others, addresses) != expected:
                return None
            last = addresses
            return addresses

        return guard

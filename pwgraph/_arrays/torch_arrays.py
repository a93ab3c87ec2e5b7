"""torch's tensors. This module is imported only once the caller has imported torch."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from math import gcd
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from pwgraph._arrays.library import Description, Library, Recognizer
from pwgraph._arrays.view import HOST, Device, View, alignment_of, gpu
from pwgraph._dtypes import Array, DataType, data_type
from pwgraph._errors import NotSupportedError

_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_in_functorch = torch._C._are_functorch_transforms_active
_dispatch_modes = torch._C._len_torch_dispatch_stack
_LOW_ADDRESSES = 1 << 40


def torch_type(element: DataType) -> Any:
    return getattr(torch, element.value)


def _device(device: Device) -> Any:
    return torch.device("cpu") if device == HOST else torch.device("cuda", device.ordinal)


def is_traced(tensor: Any) -> bool:
    """Whether its class handles torch's ops itself, as those of torch.compile do. It then has no memory to use."""
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ and not tensor.is_nested


def is_recording_ops() -> bool:
    """Whether a dispatch mode, such as that of `make_fx` or of fake tensors, must see every op."""
    return bool(_dispatch_modes())


def is_transforming() -> bool:
    """That, forward mode or `torch.func`. No cheap property of a tensor shows that it has a tangent."""
    return bool(forward_ad._current_level >= 0 or _in_functorch() or _dispatch_modes())


def _is_freed(tensor: Any, address: int) -> bool:
    """A tensor whose storage was resized to nothing has its offset for an address."""
    return address < _LOW_ADDRESSES and address in (0, tensor.storage_offset() * tensor.element_size())


class TorchLibrary(Library):
    @staticmethod
    def signature(array: Any) -> Hashable:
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

    def signer(self, array: Any) -> Callable[[Any], Hashable]:
        return type if is_traced(array) else self.signature

    def recognizer(self, arrays: Sequence[Any]) -> Recognizer | None:
        """torch.compile's own guard compares class, type, device, shape, strides and dispatch keys in one C++ call."""
        address = self.address
        try:
            sizes, strides = [list(x.shape) for x in arrays], [list(x.stride()) for x in arrays]
            guard = torch._C._dynamo.guards.TensorGuards(
                *arrays, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides
            )
            alike = guard.check
            if not alike(*arrays) or is_transforming() or gcd(*map(address, arrays)) & 15:
                return None
        except (AttributeError, RuntimeError, TypeError):  # It is private to torch, and signatures do without it.
            return None

        def recognize(others: Sequence[Any]) -> list[int] | None:
            if not alike(*others) or forward_ad._current_level >= 0 or _dispatch_modes():
                return None
            addresses = []
            for other in others:
                addresses.append(found := address(other))
                if found & 15 or (found < _LOW_ADDRESSES and _is_freed(other, found)):
                    return None
            return addresses

        return recognize

    def describe(self, array: Any) -> Description:
        if array.layout is not torch.strided or array.is_nested or array.is_quantized:
            raise NotSupportedError("only dense torch tensors can be used. Make it dense first.")
        if torch.jit.is_tracing():
            raise NotSupportedError("torch.jit.trace would not record this call. Use torch.compile or torch.export.")
        if array.device.type not in ("cpu", "cuda"):
            raise NotSupportedError(f"no backend runs on torch's device {array.device}. Move it to 'cpu' or 'cuda'.")
        element = data_type(array.dtype)
        try:
            address = array.data_ptr()
        except RuntimeError:
            address = 0
        if _is_freed(array, address) and array.numel():
            raise NotSupportedError("this torch tensor has no memory of its own. Pass a plain tensor.")
        device = gpu(array.device.index) if array.is_cuda else HOST
        view = View(element, tuple(array.shape), array.stride(), device, alignment_of(address))
        return Description(view, not array.is_neg() and address % element.itemsize == 0)

    def allocator(self, view: View) -> Callable[[], Any]:
        dtype, device = torch_type(view.data_type), _device(view.device)
        # What torch.compile's own code calls: it skips the dispatcher, and knows only the current device.
        direct = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}", None)
        if direct and (view.device == HOST or torch.cuda.device_count() == 1):
            return partial(direct, view.shape, view.strides, dtype)
        return partial(torch.empty_strided, view.shape, view.strides, dtype=dtype, device=device)

    def assign(self, target: Any, source: Any) -> None:
        target.detach().copy_(source.detach())

    def to_numpy(self, array: Any) -> Array:
        element = data_type(array.dtype)
        bits: Array = array.detach().resolve_neg().view(_BITS[element.itemsize]).cpu().numpy()
        return bits.view(element.numpy)

    def from_numpy(self, array: Array, device: Device) -> Any:
        if not array.flags.writeable or any(stride < 0 or stride % array.itemsize for stride in array.strides):
            array = array.copy("K")
        bits = array.view(np.uint8 if array.itemsize == 1 else f"i{array.itemsize}")
        return torch.from_numpy(bits).to(_device(device)).view(torch_type(data_type(array.dtype)))

    def stream_getter(self, device: Device) -> Callable[[], int]:
        if device == HOST:
            return int
        raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # many times quicker than the public call
        return partial(raw, device.ordinal) if raw else lambda: torch.cuda.current_stream(device.ordinal).cuda_stream

    def mark_written(self, array: Any) -> None:
        torch.autograd.graph.increment_version(array)


TORCH = TorchLibrary()

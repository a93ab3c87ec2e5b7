"""The adapter for torch. It intercepts the calls that autograd or one of torch's transforms is watching."""

import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from pwgraph._adapters.torch import modes, private
from pwgraph._adapters.torch.autograd import FusedTransformable, is_symbolic, recorded_call
from pwgraph._adapters.torch.custom_op import run_as_op
from pwgraph._adapters.torch.memory import TorchMemory, is_traced
from pwgraph._adapters.torch.promotion import TorchPromotion
from pwgraph._core.devices import on_gpu
from pwgraph._core.dtypes import as_dtype, is_python_number
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._core.views import HOST, Device, View
from pwgraph._ir import ValueType
from pwgraph._runtime import Call, Executable
from pwgraph._runtime.adapter import own_arithmetic
from pwgraph._runtime.operands import examine_array, input_labels, out_labels


class TorchAdapter(TorchMemory):
    promotion = TorchPromotion()
    modes = modes

    def value_type(self, array: Any) -> ValueType:
        return _value_type(array.__class__, array.dtype, array.ndim, array.is_cuda)

    def type_key(self, array: Any) -> Callable[[Any], Any]:
        return operator.attrgetter("__class__", "dtype", "ndim", "is_cuda")

    def result_class(self, kind: type) -> type:
        return torch.Tensor if private.ignores_torch_function(kind) else kind

    def owner(self, array: Any) -> Hashable:
        if _has_no_address(array):
            return "storage", private.memory_id(array)  # Its footprint would fix its symbolic sizes.
        try:
            storage = array.untyped_storage()
            return storage.data_ptr() if storage.resizable() else None  # Foreign memory is not.
        except (RuntimeError, ValueError):  # Sparse and lazy tensors, and those of `torch.func`, have no storage.
            return None

    def footprint(self, array: Any) -> tuple[int, View] | None:
        if not _has_no_address(array):
            return super().footprint(array)
        # It has no memory. Its storage stands for the device, so that only tensors of one storage can overlap.
        device = Device("storage", private.memory_id(array))
        view = View(as_dtype(array.dtype), tuple(map(int, array.shape)), tuple(map(int, array.stride())), device)
        return (1 << 12) + int(array.storage_offset()) * view.dtype.itemsize, view

    def snapshot(self, array: Any) -> Any:
        return array.clone()

    def intercept(self, executable: Executable, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call | None:
        tensors = [value for value in (*inputs, *(outs or ())) if isinstance(value, torch.Tensor)]
        if any(map(_is_distributed, tensors)):
            return _on_shards(executable)
        if private.is_transforming() or any(map(_has_no_address, tensors)) or any(map(is_symbolic, inputs)):
            return _through(executable, partial(_transformed, executable))
        if not any(x.requires_grad for x in tensors):
            return None
        (launch, shortcut), recording = executable.prepare(inputs, outs), torch.is_grad_enabled
        if outs is not None or not all(isinstance(x, torch.Tensor) or is_python_number(x) for x in inputs):
            record = _through(executable, lambda *given: executable.run(given))
            return lambda inputs, outs: (record if recording() else launch)(inputs, outs)
        return recorded_call(executable, launch, shortcut, inputs)


ADAPTER = TorchAdapter()


@cache
def _value_type(kind: Any, dtype: Any, rank: int, on_gpu: bool) -> ValueType:
    name = own_arithmetic(kind, torch.Tensor, "__torch_function__")
    if name and not private.ignores_torch_function(kind):
        raise NotSupportedError(
            f"it is a {kind.__name__}, whose own {name} would be lost. Pass x.as_subclass(torch.Tensor)."
        )
    return ValueType(as_dtype(dtype), rank, on_gpu=on_gpu)


def _has_no_address(tensor: Any) -> bool:
    return bool(is_traced(tensor) or tensor.is_meta or private.is_transforming())


def _is_distributed(tensor: Any) -> bool:
    return isinstance(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def _on_shards(executable: Executable) -> Call:
    from pwgraph._adapters.torch.sharded import run_sharded

    record = _through(executable, lambda *given: run_sharded(executable, given))

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in (*inputs, *(outs or ()))):
            return record(inputs, outs)
        return run_sharded(executable, inputs, outs)

    return call


def _transformed(executable: Executable, *inputs: Any) -> Sequence[Any]:
    """Run a call that torch transforms or traces. `functionalize` takes only the custom op, and no gradients."""
    try:
        return FusedTransformable.apply(executable, *inputs)  # type: ignore[no-any-return]
    except RuntimeError as error:
        if "Functionalize rule" not in str(error):
            raise
    tensors = [x for x in inputs if isinstance(x, torch.Tensor)]
    if private.has_tangents() or any(map(_is_watched_below, tensors)):
        raise NotSupportedError(
            "under torch.func.functionalize, a call cannot be differentiated or mapped with vmap. Leave functionalize "
            "out, or call the plain function, which a fused one has as __wrapped__."
        )
    return run_as_op(executable, inputs)


def _is_watched_below(tensor: Any) -> bool:
    """Return whether autograd or `vmap` follows a tensor at any level of `torch.func`."""
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    inner = torch.func.debug_unwrap(tensor, recurse=False)
    return inner is not tensor and (inner.ndim != tensor.ndim or _is_watched_below(inner))


def _through(executable: Executable, apply: Callable[..., Sequence[Any]]) -> Call:
    """Return a call that gives `apply` only tensors and numbers, and writes outs with `copy_`, which torch follows."""
    labels, target_labels = input_labels(executable.source), out_labels(executable.source)

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        given = [_as_torch(label, x) for label, x in zip(labels, inputs, strict=True)]
        if outs is None:
            return list(apply(*given))
        if len({id(out) for out in outs if out is not None}) < sum(out is not None for out in outs):
            raise GraphError("one tensor is the out for two outputs, so each overlaps the other. Give each its own.")
        is_recorded = torch.is_grad_enabled() and any(isinstance(x, torch.Tensor) and x.requires_grad for x in given)
        if is_recorded or torch.compiler.is_exporting():  # An exported program may be trained later.
            given = [x.clone() if _is_overwritten(x, outs) else x for x in given]  # the backward pass reads them
        results = apply(*given) if any(isinstance(x, torch.Tensor) for x in given) else executable.run(given)
        for label, out, result in zip(target_labels, outs, results, strict=True):
            if out is not None:
                _check_out(label, out, _as_torch("the result", result))
        return [
            result if out is None else out.copy_(_as_torch("the result", result))
            for out, result in zip(outs, results, strict=True)
        ]

    return call


def _as_torch(label: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor) or is_python_number(value) or is_symbolic(value):
        return value
    adapter = examine_array(label, value).adapter
    if isinstance(value, np.ndarray | np.generic):
        return ADAPTER.from_numpy(adapter.to_numpy(value), HOST)
    with on_gpu(value.device.id):  # Only CuPy's arrays are left.
        return torch.from_dlpack(value)


def _is_overwritten(value: Any, outs: Sequence[Any]) -> bool:
    return isinstance(value, torch.Tensor) and any(
        isinstance(out, torch.Tensor) and (out is value or private.share_storage(out, value)) for out in outs
    )


def _check_out(label: str, out: Any, result: Any) -> None:
    if not isinstance(out, torch.Tensor):
        raise NotSupportedError(
            f"{label} is not a torch tensor, so it cannot carry a gradient. Pass a tensor, or detach the inputs."
        )
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        raise GraphError(
            f"{label} is {out.dtype} {tuple(out.shape)}, but the result is {result.dtype} {tuple(result.shape)}. "
            "Pass that type and shape."
        )
    if torch.is_grad_enabled() and out.requires_grad and private.base_of(out).is_leaf:
        raise GraphError(f"{label} is a leaf that requires grad, or a view of one. Write to it under torch.no_grad().")

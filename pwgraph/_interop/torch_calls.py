"""The calls for torch tensors that autograd or one of torch's transforms is watching."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from pwgraph._arrays import HOST, NUMPY, library_of
from pwgraph._arrays.torch_arrays import TORCH, is_traced, is_transforming
from pwgraph._dtypes import is_python_number
from pwgraph._errors import GraphError, NotSupportedError
from pwgraph._interop.routed import RoutedRunner
from pwgraph._interop.torch_autograd import Fused, FusedTransformable, Site
from pwgraph._interop.torch_types import is_symbolic
from pwgraph._runtime import Call
from pwgraph._runtime.operands import examine_array


def watched_call(runner: RoutedRunner, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call | None:
    """None where a plain launch loses nothing."""
    tensors = [value for value in (*inputs, *(outs or ())) if isinstance(value, torch.Tensor)]
    if is_transforming() or any(is_traced(x) for x in tensors) or any(map(is_symbolic, inputs)):
        return _through(runner, lambda *given: FusedTransformable.apply(runner, *given))
    if not any(x.requires_grad for x in tensors):
        return None
    launch, recording = runner.prepare(inputs, outs), torch.is_grad_enabled
    if outs is not None or not all(isinstance(x, torch.Tensor) or is_python_number(x) for x in inputs):
        record = _through(runner, lambda *given: runner.run(given))
        return lambda inputs, outs: (record if recording() else launch)(inputs, outs)
    site, apply = Site(runner, launch, inputs), Fused.apply
    return lambda inputs, outs: list(apply(site, *inputs)) if recording() else launch(inputs, None)


def _through(runner: RoutedRunner, apply: Callable[..., Sequence[Any]]) -> Call:
    """Gives `apply` nothing but tensors and numbers, and writes outs with `copy_`, which torch can follow."""
    program = runner.program

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        given = [_as_torch(f"input {spec.name!r}", x) for spec, x in zip(program.inputs, inputs, strict=True)]
        if outs is None:
            return list(apply(*given))
        if len({id(out) for out in outs if out is not None}) < sum(out is not None for out in outs):
            raise GraphError("one tensor is the out for two outputs, so each overlaps the other. Give each its own.")
        if torch.is_grad_enabled() and any(isinstance(x, torch.Tensor) and x.requires_grad for x in given):
            given = [x.clone() if _is_overwritten(x, outs) else x for x in given]  # the backward pass reads them
        results = apply(*given) if any(isinstance(x, torch.Tensor) for x in given) else runner.run(given)
        for value, out, result in zip(program.outputs, outs, results, strict=True):
            if out is not None:
                _check_out(f"the out for {program.label(value)}", out, _as_torch("the result", result))
        return [
            result if out is None else out.copy_(_as_torch("the result", result))
            for out, result in zip(outs, results, strict=True)
        ]

    return call


def _as_torch(label: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor) or is_python_number(value) or is_symbolic(value):
        return value
    examine_array(label, value)
    return (
        TORCH.from_numpy(NUMPY.to_numpy(np.asarray(value)), HOST)
        if library_of(value) is NUMPY
        else torch.from_dlpack(value)
    )


def _is_overwritten(value: Any, outs: Sequence[Any]) -> bool:
    return isinstance(value, torch.Tensor) and any(
        isinstance(out, torch.Tensor) and (out is value or torch._C._is_alias_of(out, value)) for out in outs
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
    if torch.is_grad_enabled() and out.requires_grad and (out if out._base is None else out._base).is_leaf:
        raise GraphError(f"{label} is a leaf that requires grad, or a view of one. Write to it under torch.no_grad().")

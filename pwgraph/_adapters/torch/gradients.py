"""Runs a graph's derivatives on torch tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from pwgraph._adapters.torch import private
from pwgraph._core.dtypes import as_dtype
from pwgraph._ir import ValueType
from pwgraph._runtime import Executable, transforms
from pwgraph._runtime.operands import types_and_shapes


def saveable(tensor: Any) -> Any:
    """torch saves no tensor that was made in inference mode, as that has no version counter."""
    return tensor.clone() if tensor.is_inference() else tensor


def save(ctx: Any, inputs: Sequence[Any]) -> list[Any]:
    """Keep a call's tensors and numbers for the backward pass, and return the tensors, with None for each number."""
    tensors = [saveable(value) if isinstance(value, torch.Tensor) else None for value in inputs]
    ctx.numbers = [None if isinstance(value, torch.Tensor) else value for value in inputs]
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)
    return tensors


def saved(ctx: Any) -> list[Any]:
    return [number if x is None else x for x, number in zip(ctx.saved_tensors, ctx.numbers, strict=True)]


def dense(derivative: Any) -> Any:
    """Return a derivative with memory for each element. torch chooses its form, so the caller could not change that."""
    if derivative.layout is not torch.strided:
        return derivative.to_dense()
    return torch.zeros_like(derivative) if private.is_zero_without_memory(derivative) else derivative


class Backward(transforms.Backward):
    """The backward pass, with torch's None for a gradient that is absent."""

    __slots__ = ()

    @staticmethod
    def of(
        executable: Executable, inputs: Sequence[Any], needed: Sequence[bool], gradients: Sequence[Any]
    ) -> "Backward":
        types, shapes = types_and_shapes(executable.source, inputs)
        return Backward(*transforms.backward_of(executable, types, shapes, needed, [x is not None for x in gradients]))

    def run(self, inputs: Sequence[Any], gradients: Sequence[Any]) -> list[Any]:
        """Return the gradient of each input, or None."""
        executable, given = self.executable, list(inputs)
        for gradient in gradients:
            if gradient is not None:
                given.append(dense(gradient))
        results = executable.run(given) if executable.source.output_specs else []
        found: list[Any] = [None] * len(inputs)
        for position, output in self.gradients.items():  # Autograd itself moves the gradient of a 0-d host tensor.
            found[position] = torch.zeros_like(inputs[position]) if output is None else results[output]
        return found


def tangents_of(
    executable: Executable, inputs: Sequence[Any], tangents: Sequence[Any], outputs: Sequence[Any]
) -> list[Any]:
    """Return the tangent of each output, or None. `outputs` are their torch dtypes."""
    if not any(dtype.is_floating_point for dtype in outputs):
        return [None] * len(outputs)
    given = tuple(None if x is None else ValueType(as_dtype(x.dtype), x.ndim) for x in tangents)
    forward = transforms.forward_of(executable, types_and_shapes(executable.source, inputs)[0], given)
    results = iter(forward.run([*inputs, *(dense(tangent) for tangent in tangents if tangent is not None)]))
    return [next(results) if dtype.is_floating_point else None for dtype in outputs]

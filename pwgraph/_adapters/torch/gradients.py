"""Runs a graph's derivatives on torch tensors. Each is one more graph, so it can be differentiated in turn."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from pwgraph._core.dtypes import as_dtype
from pwgraph._ir import IR, Function, ValueType
from pwgraph._ir.gradient import pullback, pushforward
from pwgraph._runtime import Executable, executable_for
from pwgraph._runtime.operands import types_and_shapes


class Backward(NamedTuple):
    """The backward pass for one choice of types, shapes and gradients."""

    executable: Executable
    parts: tuple[tuple[int, ...] | None, ...]

    @staticmethod
    def of(
        executable: Executable, inputs: Sequence[Any], needed: Sequence[bool], gradients: Sequence[Any]
    ) -> "Backward":
        wanted = [x.shape if need else None for x, need in zip(inputs, needed, strict=True)]
        given = [None if gradient is None else gradient.shape for gradient in gradients]
        # Only which shapes are equal matters, so each stands as its first position: a symbolic size has no hash.
        shapes = wanted + given
        classes = tuple(None if shape is None else shapes.index(shape) for shape in shapes)
        return _backward(
            executable, types_and_shapes(executable.source, inputs)[0], classes[: len(wanted)], classes[len(wanted) :]
        )

    def run(self, inputs: Sequence[Any], gradients: Sequence[Any]) -> list[Any]:
        """Return the gradient of each input, or None."""
        executable = self.executable
        results = (
            executable.run([*inputs, *[g for g in gradients if g is not None]])
            if executable.source.output_specs
            else []
        )
        found: list[Any] = []
        for value, parts in zip(inputs, self.parts, strict=True):
            total = None
            for part in parts or ():
                result = results[part]
                if result.shape != value.shape:
                    result = result.sum_to_size(value.shape)
                total = result if total is None else total + result
            # Autograd itself converts a gradient to its input's type, and moves that of a 0-d host tensor.
            found.append(torch.zeros_like(value) if parts == () else total)
        return found


@lru_cache(maxsize=256)
def _backward(
    executable: Executable, types: tuple[ValueType, ...], wanted: tuple[int | None, ...], given: tuple[int | None, ...]
) -> Backward:
    ir, parts = pullback(executable.specialize(types), wanted, given)
    return Backward(_derived(executable, ir), parts)


def _derived(executable: Executable, ir: IR) -> Executable:
    source = executable.source
    return executable_for(Function.of(ir, source.name, source.input_specs), executable.backend)


def tangents_of(
    executable: Executable, inputs: Sequence[Any], tangents: Sequence[Any], outputs: Sequence[Any]
) -> list[Any]:
    """Return the tangent of each output, or None. `outputs` are their torch dtypes."""
    if not any(dtype.is_floating_point for dtype in outputs):
        return [None] * len(outputs)
    given = tuple(None if x is None else ValueType(as_dtype(x.dtype), x.ndim) for x in tangents)
    forward = _forward(executable, types_and_shapes(executable.source, inputs)[0], given)
    results = iter(forward.run([*inputs, *(tangent for tangent in tangents if tangent is not None)]))
    return [next(results) if dtype.is_floating_point else None for dtype in outputs]


@lru_cache(maxsize=256)
def _forward(executable: Executable, types: tuple[ValueType, ...], given: tuple[ValueType | None, ...]) -> Executable:
    return _derived(executable, pushforward(executable.specialize(types), given))

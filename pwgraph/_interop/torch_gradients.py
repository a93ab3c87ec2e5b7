"""Runs a program's derivatives on torch tensors. Each is one more program, so it can be differentiated in turn."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from pwgraph._dtypes import Shape
from pwgraph._interop.routed import RoutedRunner
from pwgraph._interop.torch_types import input_types
from pwgraph._program import InputType
from pwgraph._program.derivative import pullback, pushforward


class Backward(NamedTuple):
    """The backward pass for one choice of types, shapes and gradients."""

    runner: RoutedRunner
    parts: tuple[tuple[int, ...] | None, ...]

    @staticmethod
    def of(runner: RoutedRunner, inputs: Sequence[Any], needed: Sequence[bool], gradients: Sequence[Any]) -> "Backward":
        wanted = [x.shape if need else None for x, need in zip(inputs, needed, strict=True)]
        given = [None if gradient is None else gradient.shape for gradient in gradients]
        # Only which shapes are equal matters, so each stands as its first place: a symbolic size has no hash.
        shapes = wanted + given
        classes = tuple(None if shape is None else (shapes.index(shape),) for shape in shapes)
        return _backward(runner, input_types(inputs), classes[: len(wanted)], classes[len(wanted) :])

    def run(self, inputs: Sequence[Any], gradients: Sequence[Any]) -> list[Any]:
        """The gradient of each input, or None."""
        runner = self.runner
        results = runner.run([*inputs, *[g for g in gradients if g is not None]]) if runner.program.outputs else []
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
    runner: RoutedRunner,
    types: tuple[InputType, ...],
    wanted: tuple[Shape | None, ...],
    given: tuple[Shape | None, ...],
) -> Backward:
    program, parts = pullback(runner.program, types, wanted, given)
    return Backward(runner.sibling(program), parts)


def tangents_of(
    runner: RoutedRunner, inputs: Sequence[Any], tangents: Sequence[Any], outputs: Sequence[Any]
) -> list[Any]:
    """Forward mode: the tangent of each output, or None. `outputs` are their torch types."""
    given = tuple(tangent is not None for tangent in tangents)
    if not any(element.is_floating_point for element in outputs):
        return [None] * len(outputs)
    forward = _forward(runner, input_types(inputs), given)
    results = iter(forward.run([*inputs, *(tangent for tangent in tangents if tangent is not None)]))
    return [next(results) if element.is_floating_point else None for element in outputs]


@lru_cache(maxsize=256)
def _forward(runner: RoutedRunner, types: tuple[InputType, ...], given: tuple[bool, ...]) -> RoutedRunner:
    return runner.sibling(pushforward(runner.program, types, given))

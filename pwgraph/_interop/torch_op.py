"""The one custom op that stands for every program where torch traces."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from pwgraph._arrays import View
from pwgraph._arrays.torch_arrays import torch_type
from pwgraph._errors import GraphError, NotSupportedError
from pwgraph._interop.routed import RoutedRunner
from pwgraph._interop.torch_types import input_shapes, input_types
from pwgraph._program import infer_shapes, lower
from pwgraph._runtime import Runner
from pwgraph._runtime.runner import output_view

_TRACED: dict[str, tuple[Runner, tuple[bool, ...]]] = {}
"""By key, the runner and which of its inputs are tensors. Compiled code holds only the key, so none is dropped."""


def run_as_op(runner: RoutedRunner, inputs: Sequence[Any]) -> list[Any]:
    """Inputs are tensors and numbers. The op has no derivative of its own."""
    are_tensors = tuple(isinstance(value, torch.Tensor) for value in inputs)
    tensors = [value for value in inputs if isinstance(value, torch.Tensor)]
    numbers = [value for value in inputs if not isinstance(value, torch.Tensor)]
    return list(torch.ops.pwgraph.run(_key(runner, are_tensors), tensors, numbers))


@lru_cache(maxsize=256)
def _key(runner: RoutedRunner, are_tensors: tuple[bool, ...]) -> str:
    """It follows from the content alone, as torch's caches on disk outlive the process."""
    key = hashlib.sha256(repr((runner.program, runner.backend, are_tensors)).encode()).hexdigest()[:32]
    _TRACED.setdefault(key, (runner.unrouted, are_tensors))
    return key


def _arguments(key: str, tensors: Sequence[Any], numbers: Sequence[Any]) -> tuple[Runner, list[Any]]:
    if key not in _TRACED:
        raise NotSupportedError("this pwgraph op was traced in another process. Compile or export the model again.")
    runner, are_tensors = _TRACED[key]
    sources = iter(numbers), iter(tensors)
    return runner, [next(sources[is_tensor]) for is_tensor in are_tensors]


def _run(key: str, tensors: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
    runner, inputs = _arguments(key, tensors, numbers)
    return runner.run(inputs)


def _run_fake(key: str, tensors: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
    """Lays the outputs out with the function that lays out the real ones."""
    runner, inputs = _arguments(key, tensors, numbers)
    program, types = runner.program, input_types(inputs)
    devices = {x.device for x in tensors if x.device.type != "cpu" or x.numel() != 1} or {tensors[0].device}
    if len(devices) > 1:
        raise GraphError(f"the inputs are on {' and '.join(sorted(map(str, devices)))}. Move them to one device.")
    [device] = devices
    shapes, lowered = infer_shapes(program, input_shapes(program, inputs)), lower(program, types)
    views = [
        View(types[index].data_type, shapes[index], inputs[index].stride())
        for index in lowered.arrays
        if isinstance(inputs[index], torch.Tensor)
    ]
    outputs = [
        output_view(program, value, View(lowered.typed.values[result].data_type, shapes[value], ()), views)
        for value, result in zip(program.outputs, lowered.typed.outputs, strict=True)
    ]
    return [torch.empty_strided(x.shape, x.strides, dtype=torch_type(x.data_type), device=device) for x in outputs]


_OP = torch.library.custom_op(
    "pwgraph::run", _run, mutates_args=(), schema="(str key, Tensor[] tensors, Scalar[] numbers) -> Tensor[]"
)
_OP.register_fake(_run_fake)

"""A program as a node of torch's autograd graph. It saves its inputs and nothing else."""

from collections.abc import Sequence
from typing import Any

import torch

from pwgraph._arrays.torch_arrays import is_recording_ops, is_traced
from pwgraph._dtypes import KIND, Kind
from pwgraph._interop.routed import RoutedRunner
from pwgraph._interop.torch_gradients import Backward, tangents_of
from pwgraph._interop.torch_op import run_as_op
from pwgraph._interop.torch_types import input_shapes, input_types, is_symbolic
from pwgraph._program import Program, infer_shapes
from pwgraph._program.derivative import DETACHED, UNRECORDED
from pwgraph._program.lower import types_for
from pwgraph._program.rewrite import batched, inputs_behind
from pwgraph._runtime import Call


def _save(ctx: Any, inputs: Sequence[Any]) -> list[Any]:
    tensors = [value if isinstance(value, torch.Tensor) else None for value in inputs]
    ctx.numbers = [None if isinstance(value, torch.Tensor) else value for value in inputs]
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)
    return tensors


def _saved(ctx: Any) -> list[Any]:
    return [number if x is None else x for x, number in zip(ctx.saved_tensors, ctx.numbers, strict=True)]


def _constant_outputs(program: Program, inputs: Sequence[Any]) -> list[int]:
    """Those that no gradient can pass through. A running mean among them must not keep each step's graph alive."""
    watched = [getattr(value, "requires_grad", False) for value in inputs]
    types = types_for(program, input_types(inputs))
    for node, found in zip(program.nodes, types.values[len(inputs) :], strict=True):
        operands = node.operands[node.name == UNRECORDED :]
        passes = node.name != DETACHED and found is not None and KIND[found.data_type] is Kind.FLOAT
        watched.append(passes and any(watched[x] for x in operands if isinstance(x, int)))
    return [slot for slot, value in enumerate(program.outputs) if not watched[value]]


class Site:
    """What calls with one signature share."""

    def __init__(self, runner: RoutedRunner, launch: Call, inputs: Sequence[Any]) -> None:
        self.runner = runner
        self.launch = launch
        self.backwards: dict[tuple[bool, ...], Backward] = {}
        self.constant = _constant_outputs(runner.program, inputs)


class Fused(torch.autograd.Function):  # type: ignore[misc]
    """For plain tensors in eager mode. Without `setup_context`, torch applies it several times faster."""

    @staticmethod
    def forward(ctx: Any, site: Site, *inputs: Any) -> tuple[Any, ...]:
        ctx.site = site
        _save(ctx, inputs)
        results = site.launch(inputs, None)
        if site.constant:
            ctx.mark_non_differentiable(*[results[slot] for slot in site.constant])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        site, inputs, absent = ctx.site, _saved(ctx), tuple([gradient is None for gradient in gradients])
        backward = site.backwards.get(absent)
        if backward is None:
            backward = site.backwards[absent] = Backward.of(site.runner, inputs, ctx.needs_input_grad[1:], gradients)
        return None, *backward.run(inputs, gradients)


class FusedTransformable(torch.autograd.Function):  # type: ignore[misc]
    """For forward mode, `torch.func` and tracing."""

    @staticmethod
    def forward(runner: RoutedRunner, *inputs: Any) -> tuple[Any, ...]:
        traced = any(is_traced(x) if isinstance(x, torch.Tensor) else is_symbolic(x) for x in inputs)
        return tuple(run_as_op(runner, inputs) if traced or is_recording_ops() else runner.unrouted.run(inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.runner, ctx.output_types = inputs[0], [result.dtype for result in output]
        ctx.save_for_forward(*_save(ctx, inputs[1:]))
        constant = [slot for slot, result in enumerate(output) if not result.is_floating_point()]
        if torch.autograd.forward_ad._current_level < 0 and not torch._C._are_functorch_transforms_active():
            constant = _constant_outputs(ctx.runner.program, inputs[1:])  # `requires_grad` tells all there is
        ctx.mark_non_differentiable(*[output[slot] for slot in constant])

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        inputs = _saved(ctx)
        return None, *Backward.of(ctx.runner, inputs, ctx.needs_input_grad[1:], gradients).run(inputs, gradients)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        return tuple(tangents_of(ctx.runner, _saved(ctx), tangents, ctx.output_types))

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], runner: RoutedRunner, *inputs: Any) -> tuple[Any, Any]:
        """The batch becomes a new first axis, so it is still one launch."""
        program, moved = runner.program, list(inputs)
        mapped = frozenset(index for index, axis in enumerate(axes[1:]) if axis is not None)
        given = input_shapes(program, inputs)
        for index in mapped:
            moved[index] = inputs[index].movedim(axes[index + 1], 0)
            given[index] = tuple(moved[index].shape[1:])
        shapes = infer_shapes(program, given)
        rank = max(map(len, shapes))
        for index in mapped:
            moved[index] = moved[index][(slice(None), *[None] * (rank - len(shapes[index])))]
        results = runner.sibling(batched(program, shapes, mapped, rank + 1)).run(moved)
        behind = inputs_behind(program)
        out_axes = tuple(0 if behind[value] & mapped else None for value in program.outputs)
        return tuple(
            result if axis is None else result.squeeze(tuple(range(1, 1 + rank - len(shapes[value]))))
            for result, axis, value in zip(results, out_axes, program.outputs, strict=True)
        ), out_axes

"""A graph as a node of torch's autograd graph. It saves its inputs and nothing else."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from pwgraph._adapters.torch import private
from pwgraph._adapters.torch.custom_op import run_as_op
from pwgraph._adapters.torch.gradients import Backward, dense, save, saveable, saved, tangents_of
from pwgraph._adapters.torch.memory import is_traced
from pwgraph._adapters.torch.parts import Parts, needs_parts
from pwgraph._core.dtypes import is_python_number, scalar_dtype
from pwgraph._ir import IR
from pwgraph._ir.gradient import constant_outputs, gradient_sources
from pwgraph._runtime import Call, Executable
from pwgraph._runtime.calls import Shortcut
from pwgraph._runtime.operands import types_and_shapes
from pwgraph._runtime.transforms import batch_of


def is_symbolic(value: object) -> bool:
    """Return whether a value is torch's symbol for a number."""
    return scalar_dtype(value) is not None and not is_python_number(value)


def _gradient_problem(executable: Executable, inputs: Sequence[Any]) -> tuple[IR, list[bool]]:
    """Return a call's graph, and for each input whether it requires grad."""
    ir = executable.specialize(types_and_shapes(executable.source, inputs)[0])
    return ir, [getattr(value, "requires_grad", False) for value in inputs]


class Site:
    """What the backward passes of all calls with one signature share."""

    def __init__(self, executable: Executable, inputs: Sequence[Any], sources: Sequence[frozenset[int]]) -> None:
        self.executable = executable
        self.backwards: dict[tuple[type, ...], Backward] = {}
        """By the classes of the outputs' gradients, which tell the absent ones."""
        self.constant = [position for position, reached in enumerate(sources) if not reached]
        """The outputs that no gradient passes through. A running mean must not keep each step's graph alive."""
        self.has_numbers = not all(isinstance(value, torch.Tensor) for value in inputs)
        self.all_require_grad = all(getattr(value, "requires_grad", False) for value in inputs)


class Fused(torch.autograd.Function):  # type: ignore[misc]
    """The node for plain tensors in eager mode. It is given results that have been computed already.

    Without `setup_context`, torch applies it several times faster.
    """

    @staticmethod
    def forward(ctx: Any, made: tuple[Site, list[Any]], *inputs: Any) -> tuple[Any, ...]:
        site, results = made
        ctx.site = site
        if site.has_numbers:
            save(ctx, inputs)
        else:
            ctx.save_for_backward(*(inputs if site.all_require_grad else map(saveable, inputs)))
            ctx.set_materialize_grads(False)
        if site.constant:
            ctx.mark_non_differentiable(*[results[position] for position in site.constant])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        site, classes = ctx.site, tuple(map(type, gradients))
        inputs = saved(ctx) if site.has_numbers else ctx.saved_tensors
        backward = site.backwards.get(classes)
        if backward is None:
            backward = site.backwards[classes] = Backward.of(
                site.executable, inputs, ctx.needs_input_grad[1:], gradients
            )
        return None, *backward.run(inputs, gradients)


_apply = private.bare_apply(Fused)


def _history_of(executable: Executable, inputs: Sequence[Any]) -> tuple[Any, Callable[..., Any]]:
    """Return what calls of one signature share, and the function that gives their results a history."""
    ir, requires_grad = _gradient_problem(executable, inputs)
    sources = gradient_sources(ir, requires_grad)
    if getattr(executable.source, "follows_library", False) and needs_parts(ir, sources):
        return Parts(executable, ir, sources), Parts.apply
    return Site(executable, inputs, sources), _apply


def recorded_call(executable: Executable, launch: Call, shortcut: Shortcut | None, inputs: Sequence[Any]) -> Call:
    """Return the call without outs for tensors that require grad. `launch` and `shortcut` know nothing of autograd.

    In inference mode torch records nothing, even where grad is enabled.
    """
    site, apply = _history_of(executable, inputs)
    has_grad, is_inferring = torch.is_grad_enabled, torch.is_inference_mode_enabled

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        if not has_grad():
            return launch(inputs, None)
        if shortcut:
            results = launch(inputs, None)
        else:
            with torch.no_grad():  # It may work on copies, and then runs the executable again.
                results = launch(inputs, None)
        return results if is_inferring() else list(apply((site, results), *inputs))

    if shortcut:

        def guarded(inputs: Sequence[Any]) -> list[Any] | None:
            results = shortcut(inputs)
            if results and has_grad() and not is_inferring():
                return list(apply((site, results), *inputs))
            return results

        call.shortcut = guarded  # type: ignore[attr-defined]
    return call


class FusedTransformable(torch.autograd.Function):  # type: ignore[misc]
    """The node for forward mode, `torch.func` and tracing."""

    @staticmethod
    def forward(executable: Executable, *inputs: Any) -> tuple[Any, ...]:
        traced = any(is_traced(x) or x.is_meta if isinstance(x, torch.Tensor) else is_symbolic(x) for x in inputs)
        if traced or private.dispatch_modes():
            return tuple(run_as_op(executable, inputs))
        # A wrapper of `torch.func` may have hidden a derivative that has no memory.
        given = [dense(x) if isinstance(x, torch.Tensor) and private.is_zero_without_memory(x) else x for x in inputs]
        return tuple(executable.unintercepted.run(given))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.executable, ctx.output_types = inputs[0], [result.dtype for result in output]
        ctx.save_for_forward(*save(ctx, inputs[1:]))
        constant = [position for position, result in enumerate(output) if not result.is_floating_point()]
        if not private.is_transforming(dispatch=False):  # Then `requires_grad` tells all there is.
            constant = constant_outputs(*_gradient_problem(ctx.executable, inputs[1:]))
        ctx.mark_non_differentiable(*[output[position] for position in constant])

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        # The function that `torch.func.vjp` returns is called after that transform has ended.
        inputs = [private.unwrap_if_dead(x) if isinstance(x, torch.Tensor) else x for x in saved(ctx)]
        return None, *Backward.of(ctx.executable, inputs, ctx.needs_input_grad[1:], gradients).run(inputs, gradients)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        return tuple(tangents_of(ctx.executable, saved(ctx), tangents, ctx.output_types))

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], executable: Executable, *inputs: Any) -> tuple[Any, Any]:
        """Make the batch a new first axis, so that the call is still one launch."""
        moved, (given, shapes) = list(inputs), types_and_shapes(executable.source, inputs)
        types = list(given)
        mapped = frozenset(position for position, axis in enumerate(axes[1:]) if axis is not None)
        for position in mapped:
            moved[position] = inputs[position].movedim(axes[position + 1], 0)
            shapes[position] = tuple(moved[position].shape[1:])
            types[position] = types[position]._replace(rank=len(shapes[position]))
        batch = batch_of(executable, tuple(types), shapes, mapped)
        for position in mapped:
            for axis in batch.added_axes(types[position].rank):
                moved[position] = moved[position].unsqueeze(axis)
        results = batch.executable.run(moved)
        return tuple(x.squeeze(batch.spare_axes(n, x.ndim)) for n, x in enumerate(results)), batch.batch_axes

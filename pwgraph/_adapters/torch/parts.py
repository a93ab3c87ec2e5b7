"""Autograd's nodes for a call whose results depend on different inputs.

torch enters every input of a node that it reaches: it calls that input's hooks, and walks its graph. So there is one
node, a *part*, for each set of inputs that the same results depend on. Each input's gradient still comes from one
graph, and has the bits that a single node would give.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from pwgraph._adapters.torch import private
from pwgraph._adapters.torch.gradients import Backward, save, saved
from pwgraph._runtime import Executable


class _Part(NamedTuple):
    outputs: tuple[int, ...]
    inputs: tuple[int, ...]


class Parts:
    """What the backward passes of all calls with one signature share."""

    def __init__(self, executable: Executable, sources: Sequence[frozenset[int]]) -> None:
        """`sources` has, for each output, the positions of the inputs that its gradient can reach."""
        by_outputs: dict[tuple[int, ...], list[int]] = {}
        for position in sorted(frozenset().union(*sources)):
            by_outputs.setdefault(tuple(n for n, x in enumerate(sources) if position in x), []).append(position)
        # torch runs the newest node first, so the part with the most outputs can do the work of others.
        self._parts = [_Part(outputs, tuple(by_outputs[outputs])) for outputs in sorted(by_outputs, key=len)]
        self._within = {part: [x for x in self._parts if set(x.outputs) < set(part.outputs)] for part in self._parts}
        self._is_shared = [sum(n in part.outputs for part in self._parts) > 1 for n in range(len(sources))]
        self._executable = executable
        self._backwards: dict[tuple[Any, ...], Backward] = {}

    @staticmethod
    def apply(made: tuple["Parts", list[Any]], *inputs: Any) -> list[Any]:
        """Give some results their history. One that is in several parts gets a node that leads to each of them."""
        parts, results = made
        aliases: list[list[Any]] = [[] for _ in results]
        done: dict[_Part, _Done] = {}
        for part in parts._parts:
            own = [results[n].detach() if parts._is_shared[n] else results[n] for n in part.outputs]
            linked = _apply_part((parts, part, done, inputs, own), *[inputs[n] for n in part.inputs])
            for position, result in zip(part.outputs, linked, strict=True):
                aliases[position].append(result)
        return [
            _apply_fork([result], *others) if len(others) > 1 else result
            for result, others in zip(results, aliases, strict=True)
        ]

    def backward(self, ctx: Any, given: Sequence[Any]) -> list[Any]:
        """Return the gradients of a part's inputs. The same kernel finds those of the parts that need no more."""
        part, done = ctx.part, ctx.done
        found: _Done | None = done.pop(part, None)
        if found and all(x is y for x, y in zip(found.given, given, strict=True)):
            return found.gradients
        inputs, by_output = saved(ctx), dict(zip(part.outputs, given, strict=True))
        gradients = list(map(by_output.get, range(len(self._is_shared))))
        within = () if torch.is_grad_enabled() else self._within[part]  # What has a history must not be kept here.
        others = [x for x in within if any(gradients[n] is not None for n in x.outputs)]
        key = part, *others, *map(type, gradients)
        if key not in self._backwards:
            wanted = [any(n in x.inputs for x in (part, *others)) for n in range(len(inputs))]
            self._backwards[key] = Backward.of(self._executable, inputs, wanted, gradients)
        results = self._backwards[key].run(inputs, gradients)
        for other in others:
            done[other] = _Done([gradients[n] for n in other.outputs], [results[n] for n in other.inputs])
        return [results[n] for n in part.inputs]


class _Done(NamedTuple):
    """A part's backward pass, which another part has run for it."""

    given: list[Any]
    gradients: list[Any]


class FusedPart(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, made: tuple[Any, ...], *own_inputs: Any) -> tuple[Any, ...]:
        ctx.parts, ctx.part, ctx.done, inputs, results = made
        save(ctx, inputs)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        return None, *ctx.parts.backward(ctx, gradients)


class FusedFork(torch.autograd.Function):  # type: ignore[misc]
    """Hands a result's gradient to several parts."""

    @staticmethod
    def forward(ctx: Any, result: list[Any], *aliases: Any) -> Any:
        ctx.count = len(aliases)
        ctx.set_materialize_grads(False)
        return result[0]

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        return None, *[gradient] * ctx.count


_apply_part, _apply_fork = private.bare_apply(FusedPart), private.bare_apply(FusedFork)

"""Autograd's nodes for a call whose results depend on different inputs.

torch enters every input of a node that it reaches: it calls that input's hooks, and walks its graph. So there is one
node, a *part*, for each set of inputs that the same results depend on. Each input's gradient still comes from one
graph, so torch adds no rounded parts of it.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from pwgraph._adapters.torch import private
from pwgraph._adapters.torch.gradients import Backward, save, saved
from pwgraph._ir import IR
from pwgraph._runtime import Executable
from pwgraph._runtime.transforms import for_outputs


class _Part:
    """Some results, and the inputs that the gradients of just those results reach."""

    def __init__(self, executable: Executable, ir: IR, outputs: Sequence[int], inputs: Sequence[int]) -> None:
        self.outputs, self.inputs = outputs, inputs
        self.executable, self.reads = for_outputs(executable, ir, outputs)
        """It gives only these outputs, from the inputs at these positions."""
        self.within: list[_Part] = []
        """The parts whose outputs are among these."""
        self._backwards: dict[tuple[Any, ...], Backward] = {}

    def backward(self, ctx: Any, given: Sequence[Any]) -> list[Any]:
        """Return the gradients of the inputs. The same graph finds those of the parts within this one."""
        found: _Done | None = ctx.done.pop(self, None)
        this_pass = private.backward_pass_id()
        if found and found.pass_id == this_pass and all(map(operator.is_, found.given, given)):
            return found.gradients
        values, by_output = saved(ctx), dict(zip(self.outputs, given, strict=True))
        # A gradient with a history may lead back to this node, which would then never be freed.
        within = () if this_pass is None or torch.is_grad_enabled() else self.within
        others = [part for part in within if any(by_output[n] is not None for n in part.outputs)]
        key = *others, *map(type, given)
        if key not in self._backwards:
            wanted = {n for part in (self, *others) for n in part.inputs}
            self._backwards[key] = Backward.of(self.executable, values, [n in wanted for n in self.reads], given)
        by_input = dict(zip(self.reads, self._backwards[key].run(values, given), strict=True))
        for part in others:
            ctx.done[part] = _Done(this_pass, [by_output[n] for n in part.outputs], [by_input[n] for n in part.inputs])
        return [by_input[n] for n in self.inputs]


class _Done(NamedTuple):
    """A part's backward pass, which another part has run for it."""

    pass_id: int | None
    given: list[Any]
    gradients: list[Any]


def needs_parts(ir: IR, sources: Sequence[frozenset[int]]) -> bool:
    """Return whether a single node would reach or save an input that some result with a history does not need."""
    recorded = [output for output, reached in zip(ir.outputs, sources, strict=True) if reached]
    return len(set(filter(None, sources))) > 1 or 0 < len(ir.input_dependencies(recorded)) < len(ir.inputs)


class Parts:
    """What the backward passes of all calls with one signature share."""

    def __init__(self, executable: Executable, ir: IR, sources: Sequence[frozenset[int]]) -> None:
        """`sources` has, for each output, the positions of the inputs that its gradient can reach."""
        by_outputs: dict[tuple[int, ...], list[int]] = {}
        for position in sorted(frozenset().union(*sources)):
            by_outputs.setdefault(tuple(n for n, x in enumerate(sources) if position in x), []).append(position)
        # torch runs the newest node first, so the part with the most outputs can do the work of others.
        self._parts = [_Part(executable, ir, outputs, by_outputs[outputs]) for outputs in sorted(by_outputs, key=len)]
        for part in self._parts:
            part.within = [other for other in self._parts if set(other.outputs) < set(part.outputs)]
        self._read_by_others = sorted(
            {n for part in self._parts for n in part.reads if n not in part.inputs} & frozenset().union(*sources)
        )
        self._is_shared = [sum(n in outputs for outputs in by_outputs) > 1 for n in range(len(sources))]

    @staticmethod
    def apply(made: tuple["Parts", list[Any]], *inputs: Any) -> list[Any]:
        """Give some results their history. One that is in several parts gets a node that leads to each of them."""
        parts, results = made
        aliases: list[list[Any]] = [[] for _ in results]
        done: dict[_Part, _Done] = {}
        linked_to = list(inputs)
        for position in parts._read_by_others:  # An older node holds back its gradient, as a hook may then change it.
            linked_to[position] = inputs[position][...]
        for part in parts._parts:
            own = [results[n].detach() if parts._is_shared[n] else results[n] for n in part.outputs]
            values = [inputs[n] for n in part.reads]
            linked = _apply_part((part, done, values, own), *[linked_to[n] for n in part.inputs])
            for position, result in zip(part.outputs, linked, strict=True):
                aliases[position].append(result)
        return [
            _apply_fork([result], *others) if len(others) > 1 else result
            for result, others in zip(results, aliases, strict=True)
        ]


class FusedPart(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, made: tuple[Any, ...], *own_inputs: Any) -> tuple[Any, ...]:
        ctx.part, ctx.done, values, results = made
        save(ctx, values)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        return None, *ctx.part.backward(ctx, gradients)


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

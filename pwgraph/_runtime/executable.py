"""The executable, which runs a graph on any library's arrays. A repeated call is a lookup and a launch."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

from pwgraph._backends.choice import AUTO, warn_of_fallback
from pwgraph._core.tokens import new_token
from pwgraph._ir import Source
from pwgraph._runtime import calls
from pwgraph._runtime.adapter import Call
from pwgraph._runtime.explanation import Explanation, explanation_of
from pwgraph._runtime.families import Families
from pwgraph._runtime.operands import Form, examine, input_labels
from pwgraph._runtime.plan import plan_for
from pwgraph._runtime.registry import CALL_KEYS, adapters_among, unwrapped
from pwgraph._runtime.resolver import Resolver
from pwgraph._runtime.signatures import Signature, SignatureCache, signature_of

Solution: TypeAlias = calls.Prepared | Call
"""What runs the arguments of one signature: a launch on their own memory, or a call that unwraps or copies them."""


class Executable:
    """Runs one source on the requested backends, and keeps what it works out by the arguments' signature."""

    def __init__(self, resolver: Resolver, intercepts: bool = True) -> None:
        self.source, self.backend = resolver.source, resolver.backend
        self.token = new_token(self)
        self.specialize, self.lower = resolver.specialize, resolver.lower
        self.resolver, self._intercepts = resolver, intercepts
        self._known: SignatureCache[tuple[Call, calls.Shortcut | None, Solution | None]] = SignatureCache()
        """For each signature, the next call, its shortcut, and the solution if one has been kept."""
        self._shortcut: calls.Shortcut | None = None
        self._families = Families()
        """They are learnt only from calls that no adapter has intercepted, so a match need ask none."""
        self._met_once = self._plan_and_call, None, None

    def run(self, inputs: Sequence[Any], outs: Sequence[Any] | None = None) -> list[Any]:
        """Run on every input, and None or an entry for each output (an array to write, or None). Return the outputs."""
        shortcut = self._shortcut
        if shortcut and outs is None and (results := shortcut(inputs)):
            return results
        try:  # This is `signature_of`, without the cost of a call.
            keys = []
            for value in inputs if outs is None else (*inputs, *outs):
                keys.append(CALL_KEYS[type(value)](value))
            signature = tuple(keys)
        except RuntimeError:
            signature = None
        known = self._known.get(signature)
        if known is None:
            self._shortcut = None
            found = self._families.match(signature) if signature else None
            if found and found[0].runs_at_once:
                self._known.put(signature, self._met_once)
                return found[0].run(found[1], inputs)
            solution = self._new_solution(inputs, outs, signature)
            return self._keep_call(solution, signature, outs is not None)(inputs, outs)
        call, self._shortcut, _ = known
        return call(inputs, outs)

    def explain(self, inputs: Sequence[Any], outs: Sequence[Any] | None = None) -> Explanation:
        arrays = [unwrapped(value, label) for value, label in zip(inputs, input_labels(self.source), strict=True)]
        _, sizes, choice = self.resolver.resolve(examine(self.source, arrays, outs))
        return explanation_of([spec.name for spec in self.source.output_specs], choice, sizes)

    @cached_property
    def unintercepted(self) -> Executable:
        """The executable that asks no adapter first, and so launches on tensors whatever autograd thinks of them."""
        return Executable(self.resolver, intercepts=False)

    @cached_property
    def digest(self) -> str:
        """A name that follows from the content alone, for other libraries' caches."""
        return hashlib.sha256(repr((self.source, self.backend)).encode()).hexdigest()[:32]

    def __reduce__(self) -> tuple[Any, ...]:
        return executable_for, (self.source, self.backend)

    def prepare(self, inputs: Sequence[Any], outs: Sequence[Any] | None) -> tuple[Call, calls.Shortcut | None]:
        """Return the calls that launch on arguments of this signature, whatever an adapter would say."""
        solution = self.solution(inputs, outs)
        if not isinstance(solution, calls.Prepared):
            return solution, None
        return calls.direct_call(solution, self.run), calls.shortcut(solution, inputs) if outs is None else None

    def solution(self, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Solution:
        """Return what `unintercepted` runs for these arguments."""
        if self._intercepts:
            return self.unintercepted.solution(inputs, outs)
        signature = signature_of(inputs, outs)
        solution = self._kept_solution(signature)
        if solution is None:
            solution = self._new_solution(inputs, outs, signature)
            self._known.put(signature, (self._plan_and_call, None, solution))
        return solution

    def _plan_and_call(self, inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        signature = signature_of(inputs, outs)
        solution = self._kept_solution(signature) or self._new_solution(inputs, outs, signature)
        return self._keep_call(solution, signature, outs is not None)(inputs, outs)

    def _kept_solution(self, signature: Signature | None) -> Solution | None:
        known = self._known.get(signature)
        return known[2] if known else None

    def _new_solution(self, inputs: Sequence[Any], outs: Sequence[Any] | None, signature: Signature | None) -> Solution:
        """Ask the families, then the adapters, and only then solve the call from the start."""
        if signature and (prepared := self._families.find(signature)):
            return prepared
        for adapter in adapters_among((*inputs, *(outs or ()))) if self._intercepts else ():
            if intercepted := adapter.intercept(self, inputs, outs):
                return intercepted
        return self._solve(inputs, outs, signature)

    def _keep_call(self, solution: Solution, signature: Signature | None, has_outs: bool) -> Call:
        """Return the call that runs a solution, and keep it for the signature."""
        known = self._known
        if not isinstance(solution, calls.Prepared):
            known.put(signature, (solution, getattr(solution, "shortcut", None), solution))
            return solution
        call = calls.direct_call(solution, self.run)

        # A shortcut costs more to make than a call does, so only a signature that comes again gets one.
        def second_call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
            known.put(signature, (call, calls.shortcut(solution, inputs), solution))
            return call(inputs, outs)

        known.put(signature, (call if has_outs else second_call, None, solution))
        return call

    def _solve(self, inputs: Sequence[Any], outs: Sequence[Any] | None, signature: Signature | None) -> Solution:
        operands, resolver = examine(self.source, inputs, outs), self.resolver
        resolver.note_shapes(operands)
        lowered, sizes, choice = resolver.resolve(operands)
        warn_of_fallback(resolver.backend_names, choice)
        backend, kernel, _ = choice
        if kernel.device != operands.device:
            at_home = [view._replace(device=operands.device) for view in kernel.outputs]
            there = Executable(Resolver(self.source, backend.name), intercepts=False)
            return calls.moving_call(operands, at_home, there.run)
        if not all(x.description.addressable for x in [*operands.inputs, *operands.outs] if x and x.form is Form.ARRAY):
            return calls.copying_call(operands, self.run)
        prepared = calls.Prepared(operands, lowered, kernel, plan_for(backend, kernel, sizes, operands.adapter))
        # With other sizes, cuDNN might take what it has declined with these.
        is_always_chosen = resolver.backend_names[0] in (AUTO, backend.name) and not kernel.fixed_shapes
        has_own_strides = any(spec.stride for spec in self.source.output_specs)
        if signature and backend.fuses and is_always_chosen and not has_own_strides:
            self._families.learn(signature, prepared, resolver.schedule)
        return prepared


@lru_cache(maxsize=256)
def executable_for(source: Source, backend: str) -> Executable:
    """Return the executable that the process shares, so that a graph that is built again finds its plans."""
    return Executable(Resolver(source, backend))

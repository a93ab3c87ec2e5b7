"""Turns what a body has returned and written into an `Outcome`, or refuses it."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from pwgraph._core.errors import GraphError
from pwgraph._fuse.arguments import MOST_NESTED, items_of, rebuilt
from pwgraph._fuse.containers import Containers, Edit
from pwgraph._fuse.data_assignment import DataAssignment
from pwgraph._fuse.leaves import memory_overlap, viewable_parts
from pwgraph._fuse.outcome import FIRST_OUTPUT, Constant, Leaf, Outcome, Output, Wrapped, leaves_in
from pwgraph._fuse.plan import Write
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.recording import any_requires_grad
from pwgraph._fuse.stateless import is_immutable
from pwgraph._fuse.unused import check_unused
from pwgraph._fuse.values import Value
from pwgraph._fuse.views import detached
from pwgraph._fuse.wrappers.held import is_held
from pwgraph._runtime import adapter_of


class Returns(DataAssignment):
    containers: Containers | None = None
    """It is set if an argument is a tuple, list or dict."""
    makes_writes = True
    """It is False for `explain`."""
    named: Sequence[Any] = ()
    """The arrays and buffers that the body can reach other than as an argument."""

    def _outcome(self, returned: Any, has_out: bool) -> Outcome:
        results: list[Value] = []
        edits = self.containers.edits(self) if self.containers else ()
        is_simple = not (id(returned) in self.positions or self.is_tangled or edits)
        if type(returned) in STAND_IN_CLASSES and is_simple:
            results.append(self.value(returned))
            template = FIRST_OUTPUT
        else:
            template = self._template(returned, results, None if has_out else {})
        if self.containers and self.containers.has_stand_ins:
            self.is_repeatable &= self.containers.is_unchanged()
        new_data: Sequence[tuple[int, Any]] = ()
        if has_out and (edits or "new data" in self.notes):
            raise GraphError("out= cannot be used with a function that assigns to an argument's items or its .data.")
        if "new data" in self.notes:
            new_data = [
                (position, self._template(self.notes.get(("base", id(data)), data), results, {}))
                for position, data in self.notes["new data"].items()
            ]
        if edits:
            self.is_repeatable = False
            edits = [
                Edit(container, [(key, self._template(item, results, {})) for key, item in items], clears)
                for container, items, clears in edits
            ]
        writes = self._writes() if self.written else ()
        used = (*results, *[write.value for write in writes])
        check_unused(self.memo, self.leaves, frozenset([x._value for x in self.stand_ins]), used)
        for tensor, version in self.versions:
            if self.modes.version_of(tensor) != version:
                raise GraphError(
                    "the body writes to a tensor that a fused operation has read, through another name for it. "
                    "Pass that tensor once, as an argument, or write to it outside the function."
                )
        if self.switched_grad:
            self.modes.check_switch(self.started_with_grad, self.leaves)
        outcome = Outcome(self._plan(tuple(results), writes) if results or writes else None, template, edits, new_data)
        if "wrapped" in self.notes:
            outcome = outcome._replace(wrapped=list(self.notes["wrapped"].values()))
        if "histories apart" in self.notes and not has_out:
            self._check_histories(outcome)
        if not self.settings.is_users or self.is_torch or has_out:
            return outcome
        return self._with_scalars(outcome, returned)

    def _with_scalars(self, outcome: Outcome, returned: Any) -> Outcome:
        """Mark the outputs that NumPy gives as scalars."""
        outputs = self.notes.get("outputs")
        if outputs:
            found = [outputs[id(x)].position for x in self.stand_ins if id(x) in outputs and self.is_scalar(x)]
        else:
            is_result = outcome.template is FIRST_OUTPUT and type(returned) in STAND_IN_CLASSES
            found = [0] if is_result and self.is_scalar(returned) else []
        return outcome._replace(scalars=tuple(found)) if found else outcome

    def _check_histories(self, outcome: Outcome) -> None:
        for template in (outcome.template, *[item for edit in outcome.edits for _, item in edit.items]):
            for position in leaves_in(template):
                if self.leaves.detachment(position) in self.notes["histories apart"]:
                    raise GraphError(
                        f"{self.labels[position]!r} is returned after a write that gives it a gradient, while its "
                        "memory is also written through another view. Return a clone of it."
                    )

    def _template(self, value: Any, results: list[Value], known: dict[int, Output] | None, depth: int = 0) -> Any:
        """Return the template of a returned value, and add the values that it needs to `results`.

        `known` has the outputs so far, by stand-in. It is None if each array is to be written to an `out`.
        """
        if known is not None and not depth:
            known = self.notes.setdefault("outputs", known)
        if known is None and type(value) not in STAND_IN_CLASSES:
            value = self.lift(value)
        if is_held(value):
            return self._wrapper_template(value, results, known)
        if type(value) in STAND_IN_CLASSES:
            position = self.positions.get(id(value))
            if position is not None and known is not None and self.is_callers(position):
                return Leaf(position)
            base = self.notes.get(("base", id(value)))
            if (
                (position := self.positions.get(id(base))) is not None
                and known is not None
                and self.is_callers(position)
            ):
                return Leaf(self.positions[id(self.detached(base, detached, ".detach()"))])
            if known is not None and self._is_numpys_alone(value):
                return self._computed_apart(value)
            if known is None or id(value) not in known:
                results.append(self.value(value))
                if known is None:
                    return Output(len(results) - 1)
                known[id(value)] = Output(len(results) - 1) if len(results) > 1 else FIRST_OUTPUT
            return known[id(value)]
        if self.containers and id(value) in self.containers.originals:
            self.is_repeatable = False
            return Constant(self.containers.originals[id(value)])
        items = items_of(value)
        if items is not None and depth < MOST_NESTED:
            parts = [self._template(item, results, known, depth=depth + 1) for _, item in items]
            if any(
                type(part) is not Constant or part.value is not x
                for part, (_, x) in zip(parts, items_of(value), strict=True)
            ):
                return rebuilt(value, parts)
        self.is_repeatable &= is_immutable(value)
        return Constant(value)

    def _wrapper_template(self, stand_in: Any, results: list[Value], known: dict[int, Any] | None) -> Any:
        """A pending result joins the call's kernel, unless that would give it another library's arrays."""
        self.wrapping().check_own(stand_in)
        if known is None:
            results.append(self.leaf(self.wrappers.real(stand_in), stand_in._label))
            return Output(len(results) - 1)
        pending = stand_in._pending
        if stand_in._position is not None:
            return Leaf(stand_in._position)
        if not pending or (self._has_several_libraries() and not pending.is_shared):
            return Constant(self.wrappers.real(stand_in))
        wrapped = self.notes.setdefault("wrapped", {})
        if id(stand_in) not in wrapped:
            parts = [self._template(self.as_array(x), results, known) for x in pending.parts]
            wrapped[id(stand_in)] = Wrapped(pending.builder(self.wrappers.arguments), self.leaves.wrappers, parts)
        return Output(~list(wrapped).index(id(stand_in)))

    def _is_numpys_alone(self, stand_in: Any) -> bool:
        """Return whether a result reads only NumPy's arrays, where the call's kernel may give another library's."""
        if stand_in._value.kind is not np.ndarray or not (self.makes_writes and self._has_several_libraries()):
            return False
        return all(isinstance(self.leaves[position], np.ndarray) for position in self.value(stand_in).leaves)

    def _computed_apart(self, stand_in: Any) -> Constant:
        if ("apart", id(stand_in)) not in self.notes:
            self.notes["apart", id(stand_in)] = Constant(self.computed(stand_in))
        found: Constant = self.notes["apart", id(stand_in)]
        return found

    def _has_several_libraries(self) -> bool:
        return len({adapter_of(self.leaves[position]) for position in self.labels}) > 1

    def _writes(self) -> tuple[Write, ...]:
        if self.started_with_grad and len(self.written) > 1 and self.leaves.views:
            self._join_recorded_writes()
        for position in self.written:
            for array in () if self.may_write else [part for x in self.named for part in viewable_parts(x)]:
                if memory_overlap(array, self.leaves[position]):
                    raise GraphError(
                        f"the body writes to {self.labels[position]!r}, and can also reach its memory through a "
                        "global, a closure or an attribute. Use the argument alone, or write outside the function."
                    )
        return tuple(
            [
                Write(position, self.labels[position], x._value, ("recorded", position) in self.notes)
                for position, x in self.written.items()
            ]
        )

    def _join_recorded_writes(self) -> None:
        """torch cannot record a write to a view that was taken before another write gave its base a history."""
        roots = collections.Counter(map(self.leaves.root, self.written))
        for root in [root for root, count in roots.items() if count > 1]:
            parts = [
                x for n, x in self.written.items() if self.leaves.root(n) == root and ("recorded", n) in self.notes
            ]
            if self.leaves.ask(any_requires_grad, *sorted({n for x in parts for n in x._value.leaves})):
                self.take_whole(root)

"""One run of a fused function's body, from its arguments to what it returns."""

import gc
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from pwgraph._adapters.torch import dynamo
from pwgraph._core.errors import Error, GraphError
from pwgraph._fuse.arguments import MOST_NESTED, arrays_in, items_of, rebuilt, takes_stand_in
from pwgraph._fuse.leaves import memory_overlap
from pwgraph._fuse.memo import Value
from pwgraph._fuse.plan import Plan, Write, outs_of
from pwgraph._fuse.pools import POOLS, STAND_IN_CLASSES
from pwgraph._fuse.purity import is_immutable
from pwgraph._fuse.recording import Recording
from pwgraph._runtime.registry import required_adapter
from pwgraph._spellings.context import CURRENT


class Output(NamedTuple):
    """In a template, it stands for one of the kernel's outputs."""

    position: int


class Leaf(NamedTuple):
    """In a template, it stands for one of the call's own arrays."""

    position: int


FIRST_OUTPUT = Output(0)


class Outcome(NamedTuple):
    """All that a body asks for. It holds no stand-in and no array of the call."""

    plan: Plan | None
    template: Any
    """What the function returns, with an `Output` or a `Leaf` for each array."""
    updates: Sequence[tuple[Any, Any]] = ()
    """Each list or dict among the arguments that the body changed, with a template of its new contents."""

    @dynamo.never_traced
    def run(self, leaves: Sequence[Any], out: Any) -> Any:
        outputs = self.plan.run(leaves, out) if self.plan else outs_of(out, 0)
        for container, template in self.updates:
            container.clear()
            (container.update if type(container) is dict else container.extend)(_filled(template, leaves, outputs))
        return outputs[0] if self.template is FIRST_OUTPUT else _filled(self.template, leaves, outputs)


def _filled(template: Any, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
    if type(template) in (Output, Leaf):
        return (outputs if type(template) is Output else leaves)[template.position]
    if type(template) is _Constant:
        return template.value
    return rebuilt(template, [_filled(item, leaves, outputs) for _, item in items_of(template)])


class _Constant(NamedTuple):
    value: Any


class _Ended:
    """What a stand-in has for a recording once its call is over."""

    def __getattr__(self, name: str) -> NoReturn:
        raise GraphError("this value belongs to a fused call that has ended. Return it from the function.")


_ENDED = _Ended()


class Call(Recording):
    containers: Sequence[tuple[Any, Any, list[int]]] = ()
    """Each list or dict of arrays among the arguments, with the copy that the body got and the ids of its items."""
    named_arrays: Callable[[], Sequence[Any]] = tuple
    """Returns the arrays that the body can reach other than as arguments."""

    def argument(self, value: Any, label: str, depth: int = 0) -> Any:
        """Return what the body gets for an argument."""
        if takes_stand_in(value):
            self.adopt(value, is_argument=True)
            return self.leaf_stand_in(value, label)
        items = items_of(value)
        if items is None or not any(True for _ in arrays_in(value, depth)):
            return value
        copy = rebuilt(value, [self.argument(item, f"{label}[{key!r}]", depth + 1) for key, item in items])
        if not isinstance(value, tuple):
            self.containers = [*self.containers, (value, copy, _identities(copy))]
        return copy

    def record(
        self, function: Any, args: list[Any], kwargs: dict[str, Any], has_out: bool, name: str, backend: str
    ) -> tuple[Outcome, Exception | None]:
        """Run the body. If it raises an error of its own, the outcome holds the writes that came before that."""
        token, raised, returned = CURRENT.set(self), None, None
        try:
            try:
                returned = function(*args, **kwargs)
            except Error as error:
                raise self.refusal or error from error.__cause__
            except Exception as error:
                if self.refusal is None:
                    _explain_foreign_complaint(error)
                raised = error
            if self.refusal:
                raise self.refusal from raised or self.refusal.__cause__
            outcome = self._outcome(returned, has_out and not raised, name, backend)
            returned = None
            args.clear()
            kwargs.clear()
            self._release(check=raised is None)
            return outcome, raised
        finally:
            CURRENT.reset(token)
            for stand_in in self.stand_ins:
                stand_in._recording = _ENDED

    def _outcome(self, returned: Any, has_out: bool, name: str, backend: str) -> Outcome:
        results: list[Value] = []
        updates = []
        if type(returned) in STAND_IN_CLASSES and id(returned) not in self.positions:
            results.append(self.value(returned))
            template = FIRST_OUTPUT
        else:
            template = self._template(returned, results, None if has_out else {})
        for original, copy, before in self.containers:
            if _identities(copy) != before:
                if has_out:
                    raise GraphError("out= cannot be used with a function that assigns to an argument's items.")
                updates.append((original, self._template(copy, results, self.notes.setdefault("outputs", {}), True)))
                self.is_repeatable = False
        writes = self._writes() if self.written else ()
        for tensor, version in self.versions:
            if self.modes.version_of(tensor) != version:
                raise GraphError(
                    "the body writes to a tensor that a fused operation has read, through another name for it. "
                    "Pass that tensor once, as an argument, or write to it outside the function."
                )
        if self.switched_grad:
            self.modes.check_switch(self.started_with_grad, self.leaves)
        if not results and not writes:
            return Outcome(None, template, updates)
        key = tuple(results), writes, tuple(self.notes.get("invalid", ()))
        plan = self.memo.plans.get(key)
        if plan is None:
            with self.memo.lock:
                plan = self.memo.plans[key] = Plan(self.memo, name, backend, *key)
        return Outcome(plan, template, updates)

    def _template(
        self, value: Any, results: list[Value], known: dict[int, Output] | None, is_new: bool = False, depth: int = 0
    ) -> Any:
        """`known` has the outputs so far, by stand-in. It is None if each array is to be written to an `out`."""
        if known is not None and not depth:
            known = self.notes.setdefault("outputs", known)
        if known is None and type(value) not in STAND_IN_CLASSES:
            value = self.lift(value)
        if type(value) in STAND_IN_CLASSES:
            position = self.positions.get(id(value))
            if position is not None and known is not None and self.is_callers(position):
                return Leaf(position)
            if known is None or id(value) not in known:
                results.append(self.value(value))
                if known is None:
                    return Output(len(results) - 1)
                known[id(value)] = Output(len(results) - 1)
            return known[id(value)]
        for original, copy, _ in () if is_new else self.containers:
            if value is copy:
                self.is_repeatable = False
                return _Constant(original)
        items = items_of(value)
        if items is not None and depth < MOST_NESTED:
            parts = [self._template(item, results, known, depth=depth + 1) for _, item in items]
            if is_new or any(
                type(part) is not _Constant or part.value is not x
                for part, (_, x) in zip(parts, items_of(value), strict=True)
            ):
                return rebuilt(value, parts)
        self.is_repeatable &= is_immutable(value)
        return _Constant(value)

    def _writes(self) -> tuple[Write, ...]:
        leaves, named = self.leaves, self.named_arrays()
        for position in self.written:
            root = leaves[leaves.root(position)]
            if hasattr(root, "filled") and position in leaves.views:
                self._share_mask(root, position)
            for array in named:
                if memory_overlap(array, leaves[position]):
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

    def _share_mask(self, root: Any, position: int) -> None:
        """A masked array with nothing masked may hold no mask, and then shares none with its views."""
        self.is_repeatable = False
        if root.mask is np.ma.nomask:
            root.mask = False
            for view, (parent, function, selector) in self.leaves.views.items():
                self.leaves[view] = function(self.leaves[parent], selector)

    def _release(self, check: bool) -> None:
        """Return the stand-ins to their pools. One that is still referred to has been stored outside the call."""
        self.written, self.notes, self.containers = {}, {}, ()
        stand_ins = self.stand_ins
        if not check:
            return
        if _most_references(stand_ins) > _UNSHARED:
            for generation in range(3):  # Inner functions and frames may have left a cycle.
                gc.collect(generation)
                if _most_references(stand_ins) <= _UNSHARED:
                    break
            else:
                raise GraphError(
                    "the function stores an array outside itself, as in an attribute, a global or a container, before "
                    "its values exist. Return it and store it outside, or write into an argument with x[...] = value."
                )
        for stand_in in stand_ins:
            if len(stand_in.__dict__) > 2:
                name = next(name for name in stand_in.__dict__ if name not in ("_recording", "_value"))
                raise GraphError(f"assigning to an array's .{name} cannot be fused. Do it outside the function.")
        self.stand_ins = []
        for stand_in in stand_ins:
            stand_in._recording = _ENDED
            POOLS[stand_in._value.kind].append(stand_in)

    def watch_arguments(self) -> None:
        """Note the tensors' versions, as the body may write to one through another name."""
        for leaf in self.leaves:
            if (version := self.modes.version_of(leaf)) is not None:
                self.versions.append((leaf, version))

    def snapshots(self) -> list[tuple[Any, Any]]:
        """Return each argument that the body can also reach by name, with a copy of it as it is now."""
        named = self.named_arrays()
        shared = [x for x in self.leaves if any(memory_overlap(x, other) for other in named)] if named else []
        return [(x, _bytes_of(x)) for x in shared]


def check_unchanged(snapshots: Sequence[tuple[Any, bytes]]) -> None:
    if any(_bytes_of(array) != before for array, before in snapshots):
        raise GraphError(
            "the body writes to an argument through a global, a closure or an attribute, and the fused operations "
            "would read the new values. Write through the argument, or outside the function."
        )


def _bytes_of(array: Any) -> bytes:
    return required_adapter(array, "it").to_numpy(array).tobytes()


def _identities(container: Any) -> list[int]:
    return [id(x) for pair in container.items() for x in pair] if type(container) is dict else list(map(id, container))


def _most_references(objects: list[Any]) -> int:
    return max(map(sys.getrefcount, objects), default=0)


_UNSHARED = _most_references([object()])


def _explain_foreign_complaint(error: Exception) -> None:
    """Another library's complaint about a stand-in names a class that the user has never seen."""
    if re.search(r"StandIn\b|<a stand-in", str(error)):
        raise GraphError(
            "a call in the fused function cannot take the stand-in for an array. Use operators, or pwgraph's, NumPy's "
            f"or torch's element-wise functions, or call it outside. It said: {error}"
        ).with_traceback(error.__traceback__) from None

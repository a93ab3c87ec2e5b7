"""One run of a fused function's body, from its arguments to what it returns."""

import gc
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from pwgraph._core.errors import Error, GraphError
from pwgraph._fuse.arguments import MOST_NESTED, arrays_in, items_of, rebuilt, takes_stand_in
from pwgraph._fuse.leaves import Origin, detached, memory_overlap
from pwgraph._fuse.memo import Memo, Value
from pwgraph._fuse.outcome import FIRST_OUTPUT, Constant, Leaf, Outcome, Output
from pwgraph._fuse.plan import Plan, Write
from pwgraph._fuse.pools import POOLS, STAND_IN_CLASSES, Pool
from pwgraph._fuse.reach import Reach
from pwgraph._fuse.recording import Recording
from pwgraph._fuse.stateless import is_immutable
from pwgraph._runtime.registry import required_adapter
from pwgraph._spellings.context import CURRENT


class _Ended:
    """What a stand-in has for a recording once its call is over."""

    def __getattr__(self, name: str) -> NoReturn:
        raise GraphError("this value belongs to a fused call that has ended. Return it from the function.")


_ENDED = _Ended()


class Call(Recording):
    containers: Sequence[tuple[Any, Any, list[int], list[int]]] = ()
    """Each list or dict of arrays among the arguments, with the body's copy, and the ids of both ones' items."""
    named: Sequence[Any] = ()
    """The arrays that the body can reach other than as an argument."""
    search: Callable[[], Reach]
    """Returns all that it can reach in that way, containers too. It is set if an argument is a container."""
    makes_writes = True
    """It is False for `explain`."""
    _undo: Sequence[tuple[Any, Any, bool]] = ()
    """Each array that has been written already, what it held, and whether autograd has recorded the write."""

    def __init__(self, memo: Memo, name: str, backend: str) -> None:
        super().__init__(memo)
        self._name, self._backend = name, backend

    def argument(self, value: Any, label: str, depth: int = 0) -> Any:
        """Return what the body gets for an argument."""
        if takes_stand_in(value):
            self.adopt(value, is_argument=True)
            return self.leaf_stand_in(value, label)
        items = items_of(value)
        if items is None or not any(True for _ in arrays_in(value, depth)):
            return value
        for original, copy, _, _ in self.containers:
            if original is value:
                self.is_repeatable = False
                return copy
        copy = rebuilt(value, [self.argument(item, f"{label}[{key!r}]", depth + 1) for key, item in items])
        if not isinstance(value, tuple):
            self.containers = [*self.containers, (value, copy, _identities(copy), _identities(value))]
        return copy

    def record(self, function: Any, args: list[Any], kwargs: dict[str, Any], has_out: bool) -> Outcome:
        """Run the body. If it raises an error of its own, the writes that came before that are made."""
        token = CURRENT.set(self)
        try:
            returned = self._run_body(function, args, kwargs)
            outcome = self._outcome(returned, has_out)
            del returned
            args.clear()
            kwargs.clear()
            self._release()
            return outcome
        except Error:
            self._undo_writes()
            raise
        finally:
            CURRENT.reset(token)
            for stand_in in self.stand_ins:
                stand_in._recording = _ENDED
            self.stand_ins, self.written, self.notes, self.refusal = [], {}, {}, None

    def _run_body(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            returned = function(*args, **kwargs)
        except Exception as error:
            if self.refusal is None and not isinstance(error, Error):
                _explain_foreign_complaint(error)
                if self.makes_writes:
                    self.finish(self._outcome(None, False), None)
            if self.refusal in (None, error):
                raise
        if self.refusal:
            raise self.refusal
        return returned

    def finish(self, outcome: Outcome, out: Any) -> Any:
        """Launch, in the grad mode that the call started in."""
        try:
            if self.is_grad_enabled() == self.started_with_grad:
                return outcome.run(self.leaves, out)
            with self.modes.set_grad_enabled(self.started_with_grad):
                return outcome.run(self.leaves, out)
        except Error:
            self._undo_writes()
            raise

    def _undo_writes(self) -> None:
        for array, before, has_history in reversed(self._undo):
            if has_history:
                with self.modes.set_grad_enabled(True):
                    array.copy_(before)
            else:
                detached(array)[...] = detached(before)
        self._undo = ()

    def find_aliases(self) -> None:
        """Find the arguments whose memory the body can also reach by name. It may then read or write that directly."""
        leaves = self.leaves
        aliased = [x for x in leaves if any(memory_overlap(x, other) for other in self.named)]
        if aliased:
            self.aliased = frozenset(n for n, x in enumerate(leaves) if any(memory_overlap(x, y) for y in aliased))
            self.is_tangled, self.is_repeatable = True, False

    def write_now(self, position: int, value: Value, is_recorded: bool) -> None:
        self._share_mask(position)
        array = self.leaves[position]
        before = required_adapter(array, "it").snapshot(array)
        self._plan((), (Write(position, self.labels[position], value, is_recorded),)).run(self.leaves, None)
        has_history = is_recorded and self.is_grad_enabled() and getattr(array, "grad_fn", None) is not None
        self._undo = [*self._undo, (array, before, has_history)]

    def evaluate(self, stand_in: Any) -> Any:
        self.is_repeatable = False
        return self._plan((self.value(stand_in),), ()).run(self.leaves, None)[0]

    def _plan(self, results: tuple[Value, ...], writes: tuple[Write, ...]) -> Plan:
        key = results, writes, tuple(self.notes.get("invalid", ()))
        plan: Plan | None = self.memo.plans.get(key)
        if plan is None:
            with self.memo.lock:
                plan = self.memo.plans[key] = Plan(self.memo, self._name, self._backend, *key)
        return plan

    def _outcome(self, returned: Any, has_out: bool) -> Outcome:
        results: list[Value] = []
        updates = []
        if type(returned) in STAND_IN_CLASSES and id(returned) not in self.positions and not self.is_tangled:
            results.append(self.value(returned))
            template = FIRST_OUTPUT
        else:
            template = self._template(returned, results, None if has_out else {})
        for original, copy, before, original_before in self.containers:
            is_changed = _identities(copy) != before
            if _identities(original) != original_before or (is_changed and id(original) in self.search().objects):
                raise GraphError(
                    "the body changes a list or dict of arrays that it gets as an argument and can also reach by "
                    "name. Use one of the two, or pass the arrays themselves."
                )
            if is_changed:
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
        return Outcome(self._plan(tuple(results), writes) if results or writes else None, template, updates)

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
            base = self.positions.get(id(self.notes.get(("base", id(value)))))
            if base is not None and known is not None and self.is_callers(base):
                self.leaves.views[len(self.leaves)] = Origin(base, detached, None)
                self.leaves.append(detached(self.leaves[base]))
                return Leaf(len(self.leaves) - 1)
            if known is None or id(value) not in known:
                results.append(self.value(value))
                if known is None:
                    return Output(len(results) - 1)
                known[id(value)] = Output(len(results) - 1) if len(results) > 1 else FIRST_OUTPUT
            return known[id(value)]
        for original, copy, _, _ in () if is_new else self.containers:
            if value is copy:
                self.is_repeatable = False
                return Constant(original)
        items = items_of(value)
        if items is not None and depth < MOST_NESTED:
            parts = [self._template(item, results, known, depth=depth + 1) for _, item in items]
            if is_new or any(
                type(part) is not Constant or part.value is not x
                for part, (_, x) in zip(parts, items_of(value), strict=True)
            ):
                return rebuilt(value, parts)
        self.is_repeatable &= is_immutable(value)
        return Constant(value)

    def _writes(self) -> tuple[Write, ...]:
        for position in self.written:
            self._share_mask(position)
            for array in () if self.may_write else self.named:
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

    def _share_mask(self, position: int) -> None:
        """A masked array with nothing masked may hold no mask, and then shares none with its views."""
        root = self.leaves[self.leaves.root(position)]
        if position not in self.leaves.views or not hasattr(root, "filled"):
            return
        self.is_repeatable = False
        if root.mask is np.ma.nomask:
            root.mask = False
            for view, (parent, function, selector) in self.leaves.views.items():
                self.leaves[view] = function(self.leaves[parent], selector)

    def _release(self) -> None:
        """Return the stand-ins to their pools. One that is still referred to has been stored outside the call."""
        self.written, self.notes, self.containers = {}, {}, ()
        stand_ins = self.stand_ins
        if _most_references(stand_ins) > _UNSHARED:
            for generation in range(3):  # Inner functions and frames may have left a cycle.
                gc.collect(generation)
                if _most_references(stand_ins) <= _UNSHARED:
                    break
            else:
                raise GraphError(
                    "the function stores an array outside itself, as in an attribute, a global or a container, before "
                    "its values exist. Return it, bare or in a tuple, list or dict, and store it outside the function."
                )
        # Another thread may take a stand-in as soon as it is in its pool, so no name here may still refer to it.
        for pool in reversed(list(map(_ended, stand_ins))):
            pool.append(stand_ins.pop())

    def watch_arguments(self) -> None:
        """Note the tensors' versions, as the body may write to one through another name."""
        for position, leaf in enumerate(self.leaves):
            if position not in self.aliased and (version := self.modes.version_of(leaf)) is not None:
                self.versions.append((leaf, version))


def _ended(stand_in: Any) -> Pool:
    """Take a stand-in out of its call, and return its pool."""
    if len(stand_in.__dict__) > 2:
        name = next(name for name in stand_in.__dict__ if name not in ("_recording", "_value"))
        raise GraphError(f"assigning to an array's .{name} cannot be fused. Do it outside the function.")
    stand_in._recording = _ENDED
    return POOLS[stand_in._value.kind]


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

"""One run of a fused function's body, from its arguments to what it returns."""

import collections
import gc
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from pwgraph._backends.choice import requested
from pwgraph._core.errors import Error, GraphError
from pwgraph._fuse.arguments import MOST_NESTED, arrays_in, items_of, rebuilt, takes_stand_in
from pwgraph._fuse.complaints import explain_foreign_complaint
from pwgraph._fuse.containers import Containers, Edit
from pwgraph._fuse.labels import LabelledPlan
from pwgraph._fuse.leaves import memory_overlap, viewable_parts
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.outcome import FIRST_OUTPUT, Constant, Leaf, Outcome, Output
from pwgraph._fuse.plan import Plan, Write
from pwgraph._fuse.pools import POOLS, STAND_IN_CLASSES, Pool
from pwgraph._fuse.recording import any_requires_grad
from pwgraph._fuse.stateless import is_immutable
from pwgraph._fuse.unused import check_unused
from pwgraph._fuse.values import Value
from pwgraph._fuse.views import data_of, detached
from pwgraph._fuse.writes import Writes
from pwgraph._runtime.registry import required_adapter
from pwgraph._spellings.context import CURRENT


class _Ended:
    """What a stand-in has for a recording once its call is over."""

    def __getattr__(self, name: str) -> NoReturn:
        raise GraphError("this value belongs to a fused call that has ended. Return it from the function.")


_ENDED = _Ended()


class Call(Writes):
    containers: Containers | None = None
    """It is set if an argument is a tuple, list or dict."""
    container_count = 0
    """How many lists and dicts of arrays there are among the arguments."""
    named: Sequence[Any] = ()
    """The arrays and buffers that the body can reach other than as an argument."""
    makes_writes = True
    """It is False for `explain`."""
    _undo: Sequence[Callable[[], None]] = ()
    """Each takes back a write that has been made already."""

    def __init__(self, memo: Memo, name: str, backend: str) -> None:
        super().__init__(memo)
        self._name, self._backend = name, backend

    def argument(self, value: Any, label: str, depth: int = 0) -> Any:
        """Return what the body gets for an argument."""
        if takes_stand_in(value):
            self.adopt(required_adapter(value, label), is_argument=True)
            return self.leaf_stand_in(value, label)
        items, containers = items_of(value), self.containers
        if items is None or containers is None:
            return value
        if not any(True for _ in arrays_in(value, depth)):
            containers.watch(value, depth)
            return value
        if id(value) in containers.given:
            self.is_repeatable = False
            return containers.given[id(value)]
        given = [self.argument(item, f"{label}[{_shown(key)}]", depth + 1) for key, item in items]
        if isinstance(value, tuple):
            return rebuilt(value, given)
        self.container_count += 1
        return containers.add(value, given)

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
            if self.containers and not self.makes_writes:
                self.containers.restore()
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
        except BaseException as error:
            if self.refusal is None and not isinstance(error, Error):
                explain_foreign_complaint(error)
                error.args = self._with_arrays(error.args)
                vars(error).update(self._with_arrays(vars(error)))
                if self.makes_writes:
                    self.finish(self._outcome(None, False), None)
                else:
                    self._undo_writes()
            if self.refusal in (None, error):
                raise
        if self.refusal:
            raise self.refusal
        return returned

    def _with_arrays(self, value: Any, depth: int = 0) -> Any:
        """Return a part of the body's exception, with arrays for the stand-ins in it."""
        if type(value) in STAND_IN_CLASSES and value._recording is self:
            return self.computed(value) if self.makes_writes else value
        items = items_of(value) if depth < MOST_NESTED else None
        parts = [(x, self._with_arrays(x, depth + 1)) for _, x in items or ()]
        return value if all(old is new for old, new in parts) else rebuilt(value, [new for _, new in parts])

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
        for undo in reversed(self._undo):
            undo()
        self._undo = ()
        if self.containers:
            self.containers.undo(self)

    def find_aliases(self, rebinds: bool) -> None:
        """Find the arguments whose memory the body can also reach by name. It may then read or write that directly.

        All count as such if one does and the body `rebinds` a tensor's `.data`, which may give it another's memory,
        or if autograd records, as an early kernel then saves its inputs and a later one must not write to those.
        """
        leaves, named = self.leaves, [part for x in self.named for part in viewable_parts(x)]
        aliased = [x for x in leaves if any(memory_overlap(x, other) for other in named)]
        if aliased:
            if rebinds or (self.started_with_grad and any(getattr(x, "requires_grad", False) for x in leaves)):
                aliased = leaves
            self.aliased = frozenset(n for n, x in enumerate(leaves) if any(memory_overlap(x, y) for y in aliased))
            self.is_tangled, self.is_repeatable, self.keeps_views = True, False, not rebinds

    def backend_takes_views(self) -> bool:
        return "cudnn" not in requested(self._backend).lower()

    def write_now(self, position: int, value: Value, is_recorded: bool) -> None:
        self._share_mask(position)
        array = self.leaves[position]
        before = required_adapter(array, "it").snapshot(array)
        self._plan((), (Write(position, self.labels[position], value, is_recorded),)).run(self.leaves, None)
        has_history = is_recorded and self.is_grad_enabled() and getattr(array, "grad_fn", None) is not None
        self._undo = [*self._undo, partial(_restore, array, before, self.modes if has_history else None)]

    def rebind(self, stand_in: Any, data: Any) -> None:
        position, notes = self.positions.get(id(stand_in)), self.notes
        if ("is viewed", id(stand_in)) in notes or ("link", id(stand_in)) in notes or ("whole", position) in notes:
            raise GraphError("the .data of a view, or of a tensor with such views, cannot be assigned. Use .copy_().")
        self.is_tangled = True
        if position is None:
            self._rebind_result(stand_in, data)
            return
        if position in self.leaves.views or not self.is_callers(position):
            raise GraphError("only the .data of an argument or a result can be assigned. Use copy_, or do it outside.")
        if self.modes.is_tracing(self.leaves) or self.modes.is_transforming():
            raise GraphError("assigning to .data cannot be fused while torch traces or transforms. Use .data.copy_().")
        if position in self.aliased:
            self._rebind_now(stand_in, position, data)
            return
        if "rebinds" not in notes:
            arguments = [n for n in self.labels if n not in self.leaves.views and self.is_callers(n)]
            notes["repeated"] = [arguments[n] for n in self.leaves.ask(_repeated, *arguments)]
        if position in notes["repeated"]:
            raise GraphError(f"{self.labels[position]!r} is passed twice, and its .data is assigned. Pass it once.")
        notes["shares", id(stand_in)] = notes.setdefault("rebinds", {})[position] = data

    def _rebind_result(self, stand_in: Any, data: Any) -> None:
        """The aliases that were taken of it so far keep its old elements."""
        notes = self.notes
        if ("base", id(stand_in)) in notes:
            stand_in._value = self.value(stand_in)
            del notes["base", id(stand_in)]
        old = self.new(stand_in._value)
        notes.update({key: old for key, base in notes.items() if base is stand_in})
        if ("shares", id(stand_in)) in notes:
            notes["shares", id(old)] = notes["shares", id(stand_in)]
        notes["shares", id(stand_in)] = data

    def _rebind_now(self, stand_in: Any, position: int, data: Any) -> None:
        array, source = self.leaves[position], self.positions.get(id(data))
        is_result = type(data) in STAND_IN_CLASSES and source is None
        new = self.evaluate(data) if is_result else data if source is None else self.leaves[source]
        self._undo = [*self._undo, partial(setattr, array, "data", array.data)]
        array.data, self.keeps_views = new, False
        if is_result:
            self.notes["shares", id(self.notes["base", id(data)])] = self.detached(stand_in, data_of, ".data")

    def evaluate(self, stand_in: Any) -> Any:
        self.is_repeatable = False
        return self._plan((self.value(stand_in),), ()).run(self.leaves, None)[0]

    def _plan(self, results: tuple[Value, ...], writes: tuple[Write, ...]) -> Plan:
        key = results, writes, tuple(self.notes.get("invalid", ()))
        plan: Plan | None = self.memo.plans.get(key)
        if plan is None:
            with self.memo.lock:
                kind = LabelledPlan if any(x.labels for x in results) else Plan
                plan = self.memo.plans[key] = kind(self.memo, self._name, self._backend, *key)
        return plan

    def _outcome(self, returned: Any, has_out: bool) -> Outcome:
        results: list[Value] = []
        edits = self.containers.edits(self) if self.containers else ()
        if type(returned) in STAND_IN_CLASSES and not (id(returned) in self.positions or self.is_tangled or edits):
            results.append(self.value(returned))
            template = FIRST_OUTPUT
        else:
            template = self._template(returned, results, None if has_out else {})
        if self.containers and self.containers.has_stand_ins:
            self.is_repeatable &= self.containers.is_unchanged()
        rebinds: Sequence[tuple[int, Any]] = ()
        if has_out and (edits or "rebinds" in self.notes):
            raise GraphError("out= cannot be used with a function that assigns to an argument's items or its .data.")
        if "rebinds" in self.notes:
            rebinds = [
                (position, self._template(self.notes.get(("base", id(data)), data), results, {}))
                for position, data in self.notes["rebinds"].items()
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
        return Outcome(self._plan(tuple(results), writes) if results or writes else None, template, edits, rebinds)

    def _template(self, value: Any, results: list[Value], known: dict[int, Output] | None, depth: int = 0) -> Any:
        """`known` has the outputs so far, by stand-in. It is None if each array is to be written to an `out`."""
        if known is not None and not depth:
            known = self.notes.setdefault("outputs", known)
        if known is None and type(value) not in STAND_IN_CLASSES:
            value = self.lift(value)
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

    def _writes(self) -> tuple[Write, ...]:
        if self.started_with_grad and len(self.written) > 1 and self.leaves.views:
            self._join_recorded_writes()
        for position in self.written:
            self._share_mask(position)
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
        self.written, self.notes = {}, {}
        if self.containers:
            self.containers.release()
        stand_ins = self.stand_ins
        if _most_references(stand_ins) > _UNSHARED:
            for generation in range(3):  # Inner functions and frames may have left a cycle.
                gc.collect(generation)
                if _most_references(stand_ins) <= _UNSHARED:
                    break
            else:
                raise GraphError(
                    "the function stores an array outside itself, as in an attribute, a global or a container, before "
                    "its values exist. Return it, bare or in a tuple, list or dict, and store it outside the function; "
                    "or store it in a list or dict that is an argument."
                )
        # Another thread may take a stand-in as soon as it is in its pool, so no name here may still refer to it.
        for pool in reversed(list(map(_ended, stand_ins))):
            pool.append(stand_ins.pop())

    def watch_arguments(self) -> None:
        """Note the tensors' versions, as the body may write to one through another name."""
        for position, leaf in enumerate(self.leaves):
            if position not in self.aliased and (version := self.modes.version_of(leaf)) is not None:
                self.versions.append((leaf, version))


def _restore(array: Any, before: Any, modes: Any) -> None:
    """`modes` is given if autograd has recorded the write."""
    if modes:
        with modes.set_grad_enabled(True):
            array.copy_(before)
    else:
        detached(array)[...] = detached(before)


def _repeated(*arrays: Any) -> list[int]:
    counts = collections.Counter(map(id, arrays))
    return [n for n, x in enumerate(arrays) if counts[id(x)] > 1]


def _ended(stand_in: Any) -> Pool:
    """Take a stand-in out of its call, and return its pool."""
    if stand_in._value.kind is not np.ndarray and len(stand_in.__dict__) > 2:
        name = next(name for name in stand_in.__dict__ if name not in ("_recording", "_value"))
        raise GraphError(f"assigning to an array's .{name} cannot be fused. Do it outside the function.")
    stand_in._recording = _ENDED
    return POOLS[stand_in._value.kind]


def _shown(key: Any) -> str:
    """A label must not change from call to call, as the text of a key such as a parameter would."""
    return repr(key) if type(key) is str or is_immutable(key) else f"<{type(key).__name__}>"


def _most_references(objects: list[Any]) -> int:
    return max(map(sys.getrefcount, objects), default=0)


_UNSHARED = _most_references([object()])

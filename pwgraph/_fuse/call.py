"""One run of a fused function's body, from its arguments to what it returns."""

import gc
import sys
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pwgraph._core.errors import Error, GraphError
from pwgraph._fuse.arguments import MOST_NESTED, arrays_in, items_of, rebuilt, takes_stand_in
from pwgraph._fuse.complaints import explain_foreign_complaint
from pwgraph._fuse.leaves import memory_overlap, viewable_parts
from pwgraph._fuse.outcome import Outcome
from pwgraph._fuse.pools import POOLS, STAND_IN_CLASSES, Pool
from pwgraph._fuse.reach import Reach
from pwgraph._fuse.recording import any_requires_grad
from pwgraph._fuse.returns import Returns
from pwgraph._fuse.stateless import is_immutable
from pwgraph._fuse.wrappers.families import family_of
from pwgraph._fuse.wrappers.held import is_held
from pwgraph._fuse.wrappers.holding import Wrappers
from pwgraph._fuse.wrappers.stand_in import WrapperStandIn
from pwgraph._runtime.registry import required_adapter
from pwgraph._spellings.context import CALL_HAS_ENDED, CURRENT


class _Ended:
    """What a stand-in has for a recording once its call is over."""

    def __getattr__(self, name: str) -> NoReturn:
        raise GraphError(CALL_HAS_ENDED)


_ENDED = _Ended()
_FIELDS_OF_ERRORS = ((StopIteration, "value"), (SystemExit, "code"), (AttributeError, "obj"))
_MOST_IN_ERROR = 10_000
_STORED = (
    "the function stores an array outside itself, as in an attribute, a global or a container, before its values "
    "exist. Return it, bare or in a tuple, list or dict, and store it outside the function; or store it in a list or "
    "dict that is an argument."
)


class Call(Returns):
    container_count = 0
    """How many lists and dicts of arrays there are among the arguments."""
    search: Callable[[], dict[int, Any]] | None = None
    """If the body may have effects, this returns all that it can reach by name, by id."""

    def argument(self, value: Any, label: str, depth: int = 0) -> Any:
        """Return what the body gets for an argument."""
        if takes_stand_in(value):
            if family_of(value) and self.settings.is_users:
                return self.wrapping().argument(value, label)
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

    def wrapping(self) -> Wrappers:
        if self.wrappers is None:
            self.wrappers = Wrappers(self, WrapperStandIn)
        found: Wrappers = self.wrappers
        return found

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
            if self.wrappers and not self.makes_writes:
                self._take_back_writes()
            return outcome
        except Error:
            self._undo_writes()
            raise
        finally:
            CURRENT.reset(token)
            for stand_in in self.stand_ins:
                stand_in._recording = _ENDED
            for stand_in in self.wrappers.remaining() if self.wrappers else ():
                stand_in._recording = _ENDED
            self.wrappers = None
            self.stand_ins, self.written, self.notes, self.refusal = [], {}, {}, None

    def _run_body(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            returned = function(*args, **kwargs)
        except BaseException as error:
            if self.refusal is None and not isinstance(error, Error):
                explain_foreign_complaint(error)
                self._put_arrays_in(error)
                if self.makes_writes:
                    outcome = self._outcome(None, False)
                    self._check_none_stored(error)
                    self.finish(outcome, None)
                else:
                    self._undo_writes()
            if self.refusal in (None, error):
                raise
        if self.refusal:
            raise self.refusal
        return returned

    def _put_arrays_in(self, error: BaseException | None, depth: int = 0) -> None:
        """The exception's class may forbid assignments, as a frozen dataclass does."""
        if error is None or depth > MOST_NESTED:
            return
        for name in ("args", *[name for kind, name in _FIELDS_OF_ERRORS if isinstance(error, kind)]):
            object.__setattr__(error, name, self._with_arrays(getattr(error, name)))
        vars(error).update(self._with_arrays(vars(error)))
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for other in (error.__cause__, error.__context__, *members):
            self._put_arrays_in(other, depth + 1)

    def _check_none_stored(self, error: BaseException) -> None:
        """A traceback refers to the stand-ins too, so after an error only a search shows that one was stored."""
        stand_ins = [*self.stand_ins, *(self.wrappers.remaining() if self.wrappers else ())]
        found = (self.search() if self.search else {}) | Reach([error], _MOST_IN_ERROR).objects
        if not found.keys().isdisjoint(map(id, stand_ins)):
            raise GraphError(_STORED)

    def _with_arrays(self, value: Any, depth: int = 0) -> Any:
        """Return a part of the body's exception, with arrays for the stand-ins in it."""
        if type(value) in STAND_IN_CLASSES and value._recording is self:
            position = self.leaf_position(value)
            if position is not None and self.is_callers(position):
                return self.leaves[position]
            return self.computed(value) if self.makes_writes else value
        if is_held(value) and value._recording is self:
            return self.wrappers.real(value)
        items = items_of(value) if depth < MOST_NESTED else None
        parts = [(x, self._with_arrays(x, depth + 1)) for _, x in items or ()]
        return value if all(old is new for old, new in parts) else rebuilt(value, [new for _, new in parts])

    def finish(self, outcome: Outcome, out: Any) -> Any:
        """Launch, in the grad mode that the call started in."""
        try:
            if self.left_inference_mode:
                with self.modes.outside_inference_mode(
                    has_writes=out is not None or bool(outcome.plan and outcome.plan.has_writes)
                ):
                    return outcome.run(self.leaves, out)
            with self.in_first_grad_mode():
                return outcome.run(self.leaves, out)
        except Error:
            self._undo_writes()
            raise

    def _take_back_writes(self) -> None:
        for undo in reversed(self._undo):
            undo()
        self._undo = ()

    def _undo_writes(self) -> None:
        self._take_back_writes()
        if self.containers:
            self.containers.undo(self)

    def find_aliases(self, assigns_data: bool) -> None:
        """Find the arguments whose memory the body can also reach by name. It may then read or write that directly.

        All count as such if one does and the body assigns to a tensor's `.data`, which may give it another's memory,
        or if autograd records, as an early kernel then saves its inputs and a later one must not write to those.
        """
        leaves = {n: self.leaves[n] for n in self.labels}
        others = [*self.named, *self.wrappers.arguments] if self.wrappers else self.named
        named = [part for x in others for part in viewable_parts(x)] if leaves else []
        aliased = [x for x in leaves.values() if any(memory_overlap(x, other) for other in named)]
        if aliased:
            if assigns_data or (self.started_with_grad and any_requires_grad(*leaves.values())):
                aliased = list(leaves.values())
            self.aliased = frozenset(n for n, x in leaves.items() if any(memory_overlap(x, y) for y in aliased))
            self.is_tangled, self.is_repeatable, self.keeps_views = True, False, not assigns_data

    def _release(self) -> None:
        """Return the stand-ins to their pools. One that is still referred to has been stored outside the call."""
        self.written, self.notes = {}, {}
        if self.containers:
            self.containers.release()
        if self.wrappers and not self.wrappers.release():
            raise GraphError(_STORED)
        stand_ins = self.stand_ins
        if _most_references(stand_ins) > _UNSHARED:
            for generation in range(3):  # Inner functions and frames may have left a cycle.
                gc.collect(generation)
                if _most_references(stand_ins) <= _UNSHARED:
                    break
            else:
                raise GraphError(_STORED)
        if any(map(weakref.getweakrefcount, stand_ins)) and not (self.modes and self.modes.is_tracing(self.leaves)):
            raise GraphError(_STORED)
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
    if stand_in._value.kind is not np.ndarray and len(stand_in._own_dict) > 2:
        name = next(name for name in stand_in._own_dict if name not in ("_recording", "_value"))
        raise GraphError(f"assigning to an array's .{name} cannot be fused. Do it outside the function.")
    stand_in._recording = _ENDED
    return POOLS[stand_in._value.kind]


def _shown(key: Any) -> str:
    """A label must not change from call to call, as the text of a key such as a parameter would."""
    return repr(key) if type(key) is str or is_immutable(key) else f"<{type(key).__name__}>"


def _most_references(objects: list[Any]) -> int:
    return max(map(sys.getrefcount, objects), default=0)


_UNSHARED = _most_references([object()])

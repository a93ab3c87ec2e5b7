"""Records a write to an argument or to a result."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from pwgraph._core.dtypes import KIND, Kind
from pwgraph._core.errors import GraphError
from pwgraph._fuse.aliases import Link
from pwgraph._fuse.leaves import broadcast, joint_shape
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.recording import NEEDS_PLAIN_ARRAY, any_requires_grad
from pwgraph._fuse.values import Value
from pwgraph._fuse.viewing import Viewing
from pwgraph._fuse.wrappers.held import is_held


class Writes(Viewing):
    def write(self, target: Any, operand: Any, any_kind: bool = False) -> Any:
        target = self.lift(target)
        if is_held(target):
            raise GraphError(NEEDS_PLAIN_ARRAY)
        if type(target) not in STAND_IN_CLASSES:
            raise GraphError(f"only an array can be written, got {type(target).__name__}.")
        if "unsettled" in self.notes:
            self.settle()
        owner = self.notes.get(("base", id(target)), target)
        if (shared := self.notes.get(("shares", id(owner)))) is not None:
            self._check_unrecorded(target, operand)
            self.write(shared, operand, any_kind)
            return target
        memo, old, value = self.memo, self.value(target), self.value(operand)
        position = self.positions.get(id(owner))
        if position is not None and not self.is_callers(position):
            raise GraphError(
                "only arguments and results can be written, but this array is closed over, or was made in the body by "
                "its own library. Pass it as an argument, bare or in a plain tuple, list or dict, or make it with "
                "zeros_like(x) or full_like(x, value)."
            )
        if KIND[value.type.dtype] > KIND[old.type.dtype] and not any_kind:
            raise GraphError(f"a result of {value.type.dtype} cannot be written to {old.type.dtype}. Cast it first.")
        if value.type.rank > old.type.rank:
            raise GraphError(
                f"a result with {value.type.rank} axes cannot be written to an array with {old.type.rank}."
            )
        if not old.selection:
            value.check_whole("a write to a whole array from")
        link = self._link(owner)
        if (position is None or link) and not memo.spans(old, value):
            self._check_fits(value, old)
        is_pointwise = old.is_pointwise and value.is_pointwise
        has_shape = self.sources(old) <= self.sources(value) if is_pointwise else memo.spans(value, old)
        if old.selection or not (self.least_float and value.type.dtype is old.type.dtype and has_shape):
            value = memo[Memo.broadcast, memo[Memo.cast, value, old.type.dtype, self.promotion], old]
        is_watched = self.is_grad_enabled() == self.started_with_grad or not self._stops_gradient()
        if is_watched and self.modes:
            self._keep_own_history(target, memo[Memo.assigned, old, value], link)
        if link:
            whole = self.new(self.put_back(link.maps, self.value(link.parent), value))
            self.write(link.parent if owner is target else self.detach(link.parent), whole)
            return target
        self.spoil_others(owner)
        is_recorded = is_watched and owner is target
        if position is not None and self.leaves.root(position) in self.aliased:
            self.write_now(position, memo[Memo.assigned, old, value], is_recorded)
            if self.least_float and KIND[old.type.dtype] is Kind.FLOAT:
                self.notes["unrounded", position] = memo[Memo.assigned, old, value]
            return target
        if position is not None and (alias := self._written_alias(position)) is not None:
            other = self.positions[id(alias)]
            if self.leaves.is_detached(position):
                if is_recorded and self.has_gradient(value):
                    self.note_history_apart(position)
                own = value if is_recorded else memo[Memo.straight_through, value, owner._value]
                owner._value, is_recorded = memo[Memo.assigned, old, own], False
            if self.leaves.is_detached(other) and not self.leaves.is_detached(position):
                del self.written[other]  # The write is made through the leaf whose history counts.
                if self.notes.pop(("recorded", other), False) and self.has_gradient(alias._value):
                    self.note_history_apart(other)
            else:
                owner, position = alias, other
        value = value if is_recorded else memo[Memo.straight_through, value, owner._value]
        owner._value = self.keeping_rules(owner, memo[Memo.assigned, old, value])
        if position is not None:
            self.written[position], self.is_tangled = owner, True
            if is_recorded:
                self.notes["recorded", position] = True
        return target

    def _keep_own_history(self, target: Any, value: Value, link: Link | None) -> None:
        """A write to a detached tensor gives that a history, and leaves alone that of the tensor that it came from."""
        notes, position = self.notes, self.positions.get(id(target))
        if ("base", id(target)) in notes:
            if ("history", id(target)) in notes or self.has_gradient(value):
                notes["history", id(target)] = value
        elif position is not None and (detachment := self.leaves.detachment(position)) is not None:
            notes.setdefault(("written since", detachment), []).append(value)
            if link is None:
                notes.setdefault(("detached writes", self.leaves.root(position)), {})[position] = value
            elif self.has_gradient(value):
                self.note_history_apart(position)

    def _check_unrecorded(self, *operands: Any) -> None:
        positions = sorted({position for x in operands for position in self.value(x).leaves})
        if self.is_grad_enabled() and self.leaves.ask(any_requires_grad, *positions):
            raise GraphError(
                "a write that autograd records cannot be fused after an assignment to the tensor's .data. Write to "
                "its .data or under torch.no_grad(), or split the function in two."
            )

    @abstractmethod
    def assign_data(self, stand_in: Any, data: Any) -> None:
        """Make a tensor share the memory of `data`, a detached stand-in or tensor."""

    @abstractmethod
    def write_now(self, position: int, value: Value, is_recorded: bool) -> None:
        """Write to a leaf before the body goes on."""

    @abstractmethod
    def evaluate_all(self, stand_ins: Sequence[Any]) -> list[Any]:
        """Compute some stand-ins' arrays before the body goes on."""

    def evaluate(self, stand_in: Any) -> Any:
        return self.evaluate_all([stand_in])[0]

    def computed(self, stand_in: Any) -> Any:
        """Return what the plain function has here, for its text or for an exception to hold."""
        self.is_repeatable = False
        stand_in._value.check_whole("showing")
        if not self.written and (position := self.leaf_position(stand_in)) is not None:
            return self.leaves[position]
        return self.evaluate(stand_in)[()] if self.is_scalar(stand_in) else self.evaluate(stand_in)

    def _check_fits(self, value: Value, target: Value) -> None:
        if value.is_pointwise and target.is_pointwise:
            fits = self.leaves.ask(Fits(len(target.leaves)), *target.leaves, *value.leaves)
        else:
            shapes = [self.leaves.ask(*self._shape_question_of(x)) for x in (target, value)]
            fits = broadcast(shapes) == shapes[0]
        if not fits:
            raise GraphError("a value cannot be written to an array of a smaller shape. Assign the result to a name.")


class Fits:
    """Tells whether the later arrays broadcast to the shape of the first ones."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __call__(self, *arrays: Any) -> bool:
        return joint_shape(*arrays) == joint_shape(*arrays[: self._count])

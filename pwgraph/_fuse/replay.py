"""Repeats a call of a pure body without running the body."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from pwgraph._fuse.arguments import KEYS, MOST_NESTED, items_of, rebuilt, takes_stand_in
from pwgraph._fuse.bytecode import TESTS_IDENTITY, TESTS_MEMBERSHIP
from pwgraph._fuse.call import Call
from pwgraph._fuse.leaves import (
    Guard,
    OfShapes,
    ShapeFrom,
    has_repeated_elements,
    joint_shape,
    memory_overlap,
    shape_of,
)
from pwgraph._fuse.neighbours import sharing_groups
from pwgraph._fuse.offsets import MANY_VIEWS, ByOffsets, Gather
from pwgraph._fuse.outcome import FIRST_OUTPUT, Outcome, leaves_in
from pwgraph._fuse.purity import Analysis
from pwgraph._fuse.recording import any_requires_grad
from pwgraph._fuse.script import Script
from pwgraph._fuse.stateless import is_immutable
from pwgraph._fuse.tracked import Tracked, exact_key, is_trackable
from pwgraph._fuse.views import detached, indexed, permuted
from pwgraph._fuse.writes import Fits
from pwgraph._runtime.registry import required_adapter


class Replay(NamedTuple):
    """It serves arguments with the same keys as those of the call that it was made from."""

    gather: Callable[[Sequence[Any], dict[str, Any]], list[Any] | None]
    """Takes a call's arguments, and returns its leaves. It gives None if the body might now do something else."""
    outcome: Outcome
    direct: Callable[[Sequence[Any]], list[Any]] | None
    """For the commonest call, this takes what `gather` gives, and returns the one result in a list."""
    is_uniform: bool
    """Its only arrays are the arguments. Others of their signatures pass its guards, unless they overlap."""
    by_offsets: Callable[[Sequence[Any], dict[str, Any]], tuple[Any] | None] | None
    """For a body with many views, this makes the whole call if it can, and returns what that returns in a tuple."""


class ReplayWriter:
    """Writes a replay's `gather`, which checks all that the body learnt and works out each leaf."""

    def __init__(self, analysis: Analysis, data: tuple[Any, ...], settings: Iterable[Callable[[], Hashable]]) -> None:
        """Each of `settings` returns a mode of the arrays' library."""
        self._script = script = analysis.script.copy()
        self._arrays: list[str] = []
        self._closed_over: dict[int, str] = {}
        self.numbers: list[Tracked] = []
        self._sentinels: list[tuple[str, Any]] = []
        """The numbers that the body may compare an argument with by identity, as `in` does a NaN."""
        self._names = analysis.names
        for setting in settings:
            script.require(f"{script.constant(setting)}() == {script.constant(setting())}")
        for expression, value in zip(analysis.expressions, data, strict=True):
            found, is_data = script.assign(expression), is_immutable(value)
            key = exact_key if is_data else KEYS[type(value)]
            has_key = f"{script.constant(key)}({found}) == {script.constant(key(value))}"
            script.require(f"{found} is {script.constant(value)} or {has_key}" if is_data else has_key)
            if is_data:
                self._note_sentinels(found, value, TESTS_IDENTITY in analysis.names)
            else:
                if "hasattr" in analysis.names:  # The name may be an argument.
                    script.require(f"{found}.__dict__.keys() == {script.constant(set(vars(value)))}")
                script.require(f"{script.constant(analysis.names)}.isdisjoint({found}.__dict__)")
                if (first := self._closed_over.setdefault(id(value), found)) != found:
                    script.require(f"{found} is {first}")
        if TESTS_IDENTITY in analysis.names and len(distinct := self._closed_over.values()) > 1:
            script.require(f"len({{{', '.join(f'id({x})' for x in distinct)}}}) == {len(distinct)}")

    def _note_sentinels(self, expression: str, value: Any, tests_identity: bool) -> None:
        """Require the very same data where the body could tell it from equal data."""
        if isinstance(value, tuple):
            for n, item in enumerate(value):
                self._note_sentinels(f"{expression}[{n}]", item, tests_identity)
        elif tests_identity or value != value:
            self._script.require(f"{expression} is {self._script.constant(value)}")
            self._sentinels += [(expression, value)] if is_trackable(value) else []

    def locate(self, value: Any, expression: str, depth: int = 0) -> None:
        """Note where an argument's arrays are."""
        if takes_stand_in(value):
            self._arrays.append(expression)
        elif depth < MOST_NESTED:
            for key, item in items_of(value) or ():
                self.locate(item, f"{expression}[{self._script.constant(key)}]", depth + 1)

    def tracked(self, value: Any, expression: str) -> Any:
        """Return an argument with its numbers tracked."""
        if is_trackable(value):
            return self._tracked_number(value, expression)
        if (items := items_of(value)) is not None:
            return rebuilt(value, [self.tracked(x, f"{expression}[{self._script.constant(key)}]") for key, x in items])
        return value

    def _tracked_number(self, value: Any, expression: str) -> Any:
        """Numbers that are one object stay one, where the body could tell."""
        for other, sentinel in self._sentinels:
            self._script.require(f"{expression} {'is' if value is sentinel else 'is not'} {other}")
        if any(value is sentinel for _, sentinel in self._sentinels):
            return next((x for x in self.numbers if x._number is value), value)
        if TESTS_MEMBERSHIP in self._names:
            self._script.require(f"{expression} {'!=' if value != value else '=='} {expression}")
        if TESTS_IDENTITY in self._names or (TESTS_MEMBERSHIP in self._names and value != value):
            self._sentinels.append((expression, value))
        self.numbers.append(Tracked(self._script, expression, value))
        return self.numbers[-1]

    def finish(self, call: Call, outcome: Outcome, has_out: bool) -> Replay:
        script, leaves, plan = self._script, list(self._arrays), outcome.plan
        without_views = None if has_out else self._without_views(call, outcome)
        for position, leaf in list(enumerate(call.leaves))[len(leaves) :]:
            if view := call.leaves.views.get(position) or call.leaves.parts.get(position):
                leaves.append(script.call(view.function, leaves[view.parent], script.constant(view.selector)))
            else:
                leaves.append(self._expression(script, leaf))
        owners: dict[int, str] = {}
        for function, positions, expected in call.leaves.guards:
            holds = (
                f"{script.constant(function)}({', '.join(leaves[n] for n in positions)}) == {script.constant(expected)}"
            )
            if function is memory_overlap and expected is None:  # Each array's owner is looked up only once.
                for n in set(positions).difference(owners):
                    owners[n] = script.call(required_adapter(call.leaves[n], "it").owner, leaves[n])
                holds = f"None is not {owners[positions[0]]} != {owners[positions[1]]} is not None or {holds}"
            script.require(holds)
        is_uniform = all(map(_follows_from_signatures, call.leaves.guards)) and len(call.labels) == len(self._arrays)
        direct = None
        if (
            plan
            and plan.is_direct
            and outcome.template is FIRST_OUTPUT
            and not (has_out or outcome.new_data or outcome.scalars or without_views)
        ):
            direct, leaves = plan.executable.run, [leaves[position] for position in plan.positions]
            for n, *bounds, promotion, dtype in plan.coercions:
                lowest, highest = map(script.constant, bounds)
                coerced = f"{script.constant(promotion.coerce_scalar)}({leaves[n]}, {script.constant(dtype)})"
                leaves[n] = f"{leaves[n]} if {lowest} <= {leaves[n]} <= {highest} else {coerced}"
        gather, by_offsets = script.function("args, kwargs", f"[{', '.join(leaves)}]"), None
        if without_views:
            by_offsets = ByOffsets(gather, without_views, outcome, {n: call.leaves.root(n) for n in call.labels}).run
        return Replay(gather, outcome, direct, is_uniform, by_offsets)

    def _expression(self, script: Script, leaf: Any) -> str:
        known = leaf._variable if type(leaf) is Tracked else self._closed_over.get(id(leaf))
        return known or script.constant(leaf)

    def _without_views(self, call: Call, outcome: Outcome) -> Gather | None:
        """Return the quicker `gather` of `ByOffsets`, if the body has many views and they are all that it needs."""
        views, count = call.leaves.views, len(self._arrays)
        if len(views) < MANY_VIEWS or len(call.labels) != count + len(views) or outcome.new_data:
            return None
        if not (outcome.plan and outcome.plan.ends_with_launch):
            return None
        if any(view.function not in (indexed, permuted, detached) for view in views.values()):
            return None
        if not (
            all(map(_follows_from_signatures, call.leaves.guards))
            and views.keys().isdisjoint(leaves_in(outcome.template))
        ):
            return None
        script = self._script.copy()
        rest = ["None" if n in views else self._expression(script, x) for n, x in enumerate(call.leaves) if n >= count]
        return script.function("args, kwargs", f"[{', '.join(self._arrays + rest)}]")


def _follows_from_signatures(guard: Guard) -> bool:
    function = guard.function
    if function in (memory_overlap, sharing_groups):
        return guard.expected is None
    is_known = function in (joint_shape, shape_of, has_repeated_elements, any_requires_grad)
    return is_known or isinstance(function, OfShapes | ShapeFrom | Fits)


def agree(real: Call, outcome: Outcome, tracked: Call, tracked_outcome: Outcome) -> bool:
    """Return whether a run with tracked numbers has recorded just what the run with real ones has."""

    def numbers(call: Call) -> list[Hashable]:
        values = [x._number if type(x) is Tracked else x for x in call.leaves]
        return [exact_key(x) if is_immutable(x) else None for x in values]

    alike = outcome.plan is tracked_outcome.plan and exact_key(outcome.template) == exact_key(tracked_outcome.template)
    alike &= exact_key(tuple(outcome.new_data)) == exact_key(tuple(tracked_outcome.new_data))
    return alike and numbers(real) == numbers(tracked) and real.leaves.views == tracked.leaves.views

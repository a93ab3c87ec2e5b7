"""`foreach` of a fused function. Replays give each position's call without running it, and a batch runs them all."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from pwgraph._adapters.torch import dynamo
from pwgraph._core.caches import BoundedDict
from pwgraph._fuse.arguments import KEYS, SymbolicArgument, arrays_in, items_of, rebuilt, takes_stand_in
from pwgraph._fuse.dispatcher import Dispatcher, key_of
from pwgraph._fuse.outcome import FIRST_OUTPUT, Constant, Outcome
from pwgraph._fuse.replay import Replay
from pwgraph._runtime.batches import Batch, Job
from pwgraph._runtime.lists import MOST_ALIKE, MOST_BATCHES, Batches


class Arguments(NamedTuple):
    """The arguments of a `foreach` call, for all of its positions."""

    values: Sequence[Any]
    """The positional ones, and then those of the keywords."""
    keywords: Sequence[str]
    lists: Sequence[int]
    """Which of the values have an item for each position."""
    outs: Sequence[Any]
    """Each position's `out`."""

    def at(self, position: int) -> tuple[Sequence[Any], dict[str, Any]]:
        values, count = list(self.values), len(self.values) - len(self.keywords)
        for n in self.lists:
            values[n] = values[n][position]
        return values[:count], dict(zip(self.keywords, values[count:], strict=True))


class _Pending(NamedTuple):
    """A position whose call is known and has not been made."""

    position: int
    outcome: Outcome
    leaves: Sequence[Any]
    inputs: Sequence[Any]
    outs: Sequence[Any] | None
    replay: Replay | None


class _Repeat(NamedTuple):
    """A whole call in which the arrays' signatures alone decide what each position does."""

    batch: Batch
    examples: list[tuple[Replay, int]]
    """Each replay in use, with a position that it serves. It gives the numbers for all of its positions."""
    outcomes: list[Outcome]
    leaves: list[list[int]]
    """For each position, where its array arguments are among those of the batch."""


class ForEach:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._batches = Batches()
        self._repeats: BoundedDict[Hashable, list[_Repeat]] = BoundedDict(MOST_BATCHES)

    @dynamo.never_traced
    def run(self, arguments: Arguments, call: Callable[[int], Any] | None) -> list[Any] | None:
        """Return what each position returns. `call` makes one position's call in the ordinary way.

        Without that, it returns None, having done nothing, unless all positions can run as one batch.
        """
        key, arrays = _key_and_arrays(arguments)
        for known in self._repeats.get(key, ()):
            if (returned := self._repeated(known, arguments, arrays)) is not None:
                return returned
        returned, pending = [], []
        for position in range(len(arguments.outs)):
            if found := self._pending(arguments, position):
                pending.append(found)
            elif call is None:
                return None
            else:
                returned += self._batched(pending) or [call(each.position) for each in pending]
                returned.append(call(position))
                pending = []
        if key and not returned and (repeat := self._new_repeat(arguments, arrays, pending)):
            others = [known for known in self._repeats.get(key, ()) if known[:2] != repeat[:2]]
            self._repeats.put(key, [repeat, *others[: MOST_ALIKE - 1]])
            rest = self._repeated(repeat, arguments, arrays)
        else:
            rest = self._batched(pending)
        if rest is None:
            return None if call is None else returned + [call(each.position) for each in pending]
        return returned + rest

    def _pending(self, arguments: Arguments, position: int) -> _Pending | None:
        """Prepare a position's call. Return None if it cannot wait, as it has effects or does more than launch."""
        (args, kwargs), out = arguments.at(position), arguments.outs[position]
        try:
            replay, leaves = self._replay(args, kwargs, out)
            if replay:
                outcome = replay.outcome
            elif recorded := self._dispatcher.record_pure(args, kwargs, out):
                outcome, own = recorded
                replay, leaves = self._replay(args, kwargs, out)
                leaves = leaves if replay else own
            else:
                return None
        except SymbolicArgument:
            return None
        plan = outcome.plan
        if plan is None or not plan.ends_with_launch or outcome.new_data or outcome.edits:
            return None
        inputs, outs = (leaves, None) if replay and replay.direct else plan.arguments(leaves, out)
        return _Pending(position, outcome, leaves, inputs, outs, replay)

    def _replay(self, args: Sequence[Any], kwargs: dict[str, Any], out: Any) -> tuple[Replay | None, Any]:
        for replay in self._dispatcher.replays.get(key_of(args, kwargs, out), ()):
            if (leaves := replay.gather(args, kwargs)) is not None:
                return replay, leaves
        return None, None

    def _batched(self, pending: Sequence[_Pending]) -> list[Any] | None:
        calls = [(each.outcome.plan.executable, each.inputs, each.outs) for each in pending if each.outcome.plan]
        outputs = self._batches.run(calls) if calls else []
        if outputs is None:
            return None
        return [each.outcome.returned(each.leaves, own) for each, own in zip(pending, outputs, strict=True)]

    def _new_repeat(self, arguments: Arguments, arrays: list[Any], pending: Sequence[_Pending]) -> _Repeat | None:
        if not (all(each.replay and each.replay.is_uniform for each in pending) and all(map(takes_stand_in, arrays))):
            return None
        count, lists = len(pending), arguments.lists
        shared = [n for n, value in enumerate(arguments.values) if n not in lists and takes_stand_in(value)]
        starts = {n: count * k for k, n in enumerate(lists)} | {n: count * len(lists) + k for k, n in enumerate(shared)}
        sources: dict[Hashable, int] = {}
        examples: list[tuple[Replay, int]] = []
        jobs, leaves = [], []
        for position, outcome, _, inputs, outs, replay in pending:
            assert replay and outcome.plan
            is_read_on_host = any(arguments.values[n][position].ndim == 0 for n in lists)
            source = sources.setdefault((id(replay), position if is_read_on_host else None), len(examples))
            if source == len(examples):
                examples.append((replay, position))
            own = [starts[n] + position * (n in lists) for n in sorted(starts)]
            slots = tuple([own[n] if n is not None and n < len(own) else None for n in outcome.plan.leaf_positions])
            jobs.append(Job(outcome.plan.executable, inputs, outs, slots, source))
            leaves.append(own)
        found = self._batches.find(jobs, arrays)
        return _Repeat(found[0], examples, [each.outcome for each in pending], leaves) if found else None

    def _repeated(self, repeat: _Repeat, arguments: Arguments, arrays: list[Any]) -> list[Any] | None:
        batch, sources = repeat.batch, []
        if not (addresses := batch.addresses(arrays)):
            return None
        for (gather, outcome, direct, _, _), position in repeat.examples:
            if (leaves := gather(*arguments.at(position))) is None:
                return None
            assert outcome.plan
            sources.append(leaves if direct else outcome.plan.inputs(leaves))
        if (values := batch.run(arrays, addresses, sources)) is None:
            return None
        returned = []
        for outcome, leaves, outputs in zip(repeat.outcomes, repeat.leaves, batch.outputs, strict=True):
            if outcome.template is FIRST_OUTPUT and not outcome.scalars:
                returned.append(values[outputs[0]])
            elif type(outcome.template) is Constant:
                returned.append(outcome.template.value)
            else:
                returned.append(outcome.returned([values[n] for n in leaves], [values[n] for n in outputs]))
        return returned


def _key_and_arrays(arguments: Arguments) -> tuple[Hashable, list[Any]]:
    """Return what finds a repeat, and the lists' items followed by the shared arrays. The key is None if none can."""
    if any(out is not None for out in arguments.outs):
        return None, []
    key: list[Any] = [len(arguments.outs), *arguments.keywords]
    arrays, shared = [], []
    try:
        for n, value in enumerate(arguments.values):
            if n in arguments.lists:
                key.append(list)
                arrays += value
            else:
                key.append(KEYS[type(value)](value))
                if takes_stand_in(value):
                    shared.append(value)
                elif any(True for _ in arrays_in(value)):
                    return None, []
    except SymbolicArgument:
        return None, []
    return tuple(key), arrays + shared


def by_result(returned: Sequence[Any]) -> Any:
    """Return what the positions return, with a list in place of each result."""
    first = returned[0]
    if first is None and all(each is None for each in returned):
        return None
    if items_of(first) is None:
        return list(returned)
    keys = [key for key, _ in items_of(first)]
    if any(type(each) is not type(first) or [key for key, _ in items_of(each)] != keys for each in returned):
        return list(returned)
    return rebuilt(first, [by_result([each[key] for each in returned]) for key in keys])

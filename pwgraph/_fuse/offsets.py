"""Replays a body that takes many views of its arguments, such as `c[i]` in a loop, without taking the views.

For arguments of one signature, each view lies at a fixed offset from the start of its argument.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pwgraph._adapters.torch import dynamo
from pwgraph._core.caches import BoundedDict
from pwgraph._fuse.outcome import Outcome
from pwgraph._runtime.batches import Batch, Job, can_batch, is_recorded
from pwgraph._runtime.registry import required_adapter
from pwgraph._runtime.signatures import Signature, signature_of

MANY_VIEWS = 8
_MOST_SIGNATURES = 16

Gather = Callable[[Sequence[Any], dict[str, Any]], list[Any] | None]


class _Known(NamedTuple):
    """How to run the calls that have one signature."""

    batch: Batch
    address_getters: list[Callable[[Any], int]]
    places: list[tuple[int, int]]
    """For each array of the batch, its argument and its offset from that, in bytes."""


class ByOffsets:
    def __init__(self, gather: Gather, without_views: Gather, outcome: Outcome, roots: Mapping[int, int]) -> None:
        """`roots` has the argument that each array among the leaves lies in.

        `without_views` gives None for each view, and leaves out the guards that follow from the arguments' signatures.
        """
        assert outcome.plan
        self._gather, self._without_views, self._outcome, self._plan = gather, without_views, outcome, outcome.plan
        self._roots, self._count = roots, max(roots.values()) + 1
        self._known: BoundedDict[Signature, _Known | None] = BoundedDict(_MOST_SIGNATURES)
        """It has None for a signature that has come once, which is not worth the work."""

    @dynamo.never_traced
    def run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any] | None:
        """Return what the function returns, in a tuple, or None if the call has not been made."""
        leaves = self._without_views(args, kwargs)
        if leaves is None or (signature := signature_of(leaves[: self._count], None)) is None:
            return None
        if (known := self._known.get(signature)) is None:
            self._known.put(signature, known := self._learn(args, kwargs) if signature in self._known else None)
            if known is None:
                return None
        batch, getters, places = known
        starts = [address(array) for address, array in zip(getters, leaves, strict=False)]
        addresses = [starts[root] + offset for root, offset in places]
        if not batch.has_same_twins(addresses):
            return None
        values = batch.run([leaves[root] for root, _ in places], addresses, [self._plan.inputs(leaves)])
        return None if values is None else (self._outcome.returned(leaves, [values[n] for n in batch.outputs[0]]),)

    def _learn(self, args: Sequence[Any], kwargs: dict[str, Any]) -> _Known | None:
        leaves = self._gather(args, kwargs)
        if leaves is None or not can_batch(leaves[: self._count]):
            return None
        used = [n for n in dict.fromkeys(self._plan.leaf_positions) if n is not None and n in self._roots]
        slots: dict[int | None, int] = {position: slot for slot, position in enumerate(used)}
        job = Job(
            self._plan.executable,
            *self._plan.arguments(leaves, None),
            tuple(map(slots.get, self._plan.leaf_positions)),
            0,
        )
        if not used or is_recorded([job]):
            return None
        batch = Batch([job], [leaves[n] for n in used])
        if any(used[slot] >= self._count for slot in batch.by_value):
            return None
        getters: list[Any] = [required_adapter(x, "it").address for x in leaves[: self._count]]  # type: ignore[attr-defined]
        roots = [self._roots[n] for n in used]
        offsets = [getters[root](leaves[n]) - getters[root](leaves[root]) for n, root in zip(used, roots, strict=True)]
        return _Known(batch, getters, list(zip(roots, offsets, strict=True)))

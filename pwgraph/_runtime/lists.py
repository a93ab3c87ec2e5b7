"""What `foreach` does for a compiled graph and for a fused function alike."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from pwgraph._core.caches import BoundedDict
from pwgraph._core.errors import GraphError
from pwgraph._runtime.batches import Batch, Job, can_batch, is_recorded
from pwgraph._runtime.executable import Executable

MOST_BATCHES, MOST_ALIKE = 32, 8
"""For one function, and of those that differ only in the arrays' layouts. An optimiser has several groups of them."""
_NUMBERS = frozenset({bool, int, float})


def common_length(lists: Iterable[tuple[str, Sequence[Any]]]) -> int:
    """Return the length of some lists, which come with their labels."""
    lengths: dict[int, str] = {}
    for label, items in lists:
        lengths.setdefault(len(items), label)
    if not lengths:
        raise GraphError("foreach goes through lists, and no argument is one. A tuple is shared: pass list(x).")
    if len(lengths) > 1:
        (length, label), (other_length, other), *_ = lengths.items()
        raise GraphError(f"foreach takes lists of one length, but {label} has {length} and {other} has {other_length}.")
    return next(iter(lengths))


def outs_by_position(out: Any, count: int) -> list[Any]:
    """Return each call's `out`, from a list of arrays, or from a tuple or dict with a list or None for each result."""
    parts = out.values() if isinstance(out, dict) else out if isinstance(out, tuple) else [out]
    for part in parts:
        if not (part is None or isinstance(part, list)):
            raise GraphError(f"the out of foreach is a list, or a tuple of lists, but it has a {type(part).__name__}.")
        if part is not None:
            common_length([("an argument", range(count)), ("out", part)])
    if isinstance(out, dict):
        return [{name: part and part[n] for name, part in out.items()} for n in range(count)]
    if isinstance(out, tuple):
        return [tuple([part and part[n] for part in out]) for n in range(count)]
    return [None] * count if out is None else out


class Batches:
    """The batches of one function."""

    def __init__(self) -> None:
        self._known: BoundedDict[Hashable, list[Batch]] = BoundedDict(MOST_BATCHES)

    def find(self, jobs: Sequence[Job], arrays: Sequence[Any]) -> tuple[Batch, list[int]] | None:
        """Return the batch for some calls with the arrays' addresses, or None if they must be made one by one."""
        key = tuple([(job.executable, job.slots, job.source, *map(type, job.inputs)) for job in jobs])
        known = self._known.get(key, [])
        for batch in known:
            if addresses := batch.addresses(arrays):
                return batch, addresses
        if is_recorded(jobs) or not can_batch(arrays):
            return None
        batch = Batch(jobs, arrays)
        self._known.put(key, [batch, *known[: MOST_ALIKE - 1]])
        return (batch, addresses) if (addresses := batch.addresses(arrays)) else None

    def run(self, calls: Sequence[tuple[Executable, Sequence[Any], Sequence[Any] | None]]) -> list[list[Any]] | None:
        """Return each call's outputs, or None, having done nothing, if they must be made one by one."""
        places: dict[int, int] = {}
        arrays: list[Any] = []
        jobs: list[Job] = []
        for executable, inputs, outs in calls:
            slots: list[int | None] = []
            for value in inputs if outs is None else (*inputs, *outs):
                slots.append(
                    None if value is None or type(value) in _NUMBERS else places.setdefault(id(value), len(arrays))
                )
                if len(places) > len(arrays):
                    arrays.append(value)
            jobs.append(Job(executable, inputs, outs, tuple(slots), len(jobs)))
        if (found := self.find(jobs, arrays)) is None:
            return None
        batch, addresses = found
        values = batch.run(arrays, addresses, [job.inputs for job in jobs])
        return None if values is None else [[values[slot] for slot in slots] for slots in batch.outputs]

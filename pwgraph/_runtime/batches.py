"""Runs many calls that do not depend on each other, with one check of all their arrays and few launches."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from pwgraph._backends.protocol import Backend, BatchLaunch, Launch, Member
from pwgraph._core.errors import Error
from pwgraph._core.overlap import overlap_groups, same_elements
from pwgraph._core.views import Device, View
from pwgraph._runtime.adapter import Guard, MemoryAdapter
from pwgraph._runtime.calls import Prepared
from pwgraph._runtime.executable import Executable
from pwgraph._runtime.operands import Form
from pwgraph._runtime.registry import adapter_of


class Job(NamedTuple):
    """One call of a batch."""

    executable: Executable
    inputs: Sequence[Any]
    outs: Sequence[Any] | None
    slots: tuple[int | None, ...]
    """For each input and out that is an array, where it is among the arrays of the batch."""
    source: int
    """Which of the lists of inputs that `Batch.run` gets has this call's numbers, and its 0-d arrays on the host."""


def can_batch(arrays: Sequence[Any]) -> bool:
    """Return whether these are arrays in memory, and no library is tracing or transforming them."""
    for adapter in _adapters(arrays):
        if not isinstance(adapter, MemoryAdapter):
            return False
        if adapter.modes and (adapter.modes.is_transforming() or adapter.modes.is_tracing(arrays)):
            return False
    try:
        for array in arrays:
            cast(MemoryAdapter, adapter_of(array)).describe(array)
    except Error:  # It is a sparse or a meta tensor, say, which an ordinary call deals with.
        return False
    return bool(arrays)


def is_recorded(jobs: Sequence[Job]) -> bool:
    """Return whether autograd would record one of the calls."""
    modes = _watching_modes(jobs)
    return bool(modes and modes.is_grad_enabled())


class Batch:
    """Runs several calls together, on any arrays that have the signatures of those it was made with.

    `can_batch` must hold for those.
    """

    def __init__(self, jobs: Sequence[Job], arrays: Sequence[Any]) -> None:
        self._count, self._modes = len(arrays), _watching_modes(jobs)
        self._guard = _guard(arrays)
        self._memory = _Memory(self._guard(arrays) or [])
        self._allocators: list[Callable[[], Any]] = []
        self._address_getters: list[Callable[[Any], int]] = []
        self._written: dict[MemoryAdapter, list[int]] = {}
        self._hosts: dict[int, Any] = {}
        self._singles: list[tuple[Launch, list[int], int, Callable[[], int]]] = []
        self._groups: list[tuple[BatchLaunch, Any, list[int], Callable[[], int]]] = []
        self.outputs: list[list[int]] = []
        """For each job, where its outputs are in what `run` returns."""
        self.by_value: set[int] = set()
        """The arrays that are read on the host, through a source."""
        calls = [job.executable.solution(job.inputs, job.outs) for job in jobs]
        direct = [x for x in calls if isinstance(x, Prepared) and not x.operands.other_adapters]
        self._is_possible = len(direct) == len(jobs) and all(map(self._memory.add, jobs, direct))
        if self._is_possible:
            self._plan(jobs, direct)

    def addresses(self, arrays: Sequence[Any]) -> list[int] | None:
        """Return the arrays' addresses, or None if they need another batch."""
        addresses = self._guard(arrays) if len(arrays) == self._count else None
        return addresses if addresses and self.has_same_twins(addresses) else None

    def has_same_twins(self, addresses: list[int]) -> bool:
        """Return whether each input that was its job's out under another name still is."""
        return all(addresses[slot] == addresses[target] for slot, target in self._memory.twins.items())

    def run(self, arrays: Sequence[Any], addresses: list[int], sources: Sequence[Sequence[Any]]) -> list[Any] | None:
        """Return the arrays, followed by the new ones. Return None, having done nothing, if the order would matter."""
        if not self._is_possible or (self._modes and self._modes.is_grad_enabled()):
            return None
        if not self._memory.is_independent(addresses):
            return None
        scalars = {source: host(sources[source]) if host else () for source, host in self._hosts.items()}
        results = list(map(operator.call, self._allocators))
        if results:
            addresses = [*addresses, *map(operator.call, self._address_getters, results)]
        for launch, slots, source, stream in self._singles:
            launch([addresses[slot] for slot in slots], scalars[source], stream())
        table = np.array(addresses, np.int64) if self._groups else None
        for launch_all, members, own_sources, stream in self._groups:
            assert table is not None
            launch_all(table[members], [scalars[source] for source in own_sources], stream())
        for adapter, written in self._written.items():
            adapter.mark_all_written([arrays[slot] for slot in written])
        return [*arrays, *results]

    def _plan(self, jobs: Sequence[Job], calls: Sequence[Prepared]) -> None:
        slots = list(map(self._add, jobs, calls))
        alike: dict[tuple[Backend, MemoryAdapter, Device], list[int]] = {}
        for n, (operands, _, kernel, plan) in enumerate(calls):
            alike.setdefault((plan.backend, operands.adapter, kernel.device), []).append(n)
        for (backend, adapter, device), members in alike.items():
            stream, alone = adapter.stream_getter(device), dict.fromkeys(members)
            loops = {n: Member(*loop, _columns(slots[n])) for n in members if (loop := calls[n].plan.loop)}
            candidates = list(loops)
            for taken, launch in backend.plan_batches(list(loops.values())):
                group = [candidates[index] for index in taken]
                sources = [jobs[n].source for n in group]
                self._groups.append((launch, np.array([slots[n] for n in group]), sources, stream))
                for n in group:
                    del alone[n]
            self._singles += [(calls[n].plan.launch, slots[n], jobs[n].source, stream) for n in alone]

    def _add(self, job: Job, call: Prepared) -> list[int]:
        """Return the slots of the arrays that a job's launch takes."""
        operands, lowered, kernel, _ = call
        given: Any = job.slots
        self._hosts[job.source] = lowered.host
        self.by_value.update(given[n] for n, x in enumerate(operands.inputs) if x.form is Form.SCALAR)
        outputs = []
        for n, (out, view) in enumerate(zip(operands.outs, kernel.outputs, strict=True), len(job.inputs)):
            if out:
                outputs.append(given[n])
                self._written.setdefault(out.adapter, []).append(given[n])
            else:
                outputs.append(self._count + len(self._allocators))
                self._allocators.append(operands.adapter.allocator(view))
                self._address_getters.append(operands.adapter.address)
        self.outputs.append(outputs)
        return [self._memory.twins.get(given[n], given[n]) for n in lowered.arrays] + outputs


class _Memory:
    """Tells whether what a batch writes is apart from all else that it reads or writes."""

    def __init__(self, addresses: list[int]) -> None:
        self._first_addresses = addresses
        self._views: dict[int, View] = {}
        self._written: set[int] = set()
        self.twins: dict[int, int] = {}
        """For an input that its job overwrites through another array object, the slot of that."""
        self._verdict: tuple[list[int], bool] = [], False
        self._extents: Any = None

    def add(self, job: Job, call: Prepared) -> bool:
        """Note a job's arrays, and return whether it can be in the batch."""
        operands, lowered, kernel, plan = call
        slots: Any = job.slots
        addresses = self._first_addresses
        outs = [(n, slots[len(job.inputs) + n], kernel.outputs[n]) for n, out in enumerate(operands.outs) if out]
        reads: list[tuple[int | None, int, View]] = [
            (k, slots[n], kernel.inputs[k]) for k, n in enumerate(lowered.arrays)
        ]
        reads += [(None, slots[n], x.view) for n, x in enumerate(operands.inputs) if x.form is Form.SCALAR]
        own = {slot for _, slot, _ in outs}
        if len(own) < len(outs) or any(slot in self._views or slot in self.twins for slot in own):
            return False
        twins, by_address = {}, {addresses[slot]: (n, slot, view) for n, slot, view in outs if view.size}
        for given, slot, view in reads:
            if slot in self._written or slot in self.twins:
                return False
            if view.size and addresses[slot] in by_address:
                n, target, result = by_address[addresses[slot]]
                is_safe = given is None or plan.in_place(len(kernel.inputs) + n, given)
                if not (is_safe and same_elements(view, result)) or (slot != target and slot in own):
                    return False
                if slot != target:
                    twins[slot] = target
        if any(slot in self._views for slot in twins):
            return False
        self.twins |= twins
        self._views |= {slot: view for _, slot, view in (*reads, *outs) if slot not in twins}
        self._written |= own
        return True

    def is_independent(self, addresses: list[int]) -> bool:
        last, verdict = self._verdict
        if addresses != last:
            verdict = not self._written or self._are_ranges_apart(addresses) or self._are_elements_apart(addresses)
            self._verdict = addresses, verdict
        return verdict

    def _are_ranges_apart(self, addresses: list[int]) -> bool:
        if self._extents is None:
            rows = [(slot, *view.reach, slot in self._written) for slot, view in self._views.items() if view.size]
            self._extents = np.array(rows, np.int64).reshape(-1, 4).T
        slots, low, high, is_written = self._extents
        first = np.array(addresses, np.int64)[slots]
        order = np.argsort(first + low)
        starts, ends, is_written = (first + low)[order], (first + high)[order], is_written[order]
        reached, reached_by_writes = np.maximum.accumulate(ends), np.maximum.accumulate(ends * is_written)
        return not np.any(starts[1:] < np.where(is_written[1:], reached[:-1], reached_by_writes[:-1]))

    def _are_elements_apart(self, addresses: list[int]) -> bool:
        """Return whether no written element is shared, even where ranges meet, as those of a matrix's columns do."""
        groups = overlap_groups([(slot, addresses[slot], view) for slot, view in self._views.items() if view.size])
        return all(len(group) == 1 or self._written.isdisjoint(group) for group in groups)


def _columns(slots: Sequence[int]) -> tuple[int, ...]:
    """Number the distinct slots in the order of their first use."""
    distinct = list(dict.fromkeys(slots))
    return tuple(map(distinct.index, slots))


def _adapters(arrays: Sequence[Any]) -> set[Any]:
    return set(map(adapter_of, dict(zip(map(type, arrays), arrays, strict=True)).values()))


def _watching_modes(jobs: Sequence[Job]) -> Any:
    """Return the module that follows torch's modes if a tensor of the calls requires grad, and otherwise None."""
    given = (x for job in jobs for x in (*job.inputs, *(job.outs or ())))
    return next((_adapters([x]).pop().modes for x in given if getattr(x, "requires_grad", False)), None)


def _guard(arrays: Sequence[Any]) -> Guard:
    adapters = _adapters(arrays)
    return (adapters.pop().list_guard(arrays) if len(adapters) == 1 else None) or _key_guard(arrays)


def _key_guard(arrays: Sequence[Any]) -> Guard:
    classes = list(map(type, arrays))
    adapters: list[Any] = list(map(adapter_of, arrays))
    key_functions = [adapter.key_function(x) for adapter, x in zip(adapters, arrays, strict=True)]
    keys, getters = list(map(operator.call, key_functions, arrays)), [adapter.address for adapter in adapters]

    def guard(others: Sequence[Any]) -> list[int] | None:
        try:
            is_alike = list(map(type, others)) == classes and list(map(operator.call, key_functions, others)) == keys
        except RuntimeError:  # torch raises it for tensors without strides or memory.
            return None
        return list(map(operator.call, getters, others)) if is_alike else None

    return guard

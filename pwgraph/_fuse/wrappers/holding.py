"""Keeps the wrappers of one call, and moves each between its two forms: the library's object and a pending result."""

from __future__ import annotations

import gc
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pwgraph._core.errors import Error, GraphError
from pwgraph._fuse.leaves import Origin, memory_overlap, viewable_parts
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.recording import CLOSED_OVER
from pwgraph._fuse.wrappers.families import FusedFamily, Pending, family_of, part_of, saved_attributes
from pwgraph._fuse.wrappers.held import Held, is_held, is_sequence
from pwgraph._runtime import adapter_of
from pwgraph._runtime.registry import required_adapter

_COMPUTED = "a computed array"


class Wrappers:
    def __init__(self, recording: Any, stand_in_class: type[Held]) -> None:
        if recording.is_trial:
            raise GraphError("a body with pandas, xarray or masked arrays cannot be run on trial.")
        self._recording, self._class = recording, stand_in_class
        self.settings, self.copy_as_graph = recording.settings, recording.copy_as_graph
        self.arguments: list[Any] = []
        self._stand_ins: list[weakref.ref[Held]] = []
        self._positions: set[int] = set()
        """The leaves that are a wrapper's own arrays, and not copies of them."""
        self._writes = 0
        self._cut_off: list[Any] = []
        """Computed arrays that share an argument's memory in the plain function, but not here."""

    def _new(self, real: Any, pending: Pending | None, family: Any, label: str) -> Any:
        stand_in = self._class(self._recording, real, pending, family, label)
        self._stand_ins.append(weakref.ref(stand_in))
        return stand_in

    def argument(self, wrapper: Any, label: str) -> Any:
        leaves, stand_in = self._recording.leaves, self._new(wrapper, None, family_of(wrapper), label)
        stand_in._position = len(leaves)
        leaves.wrappers.append(len(leaves))
        leaves.append(wrapper)
        self.arguments.append(wrapper)
        return stand_in

    def closed_over(self, wrapper: Any) -> Any:
        self._recording.is_repeatable = False
        return self._new(wrapper, None, family_of(wrapper), CLOSED_OVER)

    def result(self, pending: Pending, family: FusedFamily) -> Any:
        return self._new(None, pending, family, _COMPUTED)

    def pending(self, stand_in: Held) -> Pending | None:
        """Return a wrapper as it is now, or None if only its library can work on it."""
        real, family = stand_in._real, stand_in._family
        if real is None:
            return stand_in._pending
        if not isinstance(family, FusedFamily):
            return None
        is_named = stand_in._label is CLOSED_OVER or self._is_named(real)
        if stand_in._read and stand_in._read[0] == self._writes and not is_named:
            return family.pending(real, stand_in._read[1])
        try:
            arrays = family.arrays(real)
        except Error as error:
            raise type(error)(f"{stand_in._label}: {error}") from None
        if arrays is None:
            return None
        self._recording.is_repeatable &= not is_named
        parts = [self._recording.lift(x) if is_named else self._own_leaf(stand_in, n, x) for n, x in enumerate(arrays)]
        stand_in._read = self._writes, parts
        return family.pending(real, parts)

    def _is_named(self, wrapper: Any) -> bool:
        """Return whether the body may also write to a wrapper by name, which is not seen here."""
        named = self._recording.named if self._recording.may_write else ()
        return any(x is wrapper for x in named) or bool(named and _overlap([wrapper], named))

    def is_alone(self, stand_in: Held) -> bool:
        """Return whether a wrapper is an argument whose memory the body can reach in no other way."""
        real, leaves = stand_in._real, self._recording.leaves
        if stand_in._position is None or self._is_named(real):
            return False
        others = [x._real for x in self.remaining() if x is not stand_in and x._real is not None]
        others += [leaves[n] for n in self._recording.labels if leaves.root(n) not in self._positions]
        return not _overlap([real], others)

    def _own_leaf(self, stand_in: Held, number: int, array: Any) -> Any:
        leaves = self._recording.leaves
        self._positions.add(len(leaves))
        if stand_in._position is not None:
            leaves.parts[len(leaves)] = Origin(stand_in._position, part_of, number)
        return self._leaf(array, stand_in._label)

    def _leaf(self, array: Any, label: str) -> Any:
        self._recording.adopt(required_adapter(array, label), is_argument=False)
        return self._recording.leaf_stand_in(array, label)

    def real(self, stand_in: Held) -> Any:
        """Return the library's object, and compute it first if it is pending."""
        self._recording.is_repeatable = False
        self._make_writes()
        if pending := stand_in._pending:
            arrays = self._recording.evaluate_all(pending.parts)
            stand_in._real, stand_in._pending = pending.builder(())((), *arrays), None
            stand_in._is_saved = True  # Nothing of it outlives a refusal.
            if pending.is_shared:
                self._cut_off += arrays * self._recording.spoil(pending.parts[0])
        return stand_in._real

    def _make_writes(self) -> None:
        """Make the writes to wrappers that have been recorded, as a library is about to see those."""
        recording = self._recording
        positions = [n for n in recording.written if n in self._positions]
        if not positions:
            return
        values = recording.evaluate_all([recording.written[n] for n in positions])
        arrays = [recording.leaves[n] for n in positions]
        for position in positions:
            del recording.written[position]
        self.before_write(arrays)
        for array, position, new in zip(arrays, positions, values, strict=True):
            recording.on_refusal(partial(operator.setitem, array, ..., recording.leaves[position]))
            array[...] = new

    def before_write(self, written: Iterable[Any]) -> None:
        """Copy the leaves that a write to these arrays would change, as the kernel has yet to read them."""
        leaves, memory = self._recording.leaves, [part for x in written for part in viewable_parts(x)]
        self._writes += 1
        if _overlap(memory, self._cut_off):
            raise GraphError(
                "after `x += y` of a plain array and a pandas or xarray object, x is such an object around the plain "
                "array, and this write to it cannot be fused. Write x += np.asarray(y)."
            )
        own = [*self._positions, *(n for n in leaves.views if leaves.root(n) in self._positions)]
        for position in own:
            if any(memory_overlap(leaves[position], x) for x in memory):
                leaves[position] = required_adapter(leaves[position], "it").snapshot(leaves[position])
                self._positions.discard(position)

    def by_library(
        self,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
        written: Sequence[Any] = (),
        replaces_memory: bool = False,
    ) -> Any:
        """Call a function on the real operands, and return stand-ins for the arrays that it returns.

        It may change the wrappers that are `written`. With `replaces_memory`, it only rebinds their attributes.
        """
        given: dict[int, Any] = {}
        copies: list[Any] = []
        args, kwargs = (self._computed(x, given, copies) for x in (args, kwargs))
        reals = [x._real if is_held(x) else x for x in written]
        self._recording.is_repeatable = False
        if written:
            self.before_write(() if replaces_memory else reals)
        for stand_in in filter(is_held, written):
            if replaces_memory:
                self._recording.on_refusal(saved_attributes(stand_in._real))
            elif not stand_in._is_saved:
                self._recording.on_refusal(stand_in._family.save(stand_in._real))
                stand_in._is_saved = True
        with np.errstate(all="ignore"):
            returned = function(*args, **kwargs)
        if copies and _overlap(copies, [*reals, *(returned if type(returned) in (tuple, list) else [returned])]):
            raise GraphError(
                "a pandas, xarray or masked array would share the memory of a plain array here, or write to it, which "
                "cannot be fused. Assign to items, as in x[...] = y."
            )
        return self.adopted(returned, given)

    def computed(self, value: Any) -> Any:
        """Return a value with real arrays in place of its stand-ins."""
        return self._computed(value, {}, [])

    def _computed(self, value: Any, given: dict[int, Any], copies: list[Any]) -> Any:
        """Return an operand without stand-ins. `given` gets those of wrappers, and `copies` the plain arrays."""
        kind, recording = type(value), self._recording
        if issubclass(kind, Held):
            self.check_own(value)
            given[id(self.real(value))] = value
            return value._real
        if kind in STAND_IN_CLASSES:
            value._value.check_whole("giving a pandas, xarray or masked array")
            copies.append(recording.evaluate(value))
            return copies[-1][()] if recording.is_scalar(value) else copies[-1]
        if kind is dict:
            return {key: self._computed(x, given, copies) for key, x in value.items()}
        if is_sequence(value):
            items = [self._computed(x, given, copies) for x in value]
            if any(map(operator.is_not, items, value)):
                return tuple(items) if issubclass(kind, tuple) else items
        return value

    def check_own(self, stand_in: Held) -> None:
        if stand_in._recording is not self._recording:
            raise GraphError("this value belongs to another call of a fused function. Pass it as an argument.")

    def adopted(self, value: Any, given: dict[int, Any]) -> Any:
        """Return what the body gets for something that a library has made of these operands."""
        recording = self._recording
        if id(value) in given:
            return given[id(value)]
        if type(value) in (tuple, list):
            return type(value)([self.adopted(x, given) for x in value])
        if value is np.ma.masked or not adapter_of(value):
            return value
        if family := family_of(value):
            return self._new(value, None, family, _COMPUTED)
        if isinstance(value, np.generic):
            return recording.copy(self._leaf(np.asarray(value), _COMPUTED)) if value.dtype.kind in "biuf" else value
        if recording.may_write and _overlap([value], [x._real for x in given.values()]):
            recording.aliased |= {len(recording.leaves)}
            recording.is_tangled = True
        return self._leaf(value, _COMPUTED)

    def release(self) -> bool:
        """Return whether no stand-in is left, as none is unless the body has stored it."""
        for generation in range(3):
            if self.remaining():
                gc.collect(generation)
        return not self.remaining()

    def remaining(self) -> list[Held]:
        return [x for x in map(weakref.ref.__call__, self._stand_ins) if x is not None]


def _overlap(first: Sequence[Any], second: Sequence[Any]) -> bool:
    ours, theirs = ([part for x in each if adapter_of(x) for part in viewable_parts(x)] for each in (first, second))
    return any(memory_overlap(a, b) for a in ours for b in theirs)

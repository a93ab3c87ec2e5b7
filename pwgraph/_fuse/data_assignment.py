"""Records `x.data = y`, which gives a tensor the memory of another."""

import collections
from functools import partial
from typing import Any

from pwgraph._core.errors import GraphError
from pwgraph._fuse.launching import Launching
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.views import data_of


class DataAssignment(Launching):
    def assign_data(self, stand_in: Any, data: Any) -> None:
        position, notes = self.positions.get(id(stand_in)), self.notes
        if ("is viewed", id(stand_in)) in notes or ("link", id(stand_in)) in notes or ("whole", position) in notes:
            raise GraphError("the .data of a view, or of a tensor with such views, cannot be assigned. Use .copy_().")
        self.is_tangled = True
        if position is None:
            self._assign_to_result(stand_in, data)
            return
        if position in self.leaves.views or not self.is_callers(position):
            raise GraphError("only the .data of an argument or a result can be assigned. Use copy_, or do it outside.")
        if self.modes.is_tracing(self.leaves) or self.modes.is_transforming():
            raise GraphError("assigning to .data cannot be fused while torch traces or transforms. Use .data.copy_().")
        if position in self.aliased:
            self._assign_now(stand_in, position, data)
            return
        views = [n for n in self.written if self.leaves.root(n) == position != n and not self.leaves.is_detached(n)]
        recorded = [self.written[n]._value for n in views if ("recorded", n) in notes]
        if recorded and any(map(self.has_gradient, (stand_in._value, *recorded))):
            raise GraphError("a tensor's .data cannot be assigned after autograd has recorded a write to a part of it.")
        if "new data" not in notes:
            arguments = [n for n in self.labels if n not in self.leaves.views and self.is_callers(n)]
            notes["repeated"] = [arguments[n] for n in self.leaves.ask(_repeated, *arguments)]
        if position in notes["repeated"]:
            raise GraphError(f"{self.labels[position]!r} is passed twice, and its .data is assigned. Pass it once.")
        notes["shares", id(stand_in)] = notes.setdefault("new data", {})[position] = data

    def _assign_to_result(self, stand_in: Any, data: Any) -> None:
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

    def _assign_now(self, stand_in: Any, position: int, data: Any) -> None:
        array, source = self.leaves[position], self.positions.get(id(data))
        is_result = type(data) in STAND_IN_CLASSES and source is None
        new = self.evaluate(data) if is_result else data if source is None else self.leaves[source]
        self.on_refusal(partial(setattr, array, "data", array.data))
        array.data, self.keeps_views = new, False
        if is_result:
            self.notes["shares", id(self.notes["base", id(data)])] = self.detached(stand_in, data_of, ".data")


def _repeated(*arrays: Any) -> list[int]:
    counts = collections.Counter(map(id, arrays))
    return [n for n, x in enumerate(arrays) if counts[id(x)] > 1]

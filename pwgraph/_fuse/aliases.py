"""Follows which stand-ins share their elements, so that a write to one is seen through the others.

A view of an argument is a leaf of its own, which the library makes. A view of a result is a `Link` to that result: it
is read through index maps, and a write to it becomes an update of the whole. Once the body uses a view of an argument
after a write to another that overlaps it, all the views of that argument become links too.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from pwgraph._core.dtypes import FLOATS
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Shape
from pwgraph._core.walk import dependencies
from pwgraph._fuse import views
from pwgraph._fuse.leaves import memory_overlap, shape_of
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.overlaps import Overlaps
from pwgraph._fuse.recording import CLOSED_OVER, any_requires_grad
from pwgraph._fuse.values import Value
from pwgraph._ir.gradient import gradient_args
from pwgraph._ops import ops
from pwgraph._ops.index_maps import Expand, Permute, Reshape, Slice, Update, ViewMap
from pwgraph._runtime.registry import required_adapter
from pwgraph._spellings import kinds


class Sharing(enum.Enum):
    """When the library's result shares memory with its operand."""

    ALWAYS = enum.auto()
    IF_STRIDES_ALLOW = enum.auto()
    IF_CONTIGUOUS = enum.auto()


class Link(NamedTuple):
    """A view, as the stand-in that it is taken of and the index maps that select its elements."""

    parent: Any
    maps: tuple[ViewMap, ...]
    sharing: Sharing = Sharing.ALWAYS


_MAY_SHARE = (
    "an array is used after a write to another that may share its memory, through a bit cast, or through a reshape or "
    "contiguous() of a result whose strides are not certain. Copy one of them before the write."
)


class Aliases(Overlaps):
    def _current_value(self, stand_in: Any) -> Value:
        notes = self.notes
        base = notes.get(("base", id(stand_in)))
        if base is not None:
            value, history = self._current_value(base), notes.get(("history", id(stand_in)))
            return self.memo[Memo.straight_through, value, history] if history else self.memo[Memo.stop_gradient, value]
        shared = notes.get(("shares", id(stand_in)))
        if shared is not None:
            return self.memo[Memo.straight_through, self.value(shared), stand_in._value]
        if link := self._link(stand_in):
            return self._read(link)
        position = self.positions.get(id(stand_in))
        if ("stale", id(stand_in)) in notes:
            raise GraphError(_MAY_SHARE)
        if position is None:
            return stand_in._value  # type: ignore[no-any-return]
        if self.aliased and self.leaves.root(position) in self.aliased:
            return self._read_now(position)
        if "followed" in notes and self.leaves.root(position) in notes["followed"]:
            return self._read_original(position)
        return self._unless_written(position, stand_in._value)

    def _read(self, link: Link) -> Value:
        links = self._chain(link)
        value = self._current_value(links[0].parent)
        for _, maps, sharing in links:
            for index_map in maps:
                value = self.memo[Memo.remap, index_map, value]
            if sharing is Sharing.IF_CONTIGUOUS:
                value = self.memo[Memo.row_major, value]
        return self.keeping_rules(link.parent, value)

    def _chain(self, link: Link) -> list[Link]:
        """Return the links that lead to this one, from the array that is no view."""
        links = [link]
        while older := self.notes.get(("link", id(links[-1].parent))):
            links.append(older)
        return links[::-1]

    def _read_now(self, position: int) -> Value:
        """Copy an aliased leaf. What was written in a wider dtype keeps its precision, wherever it still stands."""
        array = self.leaves[position]
        self.notes["copy of", len(self.leaves)] = position
        found = self.leaf(required_adapter(array, "it").snapshot(array), self.labels[position])
        written = self.notes.get(("unrounded", position))
        if written is None:
            return found
        old, new = self.new(written), self.new(found)
        stands = self.apply(ops.CMP_EQ, [self.cast(old, found.type.dtype), new])
        chosen = self.apply(ops.BINARY_SELECT, [old, new, stands])._value
        return self.memo[Memo.assigned, found, self.memo[Memo.straight_through, chosen, found]]

    def following_originals(self, returned: Any) -> Any:
        """Return a function's result. A view of the copy of a closed-over array is to see writes to that array."""
        for x in returned if isinstance(returned, tuple | list) else [returned]:
            position = self.positions.get(id(x))
            if position is not None and ("original", self.leaves.root(position)) in self.notes:
                self.notes.setdefault("followed", set()).add(self.leaves.root(position))
                self.is_tangled = True
        return returned

    def _read_original(self, position: int) -> Value:
        original = self.notes["original", self.leaves.root(position)]
        with self.in_first_grad_mode():
            view = self.leaves.view_of(required_adapter(original, "it").snapshot(original), position)
        return self.leaf(view, CLOSED_OVER)

    def in_first_grad_mode(self) -> AbstractContextManager[Any]:
        """Bring back the grad mode that the call started in."""
        is_switched = self.is_grad_enabled() != self.started_with_grad
        return self.modes.set_grad_enabled(self.started_with_grad) if is_switched else nullcontext()

    def _link(self, stand_in: Any) -> Link | None:
        """Return how a stand-in views another, or None. A leaf gets a link once a write overlaps a part of it."""
        link: Link | None = self.notes.get(("link", id(stand_in)))
        position = self.positions.get(id(stand_in))
        if link or position is None or not (self.written and self.leaves.views):
            return link
        root = self.leaves.root(position)
        if ("whole", root) not in self.notes:
            parts = [other for other in self._written_near(position) if self.leaves.root(other) == root]
            if not any(self._overlap(position, other) == "partial" for other in parts):
                return None
            self.take_whole(root)
        if position != root:
            link = self.notes["link", id(stand_in)] = Link(self._whole_of(position), self._maps_from_root(position))
        return link

    def _whole_of(self, position: int) -> Any:
        """Return the argument that a leaf lies in, with the history that the leaf shares."""
        whole, detachment = self.notes["whole", self.leaves.root(position)], self.leaves.detachment(position)
        if detachment is None:
            return whole
        if ("detached whole", detachment) not in self.notes:
            self.notes["detached whole", detachment] = self.detach(whole)
        return self.notes["detached whole", detachment]

    def has_gradient(self, value: Value) -> bool:
        """Return whether autograd would record a write of this value."""
        memo, nodes = self.memo, self.memo.builder.nodes
        if value.type.weak or not (self.modes and (self.started_with_grad or self.modes.has_tangents())):
            return False
        reached = dependencies([value.node], lambda n: gradient_args(nodes[n]) if nodes[n].dtype in FLOATS else ())
        positions = {memo.inputs[n][0] for n in reached if n in memo.inputs}
        sources = sorted(n for n in positions if n in self.labels and not self.leaves.is_detached(n))
        return bool(sources) and self.leaves.ask(partial(_may_have_gradient, self.modes), *sources)

    def note_history_apart(self, position: int) -> None:
        """Note that a detached leaf has a history in the recording, which the real tensor will lack."""
        self.notes.setdefault("histories apart", set()).add(self.leaves.detachment(position))

    def take_whole(self, root: int) -> None:
        """Turn the writes to an argument's views into one write to all of it."""
        memo, notes = self.memo, self.notes
        whole = notes["whole", root] = next(x for x in self.stand_ins if self.positions.get(id(x)) == root)
        if ("shares", id(whole)) in notes:
            raise GraphError(
                f"{self.labels[root]!r} is written, and a view of its old memory is used after its .data has been "
                "assigned. Use .data.copy_(), or split the function in two."
            )
        for position in [x for x in self.written if x != root and self.leaves.root(x) == root]:
            value = self.put_back(self._maps_from_root(position), whole._value, self.written.pop(position)._value)
            if notes.pop(("recorded", position), False) and not self.leaves.is_detached(position):
                notes["recorded", root] = True
            else:
                value = memo[Memo.straight_through, value, whole._value]
            whole._value = memo[Memo.assigned, whole._value, value]
        for position, value in notes.pop(("detached writes", root), {}).items():
            if self.has_gradient(value):
                detached = self._whole_of(position)
                notes["history", id(detached)] = self.put_back(
                    self._maps_from_root(position), self.value(detached), value
                )
                self.note_history_apart(position)
        if (alias := self._written_alias(root)) is not None:
            raise self._overlap_error(root, self.positions[id(alias)])
        self.written[root] = whole

    def _maps_from_root(self, position: int) -> tuple[ViewMap, ...]:
        maps: list[ViewMap] = []
        while origin := self.leaves.views.get(position):
            if origin.function not in views.INDEX_MAPS:
                raise GraphError(
                    f"{self.labels[position]!r} has another type or class than the array that it views, so neither "
                    "can be used after a write to the other. Split the function in two."
                )
            shape = views.LazyShape(self.leaves[origin.parent].ndim, partial(self._ask_leaf_shape, origin.parent))
            maps[:0], position = views.INDEX_MAPS[origin.function](origin.selector, shape), origin.parent
        return tuple(maps)

    def _ask_leaf_shape(self, position: int, function: Callable[[Shape], Any]) -> Any:
        return self.leaves.ask(lambda array: function(shape_of(array)), position)

    def put_back(self, maps: Sequence[ViewMap], whole: Value, part: Value) -> Value:
        """Return `whole` with `part` in place of the elements that the maps select."""
        memo, parents = self.memo, [whole]
        for index_map in maps[:-1]:
            parents.append(memo[Memo.remap, index_map, parents[-1]])
        for index_map, parent in reversed(list(zip(maps, parents, strict=False))):
            if isinstance(index_map, Slice):
                part = memo[Memo.remap, Update(index_map), parent, part]
            elif isinstance(index_map, Permute | Reshape):
                part = memo[Memo.remap, index_map.inverse(), part]
            else:
                assert isinstance(index_map, Expand)
                raise GraphError("a broadcast view cannot be written, as its elements share memory. Copy it first.")
        return memo[Memo.broadcast, part, memo[Memo.stop_gradient, whole]]

    def detach(self, operand: Any) -> Any:
        alias = self.new(self.value(operand))
        self.notes["base", id(alias)] = self.notes.get(("base", id(operand)), operand)
        self.is_tangled = True
        return alias

    def may_share(self, first: Any, second: Any) -> None:
        """Note that two results may share memory in a way that is not followed."""
        owners = [self._owner(x) for x in (first, second)]
        if any(id(x) in self.positions or ("shares", id(x)) in self.notes for x in owners):
            raise GraphError(_MAY_SHARE)
        group = {id(x): x for owner in owners for x in self.notes.get(("group", id(owner)), [owner])}
        for key in group:
            self.notes["group", key] = list(group.values())
            self.notes["is viewed", key] = True
        self.is_tangled = True

    def copies_may_share(self, first: Any, second: Any) -> bool:
        """Return whether one deep copy of both keeps them tied: they are one array, or views of one tensor."""
        owners = [self._owner(x) for x in (first, second)]
        positions = [self.positions[id(x)] for x in owners if id(x) in self.positions]
        if len(positions) < 2:
            return owners[0] is owners[1] and bool(first._value.is_tensor)
        return bool(self.leaves.ask(_are_tied, *positions))

    def _owner(self, stand_in: Any) -> Any:
        """Return the stand-in that another is a view or a detached alias of."""
        stand_in = self.notes.get(("base", id(stand_in)), stand_in)
        link = self.notes.get(("link", id(stand_in)))
        return self._owner(self._chain(link)[0].parent) if link else stand_in

    def spoil(self, stand_in: Any) -> bool:
        """Make it an error to read a stand-in again, and return whether the caller has its memory."""
        self.notes["stale", id(stand_in)] = self.is_tangled = True
        return id(self._owner(stand_in)) in self.positions

    def spoil_others(self, written: Any) -> None:
        """Make it an error to read what may share memory with a stand-in that has been written."""
        for other in self.notes.get(("group", id(written)), ()):
            if other is not written:
                self.notes["stale", id(other)] = True


def _may_have_gradient(modes: Any, *arrays: Any) -> bool:
    return bool(modes.has_tangents() or any_requires_grad(*arrays))


def _are_tied(first: Any, second: Any) -> bool:
    return first is second or (kinds.is_tensor(type(first)) and bool(memory_overlap(first, second)))

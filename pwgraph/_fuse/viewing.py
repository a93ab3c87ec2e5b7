"""Takes views of stand-ins, and decides where the library would make a copy instead.

`aliases.py` then follows reads and writes through those views.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Shape
from pwgraph._core.views import packed_strides
from pwgraph._fuse import views
from pwgraph._fuse.aliases import Aliases, Link, Sharing
from pwgraph._fuse.leaves import Origin
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.recording import any_requires_grad
from pwgraph._ops import ops
from pwgraph._ops.index_maps import Strides, ViewMap, reshaped_strides
from pwgraph._runtime.registry import required_adapter
from pwgraph._spellings import kinds

_BY_GRAD_MODE = object()
"""The selector of a leaf that is detached because gradients are off, and not by a call of `detach`."""


def _has_views(kind: Any) -> bool:
    return kind is None or kinds.has_strides(kind)


class Viewing(Aliases):
    @abstractmethod
    def backend_takes_views(self) -> bool:
        """Return whether the backend that was asked for can run index maps."""

    def view(
        self, base: Any, function: Callable[[Any, Any], Any], selector: Any, text: str, is_target: bool = False
    ) -> Any:
        """Return a view. The target of an assignment is one even in a library whose slices are values."""
        base = self.lift(self.without_history(base))
        position = self.leaf_position(base)
        if position is None or self._copies_views(position):
            return self._linked(Link(base, tuple(self.index_maps(base, function, selector))), is_target)
        is_new = ("view", position, text) not in self.notes
        view = self.leaf_view(position, function, selector, text)
        if is_new and function is views.indexed and self._slices_for_gradient(position, selector):
            view._value = self._read(Link(base, tuple(self.index_maps(base, function, selector))))
        return view

    def leaf_view(self, position: int, function: Callable[[Any, Any], Any], selector: Any, text: str) -> Any:
        """Return the stand-in for a view of a leaf. One view has one stand-in, so that a write to it is seen again."""
        array, key = self.leaves[position], ("view", position, text)
        if key not in self.notes or not self.keeps_views:
            # torch records no write to a view that was taken with gradients off, and this one may be used again.
            with self.in_first_grad_mode():
                view = function(array, selector)
            self.leaves.views[len(self.leaves)] = Origin(position, function, selector)
            stand_in = self.notes[key] = self.leaf_stand_in(view, self.labels[position] + text)
            if self.notes.get(("converted", position)):
                self._convert(stand_in, True)
        return self.notes[key]

    def converted_view(self, base: Any, is_numpys: bool) -> Any:
        """Return another stand-in for all of a tensor's memory, with NumPy's rules or with torch's."""
        view = self.view(base, views.indexed, (...,), ".numpy()" if is_numpys else " (as a tensor)")
        self._convert(view, is_numpys)
        return view

    def _convert(self, view: Any, is_numpys: bool) -> None:
        view._value = self.memo[Memo.converted, view._value, is_numpys]
        if id(view) in self.positions:
            self.notes["converted", self.positions[id(view)]] = is_numpys

    def index_maps(self, base: Any, function: Callable[[Any, Any], Any], selector: Any) -> list[ViewMap]:
        base._value.check_whole("a view of")
        shape = views.LazyShape(base._value.type.rank, lambda function: self.ask_shapes(function, base))
        return views.INDEX_MAPS[function](selector, shape)

    def leaf_position(self, stand_in: Any) -> int | None:
        """Return the position of the array whose memory a stand-in has, or None if it is a result."""
        return None if ("shares", id(stand_in)) in self.notes else self.positions.get(id(stand_in))

    def without_history(self, base: Any) -> Any:
        """Return what to take a view of. One that is taken with gradients turned off has none later either."""
        if self.is_grad_enabled() != self.started_with_grad and self._stops_gradient() and base._value.is_tensor:
            return self.lift(self.detached(base, views.detached, " (without gradients)", _BY_GRAD_MODE))
        return base

    def flag_source(self, position: int) -> int:
        """Return the leaf whose `requires_grad` a leaf shows. A view that is taken without gradients has its base's."""
        origins = self.leaves.views
        while (found := self.leaves.detachment(position)) is not None and origins[found].selector is _BY_GRAD_MODE:
            position = origins[found].parent
        return position

    def views_result_with_gradient(self, stand_in: Any) -> bool:
        return self._link(stand_in) is not None and self.has_gradient(self.value(self._owner(stand_in)))

    def detached(self, stand_in: Any, function: Callable[[Any, Any], Any], text: str, selector: Any = None) -> Any:
        """Return `.data` or `.detach()`. That of a leaf is a leaf too."""
        shared = self.notes.get(("shares", id(stand_in)))
        if shared is not None:
            is_stand_in = type(shared) in STAND_IN_CLASSES
            return self.detached(shared, function, text, selector) if is_stand_in else function(shared, selector)
        position = self.positions.get(id(stand_in))
        if position is None:
            return self.detach(stand_in)
        earlier = self.notes.get(("view", position, text))
        if earlier is None:
            return self.leaf_view(position, function, selector, text)
        own = self.positions[id(earlier)]
        has_history = any(map(self.has_gradient, self.notes.pop(("written since", own), ())))
        if self.aliased:
            has_history = self.leaves.ask(any_requires_grad, own)
        may_gain_history = function is views.detached and self.may_write and self.is_grad_enabled()
        if has_history or may_gain_history:
            del self.notes["view", position, text]  # Each result of `detach` has a history of its own.
        found = self.leaf_view(position, function, selector, text)
        if not (has_history or self.written or self.aliased):
            found._value = earlier._value
        return found

    def _copies_views(self, position: int) -> bool:
        return required_adapter(self.leaves[position], "it").copies_views and self.backend_takes_views()

    def _slices_for_gradient(self, position: int, index: tuple[Any, ...]) -> bool:
        """Return whether a slice of a leaf is better read from the whole, so that one kernel gives its gradient."""
        if (
            not self.started_with_grad
            or self.written
            or self.aliased
            or self.is_grad_enabled() != self.started_with_grad
        ):
            return False
        if all(part in (None, ..., slice(None)) for part in index) or self.modes.is_tracing(self.leaves):
            return False  # An index map would fix a size that torch.compile keeps free.
        return self.backend_takes_views() and bool(self.leaves.ask(any_requires_grad, position))

    def reshape(self, base: Any, sizes: Shape, must_share: bool = False) -> Any:
        """Return a view if the strides allow one, and otherwise a copy. With `must_share`, a copy is refused."""
        base = self.lift(self.without_history(base))
        position = self.leaf_position(base)
        if kinds.is_dask(base._value.kind) and not self.index_maps(base, views.reshaped, sizes):
            return base
        if position is None or self._copies_views(position):
            sharing = Sharing.ALWAYS if must_share else Sharing.IF_STRIDES_ALLOW
            return self._linked(Link(base, tuple(self.index_maps(base, views.reshaped, sizes)), sharing))
        base._value.check_whole("a view of")
        if not _has_views(base._value.kind) or self.leaves.ask(partial(_reshapes_in_place, sizes), position):
            return self.leaf_view(position, views.reshaped, sizes, f".reshape{sizes}")
        if must_share:
            raise GraphError(f"the strides of {self.labels[position]!r} allow no view of {sizes}. Use .reshape().")
        return self._copy_of(Link(base, tuple(self.index_maps(base, views.reshaped, sizes))))

    def unchanged(self, operand: Any) -> Any:
        return self.copy(operand) if kinds.is_dask(self.kind_of(operand)) else operand

    def keeps_memory(self, operand: Any, memory_format: Any) -> bool | None:
        position = self.leaf_position(operand)
        return None if position is None else self.leaves.ask(partial(_is_kept_by_to, memory_format), position)

    def uncertain_copy(self, operand: Any) -> Any:
        self.may_share(result := self.copy(operand), operand)
        return result

    def contiguous(self, operand: Any) -> Any:
        position = self.leaf_position(operand)
        if not _has_views(operand._value.kind) or operand._value.selection:
            return operand
        if position is not None:
            return operand if self.leaves.ask(views.is_contiguous, position) else self._copy_of(Link(operand, ()))
        has_no_history = self.memo.builder.nodes[self.value(operand).node].op is ops.STOP_GRADIENT
        if has_no_history or self.is_grad_enabled() == self.started_with_grad:
            return self._linked(Link(operand, (), Sharing.IF_CONTIGUOUS))
        self.settle()
        if (layout := self._layout(operand)) is None:  # torch keeps the history if it makes no copy.
            raise GraphError("contiguous() of this result cannot be fused with gradients turned off. Detach it first.")
        return operand if _is_packed(*layout) else self._copy_of(Link(operand, ()))

    def channels_last(self, operand: Any, memory_format: Any) -> Any:
        position = self.leaf_position(operand)
        operand._value.check_whole("a memory format of")
        if position is not None and self.leaves.ask(lambda x: x.is_contiguous(memory_format=memory_format), position):
            return operand
        result = self.result(self.memo[Memo.channels_last, self.value(operand)])
        if position is None:
            self.may_share(result, operand)
        return result

    def _copy_of(self, link: Link) -> Any:
        return self.as_array(self.result(self.memo[Memo.row_major, self._read(link)]))

    def _linked(self, link: Link, is_target: bool = False) -> Any:
        """Return the stand-in for a view of a result, or a copy if the library's views share no memory."""
        self.value(link.parent)  # It may belong to another call.
        if not (is_target or _has_views(link.parent._value.kind)) or self.is_scalar(link.parent):
            return self._copy_of(link)
        view, self.is_tangled = self.as_array(self.new(self._read(link))), True
        self.notes["link", id(view)] = link
        self.notes["is viewed", id(self._owner(link.parent))] = self.notes["is viewed", id(link.parent)] = True
        if link.sharing is not Sharing.ALWAYS:
            self.notes.setdefault("unsettled", []).append(view)
        return view

    def settle(self) -> None:
        """Find out which reshapes have made copies. That matters only once something is written."""
        for view in self.notes.pop("unsettled", ()):
            link = self.notes["link", id(view)]
            layout = self._layout(link.parent)
            if layout and link.sharing is Sharing.IF_CONTIGUOUS:
                shares = _is_packed(*layout)
            else:
                shares = layout is not None and self._layout(view) is not None
            if not shares:
                value = self._read(link)
                is_ordered = layout or link.sharing is Sharing.IF_CONTIGUOUS
                view._value = self.memo[Memo.row_major if is_ordered else Memo.unordered, value]
                del self.notes["link", id(view)]
                if layout is None:
                    self.may_share(view, link.parent)

    def _layout(self, stand_in: Any) -> tuple[Shape, Strides] | None:
        """Return the shape and strides that the plain function has for a result, if those are certain."""
        stand_in = self.notes.get(("base", id(stand_in)), stand_in)
        if id(stand_in) in self.positions or ("shares", id(stand_in)) in self.notes:
            return None
        if link := self.notes.get(("link", id(stand_in))):
            links = self._chain(link)
            layout = self._layout(links[0].parent)
            for index_map in [index_map for each in links for index_map in each.maps]:
                layout = layout and index_map.strided(*layout)
            return layout
        order = stand_in._value.order
        if order is None or not self.leaves.ask(views.are_row_major, *sorted(order)):
            return None
        shape = self.shape(stand_in)
        return shape, packed_strides(shape)


def _is_kept_by_to(memory_format: Any, tensor: Any) -> bool:
    model = tensor.new_empty_strided(tensor.shape, tensor.stride(), device="meta")
    return model.to(memory_format=memory_format) is model


def _is_packed(shape: Shape, strides: Strides) -> bool:
    return all(size <= 1 or a == b for size, a, b in zip(shape, strides, packed_strides(shape), strict=True))


def _reshapes_in_place(sizes: Shape, array: Any) -> bool:
    shape = tuple(array.shape)
    return reshaped_strides(shape, views.strides_of(array), views.resolved(sizes, shape)) is not None

"""The lists and dicts among a call's arguments, and how the body's changes to them reach the caller.

One that holds arrays is copied, with stand-ins for those. One without arrays is passed as it is, and any result that
the body stores in it is filled in after the launch. One that the body may also use by name gets a `ContainerStandIn`.
"""

from collections.abc import Callable, ItemsView, Iterable, Iterator, ValuesView
from copy import deepcopy
from typing import Any, NamedTuple

from pwgraph._core.errors import GraphError
from pwgraph._fuse.arguments import MOST_NESTED, items_of, rebuilt
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.wrappers.held import is_held

_Items = list[tuple[Any, Any]]
_SETS_ATTRIBUTE = "assigning to an attribute of a list or dict of arrays cannot be fused. Do it outside the function."


class _Pending:
    """It takes the place of a stored result until that is computed."""


class Edit(NamedTuple):
    """A change to a list or dict. It spares the other items, which another thread may be setting."""

    container: Any
    items: _Items
    """In a list, the key None appends, and a `_Pending` stands for the index where it is."""
    clears: bool = False

    def make(self) -> None:
        container = self.container
        if self.clears:
            container.clear()
        for key, item in self.items:
            if key is None and type(container) is list:
                container.append(item)
            elif type(key) is _Pending:
                container[_index(container, key)] = item
            else:
                container[key] = item


def _index(items: list[Any], pending: _Pending) -> int:
    return next(n for n in reversed(range(len(items))) if items[n] is pending)


def _edit(container: Any, before: _Items, after: _Items) -> Edit | None:
    """Return the change that gives a container the items `after`, or None if those are the items `before`."""
    is_list = type(container) is list
    clears = len(after) < len(before) or not (is_list or all(a[0] is b[0] for a, b in zip(after, before, strict=False)))
    kept = 0 if clears else len(before)
    items = [new for new, old in zip(after[:kept], before, strict=False) if new[1] is not old[1]]
    items += [(None if is_list else key, item) for key, item in after[kept:]]
    return Edit(container, items, clears) if items or clears else None


class _Copy(NamedTuple):
    original: Any
    copy: Any
    original_items: _Items
    items: _Items


class Containers:
    has_stand_ins = False
    """Some container has got a `ContainerStandIn`."""

    def __init__(
        self, is_named: Callable[[Any], bool] | None = None, is_shared: Callable[[Any], bool] | None = None
    ) -> None:
        """`is_named` tells whether the body can reach a container by name, and is asked once it has changed a copy.

        `is_shared` is asked before the body runs, and picks those that get a stand-in and not a copy. Without them,
        an analysis has shown that the body changes no container but those that hold arrays, and those as arguments.
        """
        self._is_named, self._is_shared = is_named, is_shared
        self._copies: list[_Copy] = []
        self.given: dict[int, Any] = {}
        """What the body has in place of each container of arrays, by the id of the latter."""
        self.originals: dict[int, Any] = {}
        """The reverse."""
        self._open: list[tuple[Any, _Items]] = []
        """The caller's containers that the body changes directly, with their items at the start."""
        self._pending: list[tuple[Any, Any, _Pending]] = []
        """For each result that is stored in one, the container, the key, and what is there for now."""

    def add(self, original: Any, items: list[Any]) -> Any:
        """Return what the body gets for a container of arrays. `items` has what it gets for each item."""
        before = list(items_of(original))
        if self._is_shared and self._is_shared(original):
            given = _stand_in_for(original, {id(real): (real, x) for (_, real), x in zip(before, items, strict=True)})
            self.has_stand_ins = True
            self._open.append((original, before))
        else:
            given = rebuilt(original, items)
            self._copies.append(_Copy(original, given, before, list(items_of(given))))
        self.given[id(original)], self.originals[id(given)] = given, original
        return given

    def watch(self, value: Any, depth: int) -> None:
        """Note the containers in an argument that the body gets as it is."""
        if self._is_named and depth < MOST_NESTED and (items := items_of(value)) is not None:
            before = list(items)
            if not isinstance(value, tuple):
                self._open.append((value, before))
            for _, item in before:
                if isinstance(item, tuple | list | dict):
                    self.watch(item, depth + 1)

    def edits(self, recording: Any) -> list[Edit]:
        """Return the changes to make after the launch. The stand-ins that were stored are taken out."""
        edits = []
        for given in self.given.values() if self.has_stand_ins else ():
            if issubclass(type(given), ContainerStandIn):
                given._check_storage()
        for original, copy, original_items, items in self._copies:
            if getattr(copy, "default_factory", None) is not getattr(original, "default_factory", None):
                raise GraphError(_SETS_ATTRIBUTE)
            edit = _edit(original, items, list(items_of(copy)))
            is_changed = _edit(original, original_items, list(items_of(original)))
            if is_changed or (edit and self._is_named and self._is_named(original)):
                raise GraphError(
                    "a list or dict of arrays among the arguments changes during the call, and other code can reach "
                    "it by name. Pass the arrays themselves, and change the list or dict outside the function."
                )
            edits += [edit] if edit else []
        return edits + self._take_out(recording, [item for edit in edits for _, item in edit.items])

    def _take_out(self, recording: Any, stored: Iterable[Any]) -> list[Edit]:
        edits: list[Edit] = []
        seen: set[int] = set()
        for value in (*stored, *(container for container, _ in self._open)):
            self._visit(value, recording, edits, seen, 0)
        for container, items, _ in edits:
            for n, (key, item) in enumerate(items):
                pending = container[key] = _Pending()
                self._pending.append((container, key, pending))
                items[n] = pending if type(container) is list else key, item
        return edits

    def _visit(self, value: Any, recording: Any, edits: list[Edit], seen: set[int], depth: int) -> bool:
        """Return whether a value is to be replaced. A list or dict never is, as it gets an edit of its own."""
        if type(value) in STAND_IN_CLASSES or is_held(value):
            return value._recording is recording
        if id(value) in self.originals:
            return True
        items = items_of(value)
        if items is None or depth > MOST_NESTED or id(value) in seen:
            return False
        if not isinstance(value, tuple):
            seen.add(id(value))
        found = [(key, x) for key, x in list(items) if self._visit(x, recording, edits, seen, depth + 1)]
        if isinstance(value, tuple):
            return bool(found)
        edits += [Edit(value, found)] if found else []
        return False

    def is_unchanged(self) -> bool:
        return not any(_edit(container, before, list(items_of(container))) for container, before in self._open)

    def release(self) -> None:
        """Drop all that refers to a stand-in."""
        self._copies, self.given, self.originals = [], {}, {}

    def undo(self, recording: Any) -> None:
        """Put back the items that results have replaced, as those results will not exist."""
        self._take_out(recording, ())
        first = {id(container): dict(before) for container, before in self._open}
        while self._pending:
            container, key, pending = self._pending.pop()
            before, place = first.get(id(container), {}), _index(container, pending) if type(container) is list else key
            counts = [sum(x is before.get(key) for x in items) for items in (container, before.values())]
            has_moved = type(container) is list and counts[0] >= counts[1]
            if key in before and not has_moved:
                container[place] = before[key]
            else:
                del container[place]

    def restore(self) -> None:
        """Give each container its old items, so that `explain` leaves no state half made."""
        for container, before in self._open if self._pending else ():
            if edit := _edit(container, list(items_of(container)), before):
                edit.make()


class ContainerStandIn:
    """Each of its methods works on the caller's list or dict as that is now, with stand-ins for its first arrays."""

    _original: Any
    _first: dict[int, tuple[Any, Any]]
    """By its id, each item at the start, and what the body gets for it."""
    _held: list[int]
    """The ids of the items that it was last filled with."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._original)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._original, name)
        is_method = getattr(found, "__self__", None) is self._original
        return _forwarded(name).__get__(self) if is_method else found

    def __len__(self) -> int:
        return len(self._original)

    def __getitem__(self, key: Any) -> Any:
        found = self._original[key]
        return list(map(self._given, found)) if isinstance(key, slice) else self._given(found)

    def __iter__(self) -> Iterator[Any]:
        return map(self._given, self._original) if type(self._original) is list else iter(self._original)

    def __copy__(self) -> Any:
        return self._current()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deepcopy(self._current(), memo)

    def _given(self, item: Any) -> Any:
        return self._first[id(item)][1] if id(item) in self._first else item

    def _current(self) -> Any:
        return rebuilt(self._original, [self._given(item) for _, item in items_of(self._original)])

    def _fill(self, current: Any) -> None:
        """Hold the items too, for compiled code that reads them directly."""
        base: Any = list if type(current) is list else dict
        base.clear(self)
        (list.extend if base is list else dict.update)(self, current)  # type: ignore[arg-type]
        self._held = self._storage()

    def _storage(self) -> list[int]:
        own: Any = self
        return list(map(id, list.__iter__(own) if type(self._original) is list else dict.values(own)))

    def _check_storage(self) -> None:
        if vars(self).keys() - {"_original", "_first", "_held"}:
            raise GraphError(_SETS_ATTRIBUTE)
        if self._storage() != self._held:
            raise GraphError(
                "compiled code has changed a list or dict of arrays that the body may also have by another name. "
                "Change it with its own methods, or outside the function."
            )


def _forwarded(name: str) -> Any:
    def method(self: ContainerStandIn, *args: Any, **kwargs: Any) -> Any:
        self._check_storage()
        current = self._current()
        before = list(items_of(current))
        answer = getattr(current, name)(*[self._current() if x is self else x for x in args], **kwargs)
        if edit := _edit(self._original, before, list(items_of(current))):
            edit.make()
        self._fill(current)
        return self if answer is current else answer

    return method


class _Values(ValuesView[Any]):
    def __reversed__(self) -> Iterator[Any]:
        yield from list(self)[::-1]


class _Pairs(ItemsView[Any, Any]):
    def __reversed__(self) -> Iterator[Any]:
        yield from list(self)[::-1]


def _class_like(base: type, **methods: Any) -> Any:
    kept = {*vars(ContainerStandIn), "__class_getitem__", "__getattribute__", "__hash__", "__init__", "__new__"}
    forwarded = {name: _forwarded(name) for name in vars(base).keys() - kept - {"fromkeys"}}
    return type(f"{base.__name__.title()}StandIn", (ContainerStandIn, base), forwarded | methods)


_LIST_STAND_IN = _class_like(list, __radd__=lambda self, other: other + self._current())
_DICT_STAND_IN = _class_like(
    dict, keys=lambda self: self._original.keys(), values=lambda self: _Values(self), items=lambda self: _Pairs(self)
)


def _stand_in_for(original: Any, first: dict[int, tuple[Any, Any]]) -> Any:
    stand_in = (_LIST_STAND_IN if type(original) is list else _DICT_STAND_IN)()
    stand_in._original, stand_in._first = original, first
    stand_in._fill(stand_in._current())
    return stand_in

"""Runs a body that uses its lists only through `torch._foreach_*` as `foreach` would run it.

Such a body is recorded for one position, with a `OnePosition` for each list. That gives what the body does on the whole
lists, provided that no position writes to memory that another uses, which the batch checks.
"""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

from pwgraph._adapters.torch import dynamo
from pwgraph._fuse.arguments import items_of, rebuilt
from pwgraph._fuse.bytecode import TESTS_IDENTITY
from pwgraph._fuse.dispatcher import Dispatcher
from pwgraph._fuse.foreach import Arguments, ForEach
from pwgraph._fuse.purity import Analysis
from pwgraph._fuse.settings import Settings
from pwgraph._fuse.stateless import is_immutable
from pwgraph._fuse.torch_foreach import MISUSES, PREFIX, NeedsWholeLists, OnePosition, misuse
from pwgraph._fuse.tracked import Tracked
from pwgraph._spellings.formulas import is_symbolic

_TELL_LISTS_APART = ("type", "list", "tuple", "hasattr", TESTS_IDENTITY)
"""With these names, a body may learn something about a list without calling one of its methods."""
_RESULTS = "the results of torch._foreach_*"
"""What one position returns has a pair of this and its own item, in place of each tuple of results."""


class _Lifted(Dispatcher):
    def pure_analysis(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Analysis | None:
        """Return the analysis only if the body can be lifted. Its helpers may differ from one call to the next."""
        analysis = super().pure_analysis(args, kwargs)
        names = analysis.names if analysis else frozenset()
        is_fit = any(name.startswith(PREFIX) for name in names) and names.isdisjoint(_TELL_LISTS_APART)
        return analysis if is_fit else None


class Lifting:
    def __init__(self, function: Any, settings: Settings, positional: Sequence[str]) -> None:
        self._dispatcher = partial(_Lifted, function, settings, positional)
        self._static = settings.static
        self._static_places = {n for n, name in enumerate(positional) if name in settings.static}
        self._known: dict[tuple[int, ...], ForEach | None] = {}
        """By the places of the lists among the arguments."""

    @dynamo.never_traced
    def run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any] | None:
        """Return what the body returns, in a tuple. Return None, having done nothing, if it needs its whole lists."""
        values = (*args, *kwargs.values())
        lists = tuple([n for n, value in enumerate(values) if type(value) is list])
        if self._static:
            named = {n for n, name in enumerate(kwargs, len(args)) if name in self._static}
            lists = tuple([n for n in lists if n not in (self._static_places if n < len(args) else named)])
        lengths = {len(values[n]) for n in lists}
        if len(lengths) != 1 or 0 in lengths or self._known.get(lists, True) is None:
            return None
        arguments = Arguments(values, tuple(kwargs), lists, [None] * lengths.pop())
        if lists not in self._known:
            dispatcher = self._dispatcher(partial(_on_one_position, lists))
            self._known[lists] = ForEach(dispatcher) if dispatcher.pure_analysis(*arguments.at(0)) else None
        try:
            returned = each.run(arguments, None) if (each := self._known[lists]) else None
        except NeedsWholeLists:
            returned = self._known[lists] = None
        return None if returned is None else (_joined(returned),)


def _on_one_position(lists: Sequence[int], function: Callable[..., Any]) -> Callable[..., Any]:
    def body(*args: Any, **kwargs: Any) -> Any:
        values = [_for_list(x) if n in lists else x for n, x in enumerate((*args, *kwargs.values()))]
        misuses: list[str] = []
        token = MISUSES.set(misuses)
        try:
            returned = _marked(function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True))))
        finally:
            MISUSES.reset(token)
        return misuse() if misuses else returned

    return body


def _for_list(item: Any) -> OnePosition:
    """Wrap an array or a number. For any other item torch rejects the whole list, and the body may catch that."""
    return OnePosition(item) if is_symbolic(item) or isinstance(item, Real | Tracked) else misuse()


def _marked(value: Any) -> Any:
    """Return what the body has returned for one position, with a pair in place of each tuple of results."""
    if type(value) is OnePosition:
        return (_RESULTS, value.item) if value.is_result else misuse()
    if (items := items_of(value)) is not None:
        return rebuilt(value, [_marked(item) for _, item in items])
    return value if is_immutable(value) else misuse()


def _joined(returned: Sequence[Any]) -> Any:
    """Return what the whole body returns, given what it returns for each position."""
    first = returned[0]
    if type(first) is tuple and first and first[0] is _RESULTS:
        return tuple([each[1] for each in returned])
    items = items_of(first)
    return first if items is None else rebuilt(first, [_joined([each[key] for each in returned]) for key, _ in items])

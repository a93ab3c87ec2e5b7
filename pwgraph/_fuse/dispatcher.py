"""Decides, call by call, whether a fused function's body must run."""

import contextlib
import enum
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from pwgraph._adapters.torch import dynamo
from pwgraph._core.caches import BoundedDict
from pwgraph._core.errors import GraphError
from pwgraph._fuse.arguments import KEYS, arrays_in, is_transparent, items_of, others_in, takes_stand_in
from pwgraph._fuse.bytecode import (
    ASSIGNS_DATA,
    CATCHES,
    CONTAINER_UPDATES,
    FORMATTING,
    PROBING,
    TESTS_IDENTITY,
)
from pwgraph._fuse.call import Call
from pwgraph._fuse.containers import Containers
from pwgraph._fuse.holdings import allocations, attachments, cells, gradients
from pwgraph._fuse.leaves import Leaves, shape_of
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.outcome import Outcome
from pwgraph._fuse.purity import Analysis, analyze
from pwgraph._fuse.reach import Reach
from pwgraph._fuse.rebinding import Rebinder
from pwgraph._fuse.replay import Replay, ReplayWriter, agree
from pwgraph._fuse.settings import Settings
from pwgraph._fuse.stateless import is_immutable, may_gain_attributes
from pwgraph._fuse.torch_foreach import NeedsWholeLists
from pwgraph._fuse.tracked import with_tracked_math
from pwgraph._fuse.unread import is_unread
from pwgraph._fuse.wrappers.families import family_of, signature_of
from pwgraph._runtime import is_array
from pwgraph._runtime.registry import adapter_named
from pwgraph._spellings import kinds

_MAX_SIGNATURES = 256
_MAX_MEMO_ENTRIES = 20_000
_MAX_REPLAYS = 8
"""For one key. They differ in the outcomes of `if`s on numbers, in shapes, or in torch's modes."""
_EAGER_REPLAYS = 64
"""After so many, only every so many-th miss makes a replay: the body reads something that keeps changing."""
_LEAST_SEARCHED, _MOST_SEARCHED, _ELEMENTS_PER_OBJECT = 256, 100_000, 1024
_NEEDS_REAL_LIST = re.compile(
    r"type|_?(py)?tree|tree_(map|flatten|leaves|reduce|struct|all|iter|util).*|heap(q|p.+|ify|replace)"
)
"""Code that has such a name tells containers apart by their exact class, or changes one without its methods."""
_SHOW_DEVICE = ("device", "get_device", "is_cpu", "is_cuda", "is_meta")
_MAX_ANALYSES = 16
"""For one signature. A body whose bindings change more often than this is taken as one that may do anything."""


class _Site:
    """What the calls with one list of argument classes and keywords share."""

    def __init__(self, values: Sequence[Any], labels: list[str], static: frozenset[str]) -> None:
        self.labels = labels
        self.arrays = [n for n, value in enumerate(values) if takes_stand_in(value)]
        for label in static.intersection(labels[n] for n in self.arrays):
            raise GraphError(f"a static argument must be hashable and no array, got an array for {label!r}.")
        self.containers = [n for n, x in enumerate(values) if items_of(x) is not None and labels[n] not in static]
        self.passed = sorted(self.arrays + self.containers)
        self.has_fixed_objects = not any(isinstance(x, tuple | list | dict | enum.Enum | type) for x in values)
        """The classes alone tell which arguments are objects to the analysis."""
        self.analyses: list[Analysis] = []
        self.names: frozenset[str] = frozenset()
        """Those in all the code that the body could reach when a call's own search first fell short."""
        self.converts = False
        """The body calls `np.asarray` or its kin."""
        self.is_opaque = False
        self.can_replay = True
        self.can_track = True
        self.misses = 0


class Dispatcher:
    def __init__(
        self, function: Any, settings: Settings, positional: Sequence[str], wrap: Callable[[Any], Any] | None = None
    ) -> None:
        """`wrap` takes the function and returns what is to run in its place. That must add no effects."""
        self._function, self._settings, self._positional = function, settings, positional
        self._name = getattr(function, "__name__", "")
        rebound = Rebinder(function).rebound
        self.rebound: Callable[[Any], Any] = (lambda function: wrap(rebound(function))) if wrap else rebound
        self._memo = Memo(settings.fast_math)
        self._sites: BoundedDict[Hashable, _Site] = BoundedDict(_MAX_SIGNATURES)
        self.replays: BoundedDict[Hashable, list[Replay]] = BoundedDict(_MAX_SIGNATURES)
        """By `key_of` the arguments, the newest first."""

    @dynamo.never_traced
    def run(self, args: Sequence[Any], kwargs: dict[str, Any], out: Any) -> Any:
        """Run the body, and then the kernel."""
        call, outcome = self.record(args, kwargs, out)
        return call.finish(outcome, out)

    def record(
        self, args: Sequence[Any], kwargs: dict[str, Any], out: Any, makes_writes: bool = True, is_trial: bool = False
    ) -> tuple[Call, Outcome]:
        """Run the body, and keep a replay if a like call would record the same again."""
        values = (*args, *kwargs.values()) if kwargs else args
        site = self._sites.get((*map(type, values), *kwargs)) or self._new_site(args, kwargs)
        if len(self._memo) > _MAX_MEMO_ENTRIES:
            self._memo = Memo(self._settings.fast_math)
        analysis, data, arrays = self._analysis(site, args, kwargs)
        found = None if analysis else Reach(self._roots(site, values), _search_limit(site, values))
        containers = self._containers(site, values, analysis, found) if site.containers else None
        call, given = self._new_call(site, values, containers)
        call.makes_writes, call.is_trial = makes_writes, is_trial
        call.may_assign_data = ASSIGNS_DATA in (analysis.names if analysis else found.names if found else ())
        may_write_gradients = analysis and analysis.may_write and "grad" in analysis.names and gradients(call.leaves)
        if analysis and not (arrays or call.wrappers or may_write_gradients):
            call.has_constants = not (analysis.sets_attributes or any(map(_has_number, (*data, *values))))
        else:
            if analysis:
                call.may_write, call.may_write_numpys = analysis.may_write, analysis.may_write_numpys
                names = analysis.names
                named = arrays + gradients(arrays if "grad" in names else ())
                call.named = named + allocations(named, names)
            else:
                assert found is not None
                call.named, names = found.arrays if found.is_complete else list(call.leaves), frozenset(found.names)
            if call.may_write and makes_writes:
                call.named = [*call.named, *gradients(call.leaves if "grad" in names else ())]
                call.find_aliases(ASSIGNS_DATA in names)
            if call.modes:
                call.watch_arguments()
        if found:
            found.let_go()
            has_wrappers = call.wrappers or any(map(family_of, call.named))  # Only those ask for the arrays again.
            call.named = call.named if has_wrappers else ()
        if not analysis or analysis.sets_attributes:
            call.search = lambda: Reach(found.roots if found else self._roots(site, values), _MOST_SEARCHED).objects
        outcome = _run_body(self.rebound(self._function) if site.converts else self._function, call, given, kwargs, out)
        if analysis and site.can_replay and call.is_repeatable and not analysis.sets_attributes:
            site.misses += 1
            if site.misses <= _EAGER_REPLAYS or site.misses % _EAGER_REPLAYS == 0:
                self._keep_replay(site, analysis, data, call, outcome, args, kwargs, out)
        return call, outcome

    def pure_analysis(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Analysis | None:
        """Return None if the body may have effects or reach arrays by name."""
        site = self._sites.get((*map(type, (*args, *kwargs.values())), *kwargs)) or self._new_site(args, kwargs)
        analysis, _, arrays = self._analysis(site, args, kwargs)
        return analysis if analysis and not (arrays or analysis.sets_attributes) else None

    def record_pure(self, args: Sequence[Any], kwargs: dict[str, Any], out: Any) -> tuple[Outcome, Leaves] | None:
        """Record a call that can be made later, or again. Return None, having changed nothing, for any other."""
        try:
            if not self.pure_analysis(args, kwargs):
                return None
            call, outcome = self.record(args, kwargs, out, makes_writes=False, is_trial=True)
        except NeedsWholeLists:
            raise
        except Exception:  # The ordinary call raises it again, after the writes that come before it.
            return None
        return (outcome, call.leaves) if call.is_repeatable and not call.named else None

    def _containers(
        self, site: _Site, values: Sequence[Any], analysis: Analysis | None, found: Reach | None
    ) -> Containers:
        """A list or dict gets a stand-in if the body may change it and reach it by name, and ignores its class."""
        if analysis and not analysis.reads_items:
            return Containers()
        seen = analysis.names if analysis else found.names if found else frozenset()
        reached = found.objects if found and found.is_complete else None

        def search_all() -> Reach:
            """The first search has the roots from before the body could store results among them."""
            return Reach(found.roots if found else self._roots(site, values), _MOST_SEARCHED)

        def is_named(container: Any) -> bool:
            return id(container) in (reached or search_all().objects)

        def is_shared(container: Any) -> bool:
            if found and not found.is_complete:
                site.names = site.names or frozenset(search_all().names)
            names = seen | site.names
            may_change = type(container) is defaultdict or not CONTAINER_UPDATES.isdisjoint(names)
            return (
                may_change
                and (reached is None or id(container) in reached)
                and not any(map(_NEEDS_REAL_LIST.fullmatch, names))
            )

        return Containers(is_named, is_shared)

    def _new_call(self, site: _Site, values: Sequence[Any], containers: Containers | None) -> tuple[Call, list[Any]]:
        call, given = Call(self._memo, self._name, self._settings), list(values)
        call.least_float, call.containers = self._settings.compute_data_type, containers
        for n in site.passed:
            given[n] = call.argument(values[n], site.labels[n])
        return call, given

    def _keep_replay(
        self,
        site: _Site,
        analysis: Analysis,
        data: tuple[Any, ...],
        call: Call,
        outcome: Outcome,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        out: Any,
    ) -> None:
        """A pure body may run again. It does so to track its numbers, and to see that it leaves its tensors to us."""
        modes = adapter_named("torch.adapter").modes if call.modes or analysis.uses_torch else None
        if modes and (modes.is_tracing(call.leaves) or modes.has_users_mode()):
            return
        if call.leaves.wrappers and call.leaves.ask(signature_of, *call.leaves.wrappers) is None:
            return
        arrays = [x for x in data if not is_immutable(x)]
        plain = {id(x) for x in arrays if modes and modes.is_tensor(x) and analysis.names.isdisjoint(vars(x))}
        if arrays and (analysis.may_write or not plain.issuperset(map(id, arrays))):
            site.can_replay = False
            return
        tuples = [x for x in (*args, *kwargs.values(), *data) if isinstance(x, tuple) and is_immutable(x)]
        if TESTS_IDENTITY in analysis.names and call.container_count + len(tuples) > 1:  # Two may be one next time.
            return
        probes = not analysis.names.isdisjoint(PROBING)
        given_data = [x for key, x in (*enumerate(args), *kwargs.items()) if key not in analysis.objects]
        if probes and any(map(may_gain_attributes, (*given_data, *data))):
            return
        own = _own_arrays(call, plain)
        if arrays and own and "Tensor" in analysis.names:  # No mode sees `Tensor(weight)`.
            site.can_replay = False
            return
        if modes and own and not modes.can_keep(own):
            return
        may_see_device = bool(own) or not analysis.names.isdisjoint(_SHOW_DEVICE)
        settings = modes.settings(call.switched_grad, may_see_device) if modes else []
        settings += [np.geterr] * (CATCHES in analysis.names)
        if not analysis.names.isdisjoint(FORMATTING):
            settings += [np.get_printoptions, modes.print_options] if modes else [np.get_printoptions]
        writer = ReplayWriter(
            analysis, data, settings + [call.state] * (call.state() is not None and not call.is_torch)
        )
        expressions = [f"args[{n}]" for n in range(len(args))] + [f"kwargs[{keyword!r}]" for keyword in kwargs]
        keys, values = [*range(len(args)), *kwargs], (*args, *kwargs.values())
        for n in site.passed:
            writer.locate(values[n], expressions[n])
        tracked = [
            x if key in analysis.objects else writer.tracked(x, text)
            for x, key, text in zip(values, keys, expressions, strict=True)
        ]
        is_tracking = (
            bool(writer.numbers) and site.can_track and not (analysis.inspects_numbers or call.leaves.wrappers)
        )
        if not is_tracking:
            for number in writer.numbers:
                number._pinned()
        if is_tracking or arrays or (call.containers and call.containers.has_stand_ins):
            again, given = self._new_call(site, tracked if is_tracking else values, call.containers and Containers())
            again.may_write, again.makes_writes, again.has_constants = call.may_write, False, call.has_constants
            again.may_assign_data, again.may_write_numpys = call.may_assign_data, call.may_write_numpys
            function = self.rebound(with_tracked_math(self._function) if is_tracking else self._function)
            with modes.NativeUses(arrays, again.leaves) if modes and arrays else contextlib.nullcontext() as uses:
                try:
                    second = _run_body(function, again, given, kwargs, out)
                    holds = again.is_repeatable and agree(call, outcome, again, second)
                except Exception:  # The run with real numbers raised nothing, so the tracking is at fault.
                    holds = False
            if not holds or (uses and uses.found):
                site.can_track, site.can_replay = False, is_tracking and not (uses and uses.found)
                return
            call = again
        key = key_of(args, kwargs, out)
        replay = writer.finish(call, outcome, out is not None)
        self.replays.put(key, [replay, *self.replays.get(key, ())][:_MAX_REPLAYS])

    def _new_site(self, args: Sequence[Any], kwargs: dict[str, Any]) -> _Site:
        names, values = self._positional, (*args, *kwargs.values())
        labels = [names[n] if n < len(names) else f"argument {n}" for n in range(len(args))]
        site = _Site(values, [*labels, *kwargs], self._settings.static)
        site.converts = self.rebound(self._function) is not self._function
        self._sites.put((*map(type, values), *kwargs), site)
        return site

    def _analysis(
        self, site: _Site, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Analysis | None, tuple[Any, ...], list[Any]]:
        """Return the analysis that holds for this call, the data that the body can read, and the arrays among those."""
        analysis, data, arrays = self._analysis_of_code(site, args, kwargs)
        values = (*args, *kwargs.values()) if kwargs else args
        if analysis and _lead_further(analysis.names, arrays, _array_arguments(site, values)):
            return None, (), []
        if analysis and analysis.may_write_numpys and arrays:
            are_tensors = all(kinds.is_tensor(type(x)) for x in arrays) and not analysis.may_view_tensors
            analysis = analysis if are_tensors else analysis._replace(may_write=True)
        return analysis, data, arrays

    def _analysis_of_code(
        self, site: _Site, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Analysis | None, tuple[Any, ...], list[Any]]:
        if site.is_opaque:
            return None, (), []
        objects = None if site.has_fixed_objects else self._objects(site, args, kwargs).keys()
        for known in site.analyses:
            if (objects is None or known.objects == objects) and (data := known.read(args, kwargs)) is not None:
                arrays = [x for x in data if not is_immutable(x)]
                if all(map(is_array, arrays)):
                    return known, data, arrays
        may_analyze = len(site.analyses) < _MAX_ANALYSES
        found = analyze(self._function, self._objects(site, args, kwargs)) if may_analyze else None
        if found is None or (data := found.read(args, kwargs)) is None:
            site.is_opaque, site.can_replay, site.analyses = True, False, []
            return None, (), []
        site.analyses.append(found)
        return found, data, [x for x in data if not is_immutable(x)]

    def _objects(self, site: _Site, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[Any, Any]:
        """Return the arguments that are neither data nor arrays, by position or keyword."""
        static, pairs = self._settings.static, zip(site.labels, (*enumerate(args), *kwargs.items()), strict=True)
        return {key: x for label, (key, x) in pairs if not (is_immutable(x) if label in static else is_transparent(x))}

    def _roots(self, site: _Site, values: Sequence[Any]) -> list[Any]:
        """Return where a search starts: the function, and the arguments and items that it gets as they are."""
        passed = [x for n in site.containers for x in others_in(values[n])]
        others = [x for n, x in enumerate(values) if n not in site.passed]
        attached = [x for array in _array_arguments(site, values) for x in attachments(array)]
        return [self._function, *passed, *others, *attached]


def _array_arguments(site: _Site, values: Sequence[Any]) -> list[Any]:
    arrays = [values[n] for n in site.arrays]
    for n in site.containers:
        arrays += arrays_in(values[n])
    return arrays


def _lead_further(names: frozenset[str], closed_over: list[Any], arguments: list[Any]) -> bool:
    """Return whether arrays, at which an analysis stops, have code or objects of their own that the body may use."""
    for array in (*closed_over, *arguments):
        own = getattr(array, "__dict__", None)
        if own and not all(is_immutable(own[name]) for name in names.intersection(own)):
            return True
    return not all(map(_is_plain, closed_over))


def _is_plain(array: Any) -> bool:
    """Return whether an array holds only numbers, and has only methods whose effects the analysis knows."""
    return is_unread(type(array)) and not (family_of(array) or isinstance(array, np.void) or cells(array))


def _search_limit(site: _Site, values: Sequence[Any]) -> int:
    """Return how many objects to search. Past that, it is quicker to copy the arguments at each use."""
    arrays = _array_arguments(site, values)
    elements = sum(math.prod(size for size in shape_of(x) if type(size) is int) for x in arrays)
    return min(_LEAST_SEARCHED + elements // _ELEMENTS_PER_OBJECT, _MOST_SEARCHED)


def _own_arrays(call: Call, closed_over: Collection[int]) -> list[Any]:
    """Return the arrays that the body made and an op has read."""
    others = [call.leaves[n] for n in call.labels if not call.is_callers(n) and n not in call.leaves.views]
    return [x for x in others if id(x) not in closed_over]


def _run_body(function: Any, call: Call, given: list[Any], keywords: Collection[str], out: Any) -> Outcome:
    named = {}
    if keywords:
        named = dict(zip(keywords, given[-len(keywords) :], strict=True))
        del given[-len(keywords) :]
    return call.record(function, given, named, out is not None)


def key_of(args: Sequence[Any], kwargs: dict[str, Any], out: Any) -> Hashable:
    keys = [KEYS[type(value)](value) for value in (*args, *kwargs.values())]
    return tuple(keys) if out is None and not kwargs else (*keys, None, out is None, *kwargs)


def _has_number(value: Any) -> bool:
    """Return whether data holds a number that may differ on the next call. Flags and names choose among few cases."""
    items = value.items() if type(value) is dict else enumerate(value) if isinstance(value, tuple | list) else None
    if items is not None:
        return any(_has_number(item) for _, item in items)
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)

"""A call of a fused function that torch.compile's bytecode tracer meets.

The tracer follows `UnderDynamo.call`. `_Whole.run` is the node that this adds to the graph, and runs as ordinary code.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from sys import modules
from typing import Any

import numpy as np

from pwgraph._adapters.torch import dynamo
from pwgraph._adapters.torch.nested import map_leaves, parts_of, would_lose_class
from pwgraph._core.errors import Error, GraphError
from pwgraph._core.tokens import BY_TOKEN, new_token
from pwgraph._fuse.bytecode import ASSIGNS_DATA, CATCHES, DIVIDES, FORMATTING, MATCHES_CLASS, NAMES_INT, TESTS_FLAG
from pwgraph._fuse.outlines import Outline, likeness_of, names_of, outline_of
from pwgraph._fuse.purity import Analysis, analyze
from pwgraph._fuse.script import Script
from pwgraph._fuse.stateless import has_no_behaviour, is_immutable

_LOST_IN_TRACING = frozenset(
    {"grad", "grad_fn", "grad_dtype", "is_leaf", "output_nr", "retains_grad", "_base", "_version", "storage_offset"}
    | {ASSIGNS_DATA}
)
"""The tensors that torch.compile traces with do not have the real ones' answers to these."""
_TESTS_NUMBER = frozenset({"Number", "Real", "Integral", "isscalar", MATCHES_CLASS})
_TESTS_CLASS = _TESTS_NUMBER | {"isinstance", "type", "hasattr", CATCHES}
"""Code with one of these names may tell a number from torch's symbol for it, with which a division by zero is late."""
_SHOWS_INTEGERS = frozenset({*FORMATTING, TESTS_FLAG})
"""The text of an integer's symbol is its name, and a comparison of it is no bool. A boxed float has neither fault."""
_SIZES = frozenset({"shape", "size", "numel", "nelement"})

_Objects = tuple[tuple[int | str, Outline], ...]
"""The arguments that are objects, by position or keyword."""


class UnderDynamo:
    """Puts a call into torch's graph if torch can guard on all that the body reads, and else breaks the graph."""

    def __init__(self, function: Callable[..., Any], token: str) -> None:
        self._function = function
        self._token = token
        self._names = names_of(function)
        self._wholes: dict[tuple[_Objects, tuple[str, ...]], str] = {}

    def call(self, fused: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # torch.compile guards on what it sees read here, and so compiles again when any of that changes.
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        objects = []
        leaves: list[Any] = []
        held: list[Any] = []
        for key, value in list(given.items()):
            if _is_object(value):
                objects.append((key, outline_of(value, self._names, leaves, held)))
                given[key] = None
        parts = parts_of([*given.values(), *leaves])
        name = self._prepare(tuple(objects), any(isinstance(x, (list, dict)) for x in parts))
        if name:
            whole = getattr(self, name)
            if whole.is_unchanged(args, kwargs) and whole.can_pass(parts):
                passed = [given[n] for n in range(len(args))], {key: given[key] for key in kwargs}
                containers = _lists_and_dicts(list(given.values())) + held
                returned = dynamo.call_whole(whole.token, "run", *passed, leaves)
                return _without_marks(returned, containers) if containers else returned
        return dynamo.call_untraced(fused, *args, **kwargs)

    @dynamo.never_traced  # After a graph break the tracer would meet it as any other frame.
    @dynamo.run_while_tracing
    def _prepare(self, objects: _Objects, has_container: bool) -> str:
        """Return the name of the attribute that holds the call, or "" if the body has effects or unguarded state.

        The tracer reads an attribute when it is used, where it would keep an earlier state of a dict.
        """
        likenesses = {key: likeness_of(outline, None, []) for key, outline in objects}
        analysis = analyze(self._function, likenesses)
        if analysis is None or analysis.sets_attributes or not _LOST_IN_TRACING.isdisjoint(analysis.names):
            return ""
        data = analysis.read(likenesses, likenesses)  # type: ignore[arg-type]
        if data is None or (has_container and analysis.may_update_containers):
            return ""
        script = analysis.script.copy()
        for expression, value in zip(analysis.expressions, data, strict=True):
            if not expression.startswith(("args[", "kwargs[")):
                if not is_immutable(value):
                    return ""
                script.require(_same_as(script, expression, value))
        for expression, function in analysis.functions.items():
            if function.__closure__ or function.__defaults__ or function.__kwdefaults__:
                script.require(f"{script.constant(dynamo.guard_on_identity)}({expression})")
        # An attribute is never replaced, as the guards of earlier compilations name it.
        name = self._wholes.setdefault((objects, script.key()), f"_whole_{len(self._wholes)}")
        if name not in vars(self):
            setattr(self, name, _Whole(self._token, objects, script.function("args, kwargs", "True"), analysis))
        return name


class _Whole:
    """A call that enters torch.compile's graph as one node.

    If the body could tell one of torch's symbols from a number, the symbol is fixed: the body gets its value, and torch
    compiles again for another.
    """

    def __init__(
        self, function_token: str, objects: _Objects, is_unchanged: Callable[[Any, Any], Any], analysis: Analysis
    ) -> None:
        self._function_token, self._objects, self.is_unchanged = function_token, objects, is_unchanged
        self.token = new_token(self)
        names, self._may_write = analysis.names, analysis.may_write
        self._fixes_numbers = bool(_TESTS_CLASS & names)
        # torch takes `int(a / b)` of its symbols for `a // b`, which differs below 0.
        truncates = DIVIDES in names and (NAMES_INT in names or names >= {"math", "trunc"})
        tests_integer = analysis.inspects_numbers or names >= {"isinstance", "int"} or bool(_TESTS_NUMBER & names)
        self._fixes_integers = truncates or bool(_SHOWS_INTEGERS & names)
        self._fixes_sizes = self._fixes_integers or tests_integer
        self._reads_sizes = bool(_SIZES & names)
        self._attributes = tuple(
            sorted(x for x in names if x.isidentifier() and not hasattr(modules["torch"].Tensor, x))
        )
        """The names in the body that a tensor has only if the user has set them."""

    def can_pass(self, parts: list[Any]) -> bool:
        """Return whether the arguments keep all that the body may see. A traced tensor loses its own attributes."""
        tensors = [x for x in parts if isinstance(x, modules["torch"].Tensor)]
        if any((isinstance(x, (list, dict)) and type(x) not in (list, dict)) or _is_object(x) for x in parts):
            return False
        return not any(hasattr(x, name) for x in tensors for name in self._attributes)

    def run(self, args: list[Any], kwargs: dict[str, Any], leaves: Sequence[Any]) -> Any:
        from pwgraph._adapters.torch.compile import breaking_graph_at_values, breaking_graph_on_error

        with breaking_graph_on_error((args, kwargs, leaves)), breaking_graph_at_values(leaves):
            return self._run(BY_TOKEN[self._function_token], (args, kwargs, leaves))

    def _run(self, fused: Any, given: tuple[Any, ...]) -> Any:
        from pwgraph._adapters.torch import compile as traced

        if self._fixes_numbers:
            given = traced.with_python_numbers(given)
        elif self._fixes_integers:
            given = traced.with_python_integers(given)
        with traced.showing_python_sizes() if self._fixes_sizes else contextlib.nullcontext():
            if not traced.has_symbols(given, self._reads_sizes) or self._takes_symbols(fused, given):
                return self._call(fused, *given)
        with traced.showing_python_sizes():
            return self._call(fused, *traced.with_python_numbers(given))

    def _takes_symbols(self, fused: Any, given: tuple[Any, ...]) -> bool:
        """Try the body, as some code, such as NumPy's, takes no symbol for a number.

        torch itself makes the writes to a tensor that has no stand-in, such as `self.count`, so the trial gets clones.
        """
        from pwgraph._adapters.torch.compile import with_clones

        try:
            self._call(
                lambda *args, **kwargs: fused._rehearse(*args, **kwargs) and None,
                *(with_clones(given) if self._may_write else given),
            )
        except (AttributeError, TypeError, Error):
            return False
        return True

    def _call(self, function: Any, args: list[Any], kwargs: dict[str, Any], leaves: Sequence[Any]) -> Any:
        """The lists and dicts here are copies. One that is returned is marked, and a change to one is refused."""
        containers, remaining = _lists_and_dicts([*args, *kwargs.values()]), iter(leaves)
        args, kwargs = list(args), dict(kwargs)
        for key, outline in self._objects:
            (args if isinstance(key, int) else kwargs)[key] = likeness_of(outline, remaining, containers)  # type: ignore[index]
        before = parts_of(containers)
        returned = function(*args, **kwargs)
        if list(map(id, parts_of(containers))) != list(map(id, before)):  # Their methods break the graph.
            raise GraphError(
                "under torch.compile, a fused function cannot add to a list with += or to a dict with |=. "
                "Use extend() or update()."
            )
        return _with_marks(returned, containers)


def _with_marks(returned: Any, containers: list[Any]) -> Any:
    """Put a mark in place of each of the caller's lists and dicts: an empty tensor whose shape gives the position.

    A node can give only tensors, and none of ours is complex.
    """
    torch = modules["torch"]
    positions = {id(x): n for n, x in enumerate(containers) if not isinstance(x, tuple)}

    def marked(value: Any) -> Any:
        if id(value) not in positions:
            return value
        return torch.empty((positions[id(value)], 0), dtype=torch.complex64, device="cpu")

    return map_leaves(marked, returned, lambda x: id(x) in positions or would_lose_class(x))


def _without_marks(returned: Any, containers: list[Any]) -> Any:
    def unmarked(value: Any) -> Any:
        torch = modules["torch"]
        is_mark = isinstance(value, torch.Tensor) and value.dtype == torch.complex64 and value.shape[1:] == (0,)
        return containers[value.shape[0]] if is_mark else value

    return map_leaves(unmarked, returned, would_lose_class)


def _lists_and_dicts(values: list[Any]) -> list[Any]:
    return [x for x in parts_of(values) if isinstance(x, (list, dict))]


def _is_object(value: Any) -> bool:
    """Return whether torch.compile's graph cannot hold a value. It would lose the class of an `IntEnum`, say."""
    torch = modules["torch"]
    if type(value) in (bool, int, float, complex, str, slice, type(None), type(...)):
        return False
    if isinstance(value, tuple):
        return not _is_plain_tuple(type(value))
    held = (torch.Tensor, list, dict, torch.dtype, torch.device, torch.memory_format, np.ndarray, np.generic)
    return not isinstance(value, held)


@dynamo.run_while_tracing
def _is_plain_tuple(kind: type) -> bool:
    return has_no_behaviour(kind)


def _same_as(script: Script, expression: str, value: Any) -> str:
    """Return a test that torch.compile can trace. To it, a NumPy scalar is a tensor, whose value it cannot test."""
    if isinstance(value, tuple):
        items = [_same_as(script, f"{expression}[{n}]", item) for n, item in enumerate(value)]
        return " and ".join([f"len({expression}) == {len(value)}", *items])
    if hasattr(value, "dtype"):
        return f"{expression} is {script.constant(value)}"
    if value != value:
        return f"{expression} != {expression}"
    return f"isinstance({expression}, {script.constant(type(value))}) and {expression} == {script.constant(value)}"

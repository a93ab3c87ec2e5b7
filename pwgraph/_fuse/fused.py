"""`fuse` and the callable that it returns."""

from __future__ import annotations

import functools
import inspect
import threading
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from sys import modules
from typing import Any, overload

from pwgraph._adapters.torch import dynamo
from pwgraph._backends.choice import parse, requested
from pwgraph._core.dtypes import FLOAT8S, KIND, Kind, TypeLike, optional_dtype
from pwgraph._core.errors import GraphError, counted, suggestion
from pwgraph._core.tokens import new_token
from pwgraph._fuse.adapt import adapted
from pwgraph._fuse.closures import Reached
from pwgraph._fuse.signatures import KEYS, static_key
from pwgraph._fuse.trace import Argument, Settings, Trace, packer_of, trace
from pwgraph._fuse.tracer import Proxy, current
from pwgraph._graph import Tensor
from pwgraph._runtime import Explanation

_MAX_SIGNATURES = 256
_MAX_TRACES = 32
"""For one signature: they differ in the outcomes of `if`s on numbers, or in sizes that were needed as integers."""


class FusedFunction:
    """What `fuse` returns. It is picklable and thread-safe, and `__wrapped__` is the plain function."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        functools.update_wrapper(self, function, updated=())
        self._settings = settings
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # a built-in function
            parameters = []
        names = [parameter.name for parameter in parameters]
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            for name in settings.static.difference(names):
                raise GraphError(
                    f"static names {name!r}, but the function has no such parameter.{suggestion(name, names)}"
                )
        self._positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._has_own_out = "out" in names
        self._has_static = bool(settings.static)
        self._traces: dict[Hashable, list[Trace]] = {}
        self._direct: dict[Hashable, Callable[[Sequence[Any]], list[Any]]] = {}
        """For calls that pass nothing but the program's inputs, and want its one output."""
        self._lock = threading.Lock()
        self._token = new_token(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call it as the plain function. `out=` takes an array to write, or an array or None for each result."""
        if "torch._dynamo" in modules and dynamo.is_tracing():
            if self._closes_over_tensors():
                return dynamo.call_untraced(self.__call__, *args, **kwargs)
            return dynamo.call_whole(self._token, "__call__", *args, **kwargs)
        if not (kwargs or self._has_static):
            key = []
            for value in args:
                key.append(KEYS[type(value)](value))
            run = self._direct.get(tuple(key))
            if run:
                return run(args)[0]
        out = None if self._has_own_out else kwargs.pop("out", None)
        found = self._find(args, kwargs, out is not None)
        return found[0].run(found[1], out) if found else self._inline(args, kwargs, out)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """How a call with these arguments would run. Nothing is computed or written."""
        out = None if self._has_own_out else kwargs.pop("out", None)
        found = self._find(args, kwargs, out is not None)
        if found is None or found[0].runner is None:
            raise GraphError("with these arguments the function computes no array, so there is nothing to explain.")
        return found[0].runner.explain(*found[0].arguments(found[1], out))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self._method, instance)

    @functools.cached_property
    def _method(self) -> Callable[..., Any]:
        """torch.compile cannot take a method that is not made of a plain function."""

        @functools.wraps(self.__wrapped__, updated=())
        def method(*args: Any, **kwargs: Any) -> Any:
            return self(*args, **kwargs)

        method.explain = self.explain  # type: ignore[attr-defined]
        return method

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        if _lookup(self.__module__, name) is self:
            if self.__module__ != "__main__":
                return name
            # cloudpickle must get a script's function by value, and pickle must find it by a name of its own.
            self.__wrapped__.__qualname__ = f"{name}.__wrapped__"
        return FusedFunction, (self.__wrapped__, self._settings)

    def __repr__(self) -> str:
        return f"<fused {getattr(self, '__qualname__', self.__wrapped__)}>"

    @dynamo.run_while_tracing
    def _closes_over_tensors(self) -> bool:
        """torch.compile could not see those, nor give them gradients."""
        return bool(Reached([self]).tensors)

    @dynamo.never_traced
    def _find(self, args: Sequence[Any], kwargs: dict[str, Any], has_out: bool) -> tuple[Trace, list[Any]] | None:
        """The trace and its slots' values. None where the arguments belong to a trace or a graph."""
        values = (*args, *kwargs.values())
        if self._has_static:
            arguments = self._arguments(args, kwargs)
            keys = tuple([(static_key if x.is_static else KEYS[type(x.value)])(x.value) for x in arguments])
        else:
            keys = tuple([KEYS[type(value)](value) for value in values])
        signature = keys, has_out, *kwargs
        for known in self._traces.get(signature, ()):
            slots = known.recipe.run(values) if known.reached.is_current() else None
            if slots is not None:
                return known, slots
        if any(map(_is_symbolic, values)):
            return None
        new = trace(self.__wrapped__, self._arguments(args, kwargs), self._settings, has_out)
        with self._lock:
            if len(self._traces) >= _MAX_SIGNATURES:
                self._traces, self._direct = {}, {}
            older = [known for known in self._traces.get(signature, ()) if known.reached.is_current()]
            self._traces[signature] = [new, *older][:_MAX_TRACES]
            plain = not (kwargs or has_out or new.recipe or new.writes or new.pack or new.reached.can_change)
            if plain and new.runner and new.inputs == list(range(len(args))):
                self._direct[keys] = new.runner.run
        slots = new.recipe.run(values)
        assert slots is not None
        return new, slots

    def _arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Argument]:
        names, static = self._positional, self._settings.static
        labels = [names[index] if index < len(names) else f"argument {index}" for index in range(len(args))]
        positional = [Argument(label, x, None, label in static) for label, x in zip(labels, args, strict=True)]
        return positional + [Argument(name, x, name, name in static) for name, x in kwargs.items()]

    def _inline(self, args: Sequence[Any], kwargs: dict[str, Any], out: Any) -> Any:
        """Within another fused function, or on a graph's tensors, the body simply runs."""
        for tensor in [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)][:1]:
            if out is not None:
                raise GraphError("out= cannot be used with a graph's tensors. Put the array in the variant pack.")
            return tensor._context().run(self.__wrapped__, *args, **kwargs)
        tracer, widen = current(), self._settings.compute_data_type
        with tracer.widening(widen):
            returned = adapted(self.__wrapped__)(*map(tracer.lift, args), **kwargs)
        several = isinstance(returned, tuple | list)
        if out is None and widen is None:
            return returned
        results = [tracer.rounded(x) for x in (returned if several else [returned])]
        if out is not None:
            outs = out if isinstance(out, tuple | list) else [out]
            if len(outs) != len(results):
                raise GraphError(f"the function returns {counted(len(results), 'array')}, but out has {len(outs)}.")
            results = [
                x if target is None else tracer.write(target, x) for target, x in zip(outs, results, strict=True)
            ]
        return packer_of(returned)(results) if several else results[0]


def _is_symbolic(value: object) -> bool:
    return any(map(_is_symbolic, value)) if isinstance(value, tuple | list) else isinstance(value, Proxy | Tensor)


def _lookup(module: str, name: str) -> Any:
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), modules.get(module))


@overload
def fuse(
    function: Callable[..., Any],
    /,
    *,
    backend: str = ...,
    fast_math: bool = ...,
    compute_data_type: TypeLike = ...,
    static: str | Iterable[str] = ...,
) -> FusedFunction: ...


@overload
def fuse(
    *, backend: str = ..., fast_math: bool = ..., compute_data_type: TypeLike = ..., static: str | Iterable[str] = ...
) -> Callable[[Callable[..., Any]], FusedFunction]: ...


def fuse(
    function: Callable[..., Any] | None = None,
    /,
    *,
    backend: str = "auto",
    fast_math: bool = False,
    compute_data_type: TypeLike = None,
    static: str | Iterable[str] = (),
) -> Any:
    """Make an element-wise function of arrays into one fused kernel.

    >>> import numpy as np
    >>> @fuse
    ... def wrap(longitude, period=360):
    ...     return (longitude + period / 2) % period - period / 2
    >>> wrap(np.float32([190, -190]))
    array([-170.,  170.], dtype=float32)

    The body is traced once for each combination of array types and ranks. Numbers are run-time arguments; `bool`,
    `str`, None, enums and the parameters named in `static` select the trace. Closed-over values are frozen when it is
    traced. Results have the types that the plain function gives. `compute_data_type` is the least floating type to
    compute in and to keep intermediate results in.
    """
    element = optional_dtype(compute_data_type)
    if element and (KIND[element] is not Kind.FLOAT or element in FLOAT8S):
        raise GraphError(f"fuse's compute_data_type widens floating nodes, so it cannot be {element}. Use 'float32'.")
    parse(requested(backend))
    settings = Settings(backend, bool(fast_math), element, frozenset([static] if isinstance(static, str) else static))

    def decorate(function: Callable[..., Any]) -> FusedFunction:
        if not callable(function):
            raise GraphError(f"fuse takes a function, got {function!r}. Options go by keyword: backend='cpu'.")
        return FusedFunction(function, settings)

    return decorate if function is None else decorate(function)

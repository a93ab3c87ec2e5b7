"""The callable that `fuse` returns."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from sys import modules
from typing import Any

from pwgraph._adapters.torch import dynamo
from pwgraph._core.errors import GraphError, suggestion
from pwgraph._core.tokens import new_token
from pwgraph._fuse.arguments import KEYS, SymbolicArgument, rebuilt
from pwgraph._fuse.call import Call
from pwgraph._fuse.dispatcher import Dispatcher, key_of
from pwgraph._fuse.foreach import Arguments, ForEach, by_result
from pwgraph._fuse.lifting import Lifting
from pwgraph._fuse.outcome import Outcome
from pwgraph._fuse.plan import outs_of
from pwgraph._fuse.rules import Rules
from pwgraph._fuse.settings import Settings
from pwgraph._fuse.under_dynamo import UnderDynamo
from pwgraph._fuse.wrappers import calls
from pwgraph._fuse.wrappers.held import has_wrapper, is_held
from pwgraph._runtime import Explanation
from pwgraph._runtime.lists import common_length, outs_by_position
from pwgraph._spellings.context import CURRENT, current
from pwgraph._spellings.formulas import is_symbolic

_UNEVALUATED: dict[str, Any] = {}
"""Keeps `inspect.signature` from evaluating annotations, which may name what is imported only for type checkers."""
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _UNEVALUATED["annotation_format"] = Format.STRING


class FusedFunction:
    """What `fuse` returns. It is picklable and thread-safe, and `__wrapped__` is the plain function."""

    __wrapped__: Callable[..., Any]
    # `functools.wraps` replaces `__wrapped__`, and copies another function's dict over this one's.
    __slots__ = (
        *("_function", "_settings", "_has_own_out", "_is_method", "_dispatcher", "_replays", "_positional"),
        *("_foreach", "_lifting", "_is_lifted", "_under_dynamo", "__dict__", "__weakref__"),
    )

    def __init__(self, function: Callable[..., Any], settings: Settings, signature_of: Any = None) -> None:
        """`signature_of` is the function that gets the arguments, if that is another one."""
        functools.update_wrapper(self, function, updated=())
        vars(self).update(_users_attributes(function))
        self._function, self._settings = function, settings
        called = function if signature_of is None else signature_of
        try:
            parameters = list(inspect.signature(called, **_UNEVALUATED).parameters.values())
        except ValueError:  # a built-in function
            parameters = []
        names = [parameter.name for parameter in parameters]
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            for name in settings.static.difference(names):
                raise GraphError(
                    f"static names {name!r}, but the function has no such parameter.{suggestion(name, names)}"
                )
        positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._has_own_out, self._is_method = "out" in names, _binds_instance(function)
        self._dispatcher = Dispatcher(function, settings, positional)
        self._replays = self._dispatcher.replays
        self._positional, self._foreach = positional, ForEach(self._dispatcher)
        self._lifting, self._is_lifted = Lifting(function, settings, positional), False
        self._under_dynamo = UnderDynamo(function, new_token(self))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call it as the plain function. `out=` takes an array to write, or an array or None for each result."""
        if "torch._dynamo" in modules and dynamo.is_tracing():
            return self._under_dynamo.call(self.__call__, args, kwargs)
        out = kwargs.pop("out", None) if kwargs and not self._has_own_out else None
        try:
            if self._is_lifted and out is None and (lifted := self._lifting.run(args, kwargs)):
                return lifted[0]
            if self._replays:
                keys = []
                for value in () if kwargs or out is not None else args:
                    keys.append(KEYS[type(value)](value))
                for gather, outcome, direct, _, by_offsets in self._replays.get(
                    tuple(keys) or key_of(args, kwargs, out), ()
                ):
                    if by_offsets and (returned := by_offsets(args, kwargs)):
                        return returned[0]
                    leaves = gather(args, kwargs)
                    if leaves is not None:
                        return direct(leaves)[0] if direct else outcome.run(leaves, out)
            has_list = list in map(type, args) or (kwargs and list in map(type, kwargs.values()))
            if has_list and out is None and not self._is_lifted and (lifted := self._lifting.run(args, kwargs)):
                self._is_lifted = True
                return lifted[0]
            return self._dispatcher.run(args, kwargs, out)
        except SymbolicArgument as found:
            context = found.args[0]._context()
            is_bare = any(x is found.args[0] for x in (*args, *kwargs.values()))
        if not is_bare and context.follows_library and CURRENT.get(None) is not context:
            raise GraphError("an argument holds a result that another thread is still computing. Use a lock.")
        return context.enter(self._inline, args, kwargs, out)

    def foreach(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call it for each position of the arguments that are lists, and share the others. A GPU needs few launches.

        It returns a list for each result. `out=` takes a list, or a tuple with a list or None for each result.
        """
        out = None if self._has_own_out else kwargs.pop("out", None)
        values, names = (*args, *kwargs.values()), self._positional
        labels = [names[n] if n < len(names) else f"argument {n}" for n in range(len(args))] + list(kwargs)
        lists = [n for n, x in enumerate(values) if isinstance(x, list) and labels[n] not in self._settings.static]
        count = common_length([(repr(labels[n]), values[n]) for n in lists])
        arguments = Arguments(values, tuple(kwargs), lists, outs_by_position(out, count))

        def call(position: int) -> Any:
            own_args, own_kwargs = arguments.at(position)
            return self(*own_args, **own_kwargs, **({} if out is None else {"out": arguments.outs[position]}))

        if not count:
            return []
        if "torch._dynamo" in modules and dynamo.is_tracing():
            return by_result([call(position) for position in range(count)])
        return by_result(self._foreach.run(arguments, call) or ())

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """Say how a call with these arguments would run. The body runs, but no array is computed or written."""
        try:
            call, outcome, out = self._rehearse(*args, **kwargs)
        except SymbolicArgument:
            raise GraphError("explain takes arrays, got a graph's tensor or a stand-in.") from None
        if outcome.plan is None:
            raise GraphError("with these arguments the function computes no array, so there is nothing to explain.")
        return outcome.plan.executable.explain(*outcome.plan.arguments(call.leaves, out))

    def _rehearse(self, /, *args: Any, **kwargs: Any) -> tuple[Call, Outcome, Any]:
        """Run the body, and write nothing even if it raises. The last item is the call's `out`."""
        out = None if self._has_own_out else kwargs.pop("out", None)
        return *self._dispatcher.record(args, kwargs, out, makes_writes=False), out

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not self._is_method:
            return self
        if "torch._dynamo" in modules and dynamo.is_tracing():
            return functools.partial(self.__call__, instance)  # The tracer cannot make a method.
        return types.MethodType(self._method, instance)

    @functools.cached_property
    def _method(self) -> Callable[..., Any]:
        """torch.compile cannot take a method that is not made of a plain function."""

        @functools.wraps(self._function, updated=())
        def method(*args: Any, **kwargs: Any) -> Any:
            return self(*args, **kwargs)

        def foreach(*args: Any, **kwargs: Any) -> Any:
            """A bound method hands on its function's attributes, which learn nothing of the instance."""
            instances = args[0] if args and isinstance(args[0], list) else args[:1]
            if not (args and all(map(self._is_method_of, set(map(type, instances))))):
                name = getattr(self, "__qualname__", "Class.method").rpartition("<locals>.")[2]
                raise GraphError(f"a method's foreach takes self too. Write {name}.foreach(instance, ...).")
            return self.foreach(*args, **kwargs)

        vars(method).update(_users_attributes(self))
        method.explain, method.foreach = self.explain, foreach  # type: ignore[attr-defined]
        return method

    def _is_method_of(self, kind: type) -> bool:
        return any(attribute is self for base in kind.__mro__ for attribute in vars(base).values())

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("__defaults__", "__kwdefaults__", "__code__"):
            raise GraphError(f"a fused function has no {name} of its own. Assign to that of its __wrapped__.")
        super().__setattr__(name, value)
        if not name.startswith("_") and self._is_method:  # A bound method shows the attributes of its function.
            setattr(self._method, name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if not name.startswith("_") and self._is_method:
            vars(self._method).pop(name, None)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        if _lookup(self.__module__, name) is self:
            if self.__module__ != "__main__":
                return name
            # cloudpickle must get a script's function by value, and pickle must find it by a name of its own.
            self._function.__qualname__ = f"{name}.__wrapped__"
        return FusedFunction, (self._function, self._settings), _users_attributes(self)

    def __repr__(self) -> str:
        return f"<fused {getattr(self, '__qualname__', self._function)}>"

    def _inline(self, args: Sequence[Any], kwargs: dict[str, Any], out: Any) -> Any:
        """Run the body within another fused function, or on a graph's tensors, so that its nodes are added there."""
        context, widen = current(), self._settings.compute_data_type
        if not isinstance(context, Rules):
            if out is not None:
                raise GraphError("out= cannot be used with a graph's tensors. Put the array in the variant pack.")
            return self._function(*args, **kwargs)
        with context.widening(widen), context.following((*args, *kwargs.values())):
            returned = self._dispatcher.rebound(self._function)(*map(context.lift, args), **kwargs)
        if out is None and widen is None:
            return returned
        several = isinstance(returned, tuple | list)
        results = list(returned) if several else [returned]
        arrays = [position for position, x in enumerate(results) if is_symbolic(x)]
        for position, target in zip(arrays, outs_of(out, len(arrays)), strict=True):
            result = results[position]
            if widen:
                result = calls.rounded(result) if is_held(result) else context.rounded(result)
            if target is not None:
                result = (calls.write if has_wrapper((target, result)) else context.write)(target, result)
            results[position] = result
        return rebuilt(returned, results) if several else results[0]


def _users_attributes(function: Any) -> dict[str, Any]:
    """Return the public attributes that were set on a function. A private one may be torch's mark on that object."""
    own = vars(function) if isinstance(function, types.FunctionType | FusedFunction) else {}
    return {name: x for name, x in own.items() if not name.startswith("_") and name not in vars(FusedFunction)}


def _binds_instance(function: Any) -> bool:
    """Return whether a callable gets the instance as its first argument when it is an attribute of a class."""
    if isinstance(function, FusedFunction):
        return _binds_instance(function._function)
    if isinstance(function, functools.partial):
        return sys.version_info >= (3, 14)
    return hasattr(type(function), "__get__") and not isinstance(function, types.MethodType | staticmethod)


def _lookup(module: str, name: str) -> Any:
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), modules.get(module))

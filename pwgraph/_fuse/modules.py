"""`fuse` of a torch module. The result must be a module too, or a parent would not train, save or move it."""

import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from pwgraph._adapters.torch import dynamo
from pwgraph._core.errors import GraphError
from pwgraph._fuse.fused import FusedFunction
from pwgraph._fuse.settings import Settings
from pwgraph._runtime import Explanation

_RETURN_THE_MODULE = (
    *("train", "eval", "requires_grad_", "apply", "_apply", "share_memory", "to", "to_empty", "type"),
    *("cpu", "cuda", "ipu", "xpu", "mtia", "float", "double", "half", "bfloat16"),
    *("__iadd__", "__imul__", "__enter__"),
)
_SPECIAL_METHODS = (
    *("__setattr__", "__delattr__", "__dir__", "__repr__", "__bool__", "__len__", "__iter__", "__contains__"),
    *("__getitem__", "__setitem__", "__delitem__", "__add__", "__mul__", "__rmul__", "__iadd__", "__imul__"),
    *("__str__", "__enter__", "__exit__"),
)


def fused_module(module: Any, settings: Settings) -> "FusedModule":
    """Return a fused module. One that is fused already gets the new settings."""
    plain = module.__wrapped__ if issubclass(type(module), FusedModule) else module
    return _class_with(tuple(name for name in _SPECIAL_METHODS if hasattr(type(plain), name)))(plain, settings)


class FusedModule(FusedFunction, torch.nn.Module):  # type: ignore[misc]
    """Calling it calls the plain module as a fused function. Every other use goes to the plain module."""

    __slots__ = ("_fused_call",)
    _fused_call: FusedFunction

    def __init__(self, module: Any, settings: Settings) -> None:
        called = module.forward if type(module).__call__ is torch.nn.Module.__call__ else module
        object.__setattr__(self, "_fused_call", FusedFunction(module, settings, signature_of=called))
        object.__setattr__(self, "__dict__", vars(module))  # torch reads a module's state from there directly.

    @property
    def __wrapped__(self) -> Any:  # type: ignore[override]
        return self._fused_call.__wrapped__

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self.__wrapped__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return dynamo.call_untraced(_call, self, args, kwargs)
        return self._fused_call(*args, **kwargs)

    def foreach(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._fused_call.foreach(*args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        explanation: Explanation = self._fused_call.explain(*args, **kwargs)
        return explanation

    def compile(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise GraphError("a fused module cannot be compiled in place. Compile its parent, or fuse its forward method.")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        return _keeping(self, found) if name in _RETURN_THE_MODULE and inspect.ismethod(found) else found

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        """A hook gets the plain module, which must find what was filed under this one."""
        return bool(self.__wrapped__ == (other.__wrapped__ if isinstance(other, FusedModule) else other))

    def __reduce__(self) -> tuple[Any, ...]:
        return fused_module, (self.__wrapped__, self._fused_call._settings)

    def __copy__(self) -> "FusedModule":
        return fused_module(copy.copy(self.__wrapped__), self._fused_call._settings)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        module = copy.deepcopy(self.__wrapped__, memo)
        return memo.get(id(self)) if id(self) in memo else fused_module(module, self._fused_call._settings)


def _call(fused: FusedModule, args: Any, kwargs: Any) -> Any:
    return fused(*args, **kwargs)


def _keeping(fused: FusedModule, method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a method of the plain module that gives the fused one for it, so that `fused.eval()` is still fused."""

    def call(fused: FusedModule, /, *args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        return fused if result is fused.__wrapped__ else result

    return types.MethodType(call, fused)


def _forwarded(name: str) -> property:
    return property(lambda fused: FusedModule.__getattr__(fused, name))


@functools.cache
def _class_with(special_methods: tuple[str, ...]) -> type[FusedModule]:
    """Python looks special methods up on the class, and must find only those that the plain module has."""
    return type("FusedModule", (FusedModule,), {name: _forwarded(name) for name in special_methods})


for _name in (*vars(torch.nn.Module), *vars(FusedFunction)):
    if not _name.startswith("__") and _name not in vars(FusedModule):
        setattr(FusedModule, _name, _forwarded(_name))

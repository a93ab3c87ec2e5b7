"""`fuse` of a torch module. The result must be a module too, or a parent would not train, save or move it."""

import copy
import inspect
import types
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from pwgraph._adapters.torch import dynamo
from pwgraph._core.errors import GraphError
from pwgraph._fuse.dispatcher import Settings
from pwgraph._fuse.fused import FusedFunction
from pwgraph._runtime import Explanation

_SPECIAL_METHODS = ("getitem", "setitem", "delitem", "len", "iter", "contains", "setattr", "delattr", "dir", "repr")


class FusedModule(FusedFunction, torch.nn.Module):  # type: ignore[misc]
    """Calling it calls the plain module as a fused function. Every other use goes to the plain module."""

    __slots__ = ("_fused_call",)
    _fused_call: FusedFunction

    def __init__(self, module: Any, settings: Settings) -> None:
        module = module.__wrapped__ if type(module) is FusedModule else module
        object.__setattr__(self, "_fused_call", FusedFunction(module, settings))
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
        return _keeping(self, found) if inspect.ismethod(found) else found

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        """A hook gets the plain module, which must find what was filed under this one."""
        return bool(self.__wrapped__ == (other.__wrapped__ if type(other) is FusedModule else other))

    def __reduce__(self) -> tuple[Any, ...]:
        return FusedModule, (self.__wrapped__, self._fused_call._settings)

    def __copy__(self) -> "FusedModule":
        return FusedModule(copy.copy(self.__wrapped__), self._fused_call._settings)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        module = copy.deepcopy(self.__wrapped__, memo)
        return memo.get(id(self)) if id(self) in memo else FusedModule(module, self._fused_call._settings)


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


for _name in vars(torch.nn.Module):
    if not _name.startswith("__") and _name not in vars(FusedModule):
        setattr(FusedModule, _name, _forwarded(_name))
for _name in _SPECIAL_METHODS:
    setattr(FusedModule, f"__{_name}__", _forwarded(f"__{_name}__"))

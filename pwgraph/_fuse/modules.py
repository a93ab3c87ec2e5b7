"""`fuse` of a torch module. The result must be a module too, or a parent would not train, save or move it."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from pwgraph._fuse.dispatcher import Settings
from pwgraph._fuse.fused import FusedFunction
from pwgraph._runtime import Explanation


def fused_callable(function: Callable[..., Any], settings: Settings) -> FusedFunction:
    """Return a module for a module whose class has the `forward` that it runs, and a function for anything else."""
    if not isinstance(function, getattr(sys.modules.get("torch.nn"), "Module", ())):
        return FusedFunction(function, settings)
    forward = inspect.getattr_static(type(function), "forward")
    is_replaced = "forward" in vars(function) or getattr(function, "cls_to_become", None)
    if is_replaced or not isinstance(forward, types.FunctionType | FusedFunction):
        return FusedFunction(function, settings)
    fused = _empty_module(type(function), settings)
    object.__setattr__(fused, "__dict__", vars(function))
    object.__setattr__(fused, "_plain", function)
    return fused


class FusedModule(FusedFunction):
    """The second base of a module's subclass whose `forward` is fused. An instance has the plain one's `__dict__`."""

    _is_method = False
    _plain: Any
    _plain_class: Any
    _fused_forward: FusedFunction
    _fuse_settings: Settings

    @property
    def __wrapped__(self) -> Any:  # type: ignore[override]
        if not hasattr(self, "_plain"):  # This is a copy.
            object.__setattr__(self, "_plain", object.__new__(self._plain_class))
            object.__setattr__(self._plain, "__dict__", vars(self))
        return self._plain

    def foreach(self, /, *args: Any, **kwargs: Any) -> Any:
        return type(self)._fused_forward.foreach(self, *args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        explanation: Explanation = type(self)._fused_forward.explain(self, *args, **kwargs)
        return explanation

    def __reduce__(self) -> tuple[Any, ...]:
        return _empty_module, (self._plain_class, self._fuse_settings), self.__getstate__()


def _empty_module(plain_class: type, settings: Settings) -> FusedModule:
    return object.__new__(_fused_class(plain_class, settings))


@functools.lru_cache(maxsize=256)
def _fused_class(plain_class: Any, settings: Settings) -> type[FusedModule]:
    forward = FusedFunction(plain_class.forward, settings)
    members = {"forward": forward, "_fused_forward": forward, "_plain_class": plain_class, "_fuse_settings": settings}
    if issubclass(plain_class, FusedModule):
        return type(plain_class.__name__, (plain_class,), members)
    return type(plain_class.__name__, (plain_class, FusedModule), {**members, "__slots__": ("_plain",)})

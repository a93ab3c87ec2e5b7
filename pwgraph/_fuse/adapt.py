"""Makes the functions that offer their arguments no hook work on proxies: `math`'s, `isinstance` and their kin."""

import functools
import math
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pwgraph._fuse.closures import contents_of, names_in, package_of, steps_of
from pwgraph._fuse.symbol import derive
from pwgraph._fuse.tracer import ArrayProxy, NumberProxy, Proxy
from pwgraph._spellings import torch as torch_functions

_DEEPEST_HELPER = 4
"""It bounds the search of a large package."""


def _traced(function: Any) -> Any:
    def call(*operands: Any, **options: Any) -> Any:
        return function(*operands, **options) if options else derive(function, *operands)

    return call


def _is_instance(value: Any, classes: Any) -> bool:
    if isinstance(value, NumberProxy):
        return isinstance(value._slot.example, classes)
    if isinstance(value, ArrayProxy):
        return issubclass(type(value._place.slot.example) if value._place else value._tracer.library_class, classes)
    return isinstance(value, classes)


def _constructor(name: str, fused: Callable[..., Any]) -> Callable[..., Any]:
    return lambda data, *args, **kwargs: (fused if isinstance(data, Proxy) else getattr(sys.modules["torch"], name))(
        data, *args, **kwargs
    )


_BY_MODULE: dict[str, dict[str, Callable[..., Any]]] = {
    "math": {name: _traced(x) for name, x in vars(math).items() if isinstance(x, types.BuiltinFunctionType)},
    "numpy": {"isscalar": lambda x: isinstance(x, NumberProxy) or np.isscalar(x)},
    "torch": {
        "is_tensor": lambda x: _is_instance(x, sys.modules["torch"].Tensor),
        "tensor": _constructor("tensor", torch_functions.tensor),
        "as_tensor": _constructor("as_tensor", torch_functions.as_tensor),
    },
}


class _Module(types.ModuleType):
    """A module with some of its functions replaced."""

    def __getattr__(self, name: str) -> Any:
        return _BY_MODULE[self.__name__].get(name) or getattr(sys.modules[self.__name__], name)


class _Globals(dict[str, Any]):
    """The stand-ins, in front of the module's own names: a helper may still assign to those."""

    def __init__(self, own: dict[str, Any], stand_ins: dict[str, Any]) -> None:
        super().__init__({name: value for name, value in own.items() if name.startswith("__")} | stand_ins)
        self._own = own

    def __missing__(self, name: str) -> Any:
        return self._own[name]


def _stand_in(name: str, value: Any, user: types.FunctionType, callers: frozenset[Any]) -> Any:
    """None where the value serves as it is."""
    if value is isinstance:
        return _is_instance
    found: Any = None
    if isinstance(value, types.ModuleType):
        if not names_in(user.__code__).isdisjoint(_BY_MODULE.get(value.__name__, ())):
            found = _Module(value.__name__)
    elif isinstance(value, types.BuiltinFunctionType | types.FunctionType):
        own_name = value.__name__
        for module, functions in _BY_MODULE.items():
            if own_name in functions and getattr(sys.modules.get(module), own_name, None) is value:
                return functions[own_name]
        if isinstance(value, types.FunctionType) and value not in callers and _is_helper(value, user):
            found = adapted(value, callers)
    return None if found is None or found is value or _is_used_as_value(name, user.__code__) else found


def _is_helper(function: types.FunctionType, user: types.FunctionType) -> bool:
    """Of the same package, or below a decorator such as `torch.no_grad()`."""
    package = package_of(user)
    is_own = package_of(function) == package and package not in ("numpy", "torch", "pwgraph")
    return is_own or function is getattr(user, "__wrapped__", None)


def _is_used_as_value(name: str, code: types.CodeType) -> bool:
    """Not just called, or asked for an attribute. In `activation is gelu` a stand-in would change the answer."""
    steps = steps_of(code)
    return any(
        step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")
        and step.argval == name
        and "NULL" not in step.argrepr
        and (after if sys.version_info >= (3, 13) else before).opname != "PUSH_NULL"
        and after.opname not in ("LOAD_ATTR", "LOAD_METHOD")
        for before, step, after in zip(steps, steps[1:], steps[2:], strict=False)
    )


def adapted(function: Any, callers: frozenset[Any] = frozenset()) -> Any:
    """A copy of the function with stand-ins among its globals and in its closure, if it or a helper needs any."""
    if isinstance(function, types.MethodType):
        return types.MethodType(adapted(function.__func__), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(adapted(function.func), *function.args, **function.keywords)
    if not isinstance(function, types.FunctionType) or len(callers) > _DEEPEST_HELPER:
        return function
    code, own, cells = function.__code__, function.__globals__, function.__closure__ or ()
    stand_in = functools.partial(_stand_in, user=function, callers=callers | {function})
    visible = {"isinstance": isinstance} | own
    swapped = {name: found for name in names_in(code) if (found := stand_in(name, visible.get(name)))}
    in_cells = [stand_in(name, contents_of(cell)) for name, cell in zip(code.co_freevars, cells, strict=True)]
    if not (swapped or any(in_cells)) or any(step.opname == "STORE_GLOBAL" for step in steps_of(code)):
        return function
    cells = tuple(types.CellType(found) if found else cell for cell, found in zip(cells, in_cells, strict=True))
    copy = types.FunctionType(code, _Globals(own, swapped), function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
    return copy

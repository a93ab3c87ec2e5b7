"""Finds what a body may reach by name, for bodies that `purity.py` cannot analyse."""

import collections
import functools
import gc
import itertools
import sys
import types
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from pwgraph._fuse.bytecode import names_in
from pwgraph._fuse.stateless import is_immutable
from pwgraph._runtime import is_array

_LIBRARIES = frozenset({"numpy", "torch", "pwgraph", "cupy", "jax", "scipy", "pandas", "xarray", "dask"})
_MOST_OBJECTS, _MOST_ITEMS = 10_000, 256
_ATOMS = frozenset({bool, int, float, str, type(None), types.BuiltinFunctionType})
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
"""A torch module finds its attributes in these too."""
_SYNTAX = "call getattr setattr getitem setitem iter next contains len bool float int enter exit str repr format array"
_OPERATORS = "add sub mul matmul truediv"
_IMPLICIT_METHODS = frozenset(
    [f"__{name}__" for name in _SYNTAX.split()]
    + [f"__{prefix}{name}__" for name in _OPERATORS.split() for prefix in ("", "r", "i")]
)
"""Code calls these without naming them."""


class Reach(NamedTuple):
    arrays: list[Any]
    objects: dict[int, Any]
    """Everything that was met, by id."""


def reach(roots: Iterable[Any]) -> Reach:
    """Search containers and closures, and those globals and attributes whose names occur in the code that is met."""
    found, pending = Reach([], {}), list(roots)
    names = {"forward", "__wrapped__"}
    namespaces: list[Any] = []
    while pending and len(found.objects) < _MOST_OBJECTS:
        value = pending.pop()
        if type(value) in _ATOMS or id(value) in found.objects:
            continue
        found.objects[id(value)] = value
        if is_array(value):
            if not is_immutable(value):
                found.arrays.append(value)
        elif isinstance(value, tuple | list | dict | set | collections.deque):
            pending += itertools.islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS)
        elif isinstance(value, types.MethodType):
            pending += [value.__self__, value.__func__]
        elif isinstance(value, functools.partial):
            pending += [value.func, value.args, value.keywords]
        elif isinstance(value, property | staticmethod | classmethod):
            pending += gc.get_referents(value)
        elif isinstance(value, types.FunctionType):
            pending.append(getattr(value, "__wrapped__", None))
            if not _is_library(value.__globals__.get("__name__", "")):
                own = names_in(value.__code__)
                pending += [*map(_contents, value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
                pending += [value.__globals__[name] for name in own if name in value.__globals__]
                pending += [space[name] for name in own - names for space in namespaces if name in space]
                names |= own
        elif not _is_library_namespace(value):
            own_space = getattr(value, "__dict__", {})
            tables = [own_space[name] for name in _MODULE_TABLES if name in own_space]
            if type(value).__module__.partition(".")[0] in _LIBRARIES - {"pwgraph"}:
                pending += gc.get_referents(value)  # Its code is not read, so it may use all that it holds.
            classes = value.__mro__ if isinstance(value, type) else type(value).__mro__
            own_classes = [vars(x) for x in classes if not _is_library(x.__module__)]
            pending += [space[name] for space in own_classes for name in space.keys() & _IMPLICIT_METHODS]
            spaces = [own_space, *tables, *own_classes]
            spaces.append({x: getattr(value, x, None) for x in getattr(type(value), "__slots__", ())})
            namespaces += spaces
            pending += [space[name] for space in spaces for name in names if name in space]
    return Reach(with_gradients(found.arrays, names), found.objects)


def with_gradients(arrays: list[Any], names: Container[str]) -> list[Any]:
    """Return the arrays, and their gradients too if code with these names can get at those."""
    if "grad" in names or "zero_grad" in names:
        return arrays + [x.grad for x in arrays if getattr(x, "is_leaf", False) and x.grad is not None]
    return arrays


def _is_library_namespace(value: Any) -> bool:
    if isinstance(value, type):
        return _is_library(value.__module__)
    return isinstance(value, types.ModuleType) and _is_library(value.__name__)


@functools.cache
def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None

"""Finds what a body may reach by name, for bodies that `purity.py` cannot analyse."""

import functools
import itertools
import sys
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

from pwgraph._fuse.bytecode import names_in
from pwgraph._runtime import is_array

_LIBRARIES = frozenset({"numpy", "torch", "pwgraph", "cupy", "jax", "scipy", "pandas", "xarray", "dask"})
_MOST_OBJECTS, _MOST_ITEMS = 10_000, 256
_ATOMS = frozenset({bool, int, float, str, type(None), types.BuiltinFunctionType})
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
"""A torch module finds its attributes in these too."""


class Reach(NamedTuple):
    arrays: list[Any]
    codes: list[types.CodeType]
    objects: dict[int, Any]
    """Everything that was met, by id."""


def reach(roots: Iterable[Any]) -> Reach:
    """Search containers and closures, and those globals and attributes whose names occur in the code that is met."""
    found, pending = Reach([], [], {}), list(roots)
    names = {"__call__", "forward", "__wrapped__"}
    namespaces: list[Any] = []
    while pending and len(found.objects) < _MOST_OBJECTS:
        value = pending.pop()
        if type(value) in _ATOMS or id(value) in found.objects:
            continue
        found.objects[id(value)] = value
        if is_array(value):
            found.arrays.append(value)
        elif isinstance(value, tuple | list | dict):
            pending += itertools.islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS)
        elif isinstance(value, types.MethodType):
            pending += [value.__self__, value.__func__]
        elif isinstance(value, functools.partial):
            pending += [value.func, value.args, value.keywords]
        elif isinstance(value, property):
            pending.append(value.fget)
        elif isinstance(value, types.FunctionType):
            pending.append(getattr(value, "__wrapped__", None))
            if not _is_library(value.__globals__.get("__name__", "")):
                own = names_in(value.__code__)
                found.codes.append(value.__code__)
                pending += [*map(_contents, value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
                pending += [value.__globals__[name] for name in own if name in value.__globals__]
                pending += [space[name] for name in own - names for space in namespaces if name in space]
                names |= own
        elif not (isinstance(value, types.ModuleType) and _is_library(value.__name__)):
            own_space = getattr(value, "__dict__", {})
            tables = [own_space[name] for name in _MODULE_TABLES if name in own_space]
            if _is_library(type(value).__module__):  # Its code is not read, so it may use any of these.
                pending += tables
            classes = value.__mro__ if isinstance(value, type) else type(value).__mro__
            spaces = [own_space, *tables, *(vars(x) for x in classes if not _is_library(x.__module__))]
            spaces.append({x: getattr(value, x, None) for x in getattr(type(value), "__slots__", ())})
            namespaces += spaces
            pending += [space[name] for space in spaces for name in names if name in space]
    return found


@functools.cache
def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None

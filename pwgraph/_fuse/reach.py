"""Finds the arrays that a body may reach by name, for bodies that `purity.py` cannot analyse."""

import functools
import sys
import types
from collections.abc import Iterable
from typing import Any

from pwgraph._fuse.purity import codes_in
from pwgraph._runtime import is_array

_LIBRARIES = frozenset({"numpy", "torch", "pwgraph", "cupy", "jax", "scipy", "pandas", "xarray", "dask"})
_MOST_OBJECTS = 10_000
_ATOMS = frozenset({bool, int, float, str, type(None), types.BuiltinFunctionType})


def reachable_arrays(roots: Iterable[Any]) -> list[Any]:
    """Search containers and closures, and those globals and attributes whose names occur in the code that is met."""
    names = {"__call__", "forward", "__wrapped__", "_parameters", "_buffers", "_modules"}
    pending, arrays = list(roots), []
    seen: dict[int, Any] = {}
    namespaces: list[Any] = []
    while pending and len(seen) < _MOST_OBJECTS:
        value = pending.pop()
        if type(value) in _ATOMS or id(value) in seen:
            continue
        seen[id(value)] = value
        if is_array(value):
            arrays.append(value)
        elif isinstance(value, tuple | list | dict):
            pending += list(value.values() if isinstance(value, dict) else value)[:_MOST_OBJECTS]
        elif isinstance(value, types.MethodType):
            pending += [value.__self__, value.__func__]
        elif isinstance(value, functools.partial):
            pending += [value.func, value.args, value.keywords]
        elif isinstance(value, property):
            pending.append(value.fget)
        elif isinstance(value, types.FunctionType):
            pending.append(getattr(value, "__wrapped__", None))
            if not _is_library(value.__globals__.get("__name__", "")):
                own = _names_in(value.__code__)
                pending += [*map(_contents, value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
                pending += [value.__globals__[name] for name in own if name in value.__globals__]
                pending += [space[name] for name in own - names for space in namespaces if name in space]
                names |= own
        elif not (isinstance(value, types.ModuleType) and _is_library(value.__name__)):
            classes = value.__mro__ if isinstance(value, type) else type(value).__mro__
            spaces = [getattr(value, "__dict__", {}), *(vars(x) for x in classes if not _is_library(x.__module__))]
            spaces.append({x: getattr(value, x, None) for x in getattr(type(value), "__slots__", ())})
            namespaces += spaces
            pending += [space[name] for space in spaces for name in names if name in space]
    return arrays


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> frozenset[str]:
    """Return the code's globals and attributes, and its strings, which `getattr` may take."""
    return frozenset(x for inner in codes_in(code) for x in (*inner.co_names, *inner.co_consts) if isinstance(x, str))


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None

"""Finds what a body may reach by name, for bodies that `purity.py` cannot analyse."""

import collections
import contextlib
import functools
import gc
import itertools
import sys
import types
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from pwgraph._fuse.bytecode import names_in
from pwgraph._fuse.stateless import is_immutable
from pwgraph._runtime import is_array

_ARRAY_LIBRARIES = frozenset({"numpy", "torch", "cupy", "jax", "scipy", "pandas", "xarray", "dask"})
_OPENED_PACKAGES = _ARRAY_LIBRARIES | {"builtins", "collections", "functools", "itertools", "queue", "_thread"}
"""Their code is not read, so their objects may use all that they hold."""
_ATOMS = frozenset({bool, int, float, str, bytes, type(None), types.CodeType})
_DICTS = (dict, collections.OrderedDict)
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
"""A torch module finds its attributes in these too."""
_CASTS = frozenset({"to", "type", "float", "double", "half", "bfloat16", "cpu", "cuda"})
"""Torch modules have these methods too, but code that names one means a tensor's."""
_REFLECTION = frozenset(
    {"getattr", "attrgetter", "vars", "__dict__", "copy", "deepcopy", "asdict", "astuple", "dump", "dumps", "save"}
)
"""With these, code uses attributes that it does not name."""


class Reach:
    """Searches containers and closures, and those globals and attributes whose names occur in the code that is met."""

    def __init__(self, roots: Iterable[Any], most_objects: int) -> None:
        self.arrays: list[Any] = []
        self.objects: dict[int, Any] = {}
        """Everything that was met, by id."""
        self._pending, self.names = list(roots), {"forward", "__wrapped__"}
        self.namespaces: list[Mapping[str, Any]] = []
        self._unopened: list[Any] = []
        while self._pending and len(self.objects) + len(self._pending) <= most_objects:
            value = self._pending.pop()
            if type(value) not in _ATOMS and id(value) not in self.objects:
                self.objects[id(value)] = value
                self._visit(value)
            if not self._pending:
                self._open_instances()
        self.is_complete = not self._pending
        """Otherwise there was too much to search, and the body may reach anything."""

    def _visit(self, value: Any) -> None:
        """Add what an object leads to. `isinstance` and `getattr` are avoided, as they can run the user's code."""
        kind = type(value)
        if is_array(value):
            if not is_immutable(value):
                self.arrays += with_gradients([value])
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif issubclass(kind, type):
            self._visit_class(value)
        elif issubclass(kind, types.ModuleType):
            if not _is_library(vars(value).get("__name__", "")):
                self._add_namespace(vars(value))
        elif kind is weakref.ref:
            self._pending.append(value())
        elif kind in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError):
                self._pending.append(value.__repr__.__self__)
        elif _package(kind) in _OPENED_PACKAGES or issubclass(kind, tuple | list | dict | set):
            self._open(value)
        else:
            self._visit_instance(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        self._pending.append(vars(function).get("__wrapped__"))
        if not _is_library(function.__globals__.get("__name__", "")):
            own, scope = names_in(function.__code__), function.__globals__
            self._pending += [function.__closure__, function.__defaults__, function.__kwdefaults__]
            self._pending += [scope[name] for name in own if name in scope]
            self._pending += [space[name] for name in own - self.names for space in self.namespaces if name in space]
            self.names |= own

    def _visit_instance(self, value: Any) -> None:
        self._pending.append(type(value))
        self._unopened.append(value)
        with contextlib.suppress(AttributeError):
            attributes = object.__getattribute__(value, "__dict__")
            for space in (attributes, *[attributes[name] for name in _MODULE_TABLES if name in attributes]):
                self._add_namespace(space)

    def _visit_class(self, kind: type) -> None:
        for base in kind.__mro__:
            if not _is_library(base.__module__):
                self._add_namespace(vars(base))
                self._pending += [x for name, x in vars(base).items() if _is_called_by_syntax(name, x)]

    def _add_namespace(self, space: Mapping[str, Any]) -> None:
        self.namespaces.append(space)
        self._pending += [space[name] for name in self.names if name in space]

    def _open(self, value: Any) -> None:
        held = gc.get_referents(value)
        if not _ATOMS.issuperset(map(type, held)):
            self._pending += [x for x in held if type(x) not in _ATOMS and not (type(x) in _DICTS and not x)]

    def _open_instances(self) -> None:
        """Open those that have slots, and those on which the code may call a library's method or use reflection."""
        unopened, self._unopened = self._unopened, []
        reflects = not _REFLECTION.isdisjoint(self.names)
        for value in unopened:
            kind: Any = type(value)
            is_users = not _is_library(kind.__module__) or kind.__name__.endswith("Namespace")
            if is_users and (reflects or _has_slots(kind) or not _inherited(kind).isdisjoint(self.names)):
                self._open(value)
            else:
                self._unopened.append(value)


def with_gradients(arrays: list[Any]) -> list[Any]:
    """Return the arrays, and the gradients that the tensors among them keep."""
    keepers = [x for x in arrays if hasattr(type(x), "retains_grad") and (x.is_leaf or x.retains_grad)]
    return arrays + [x.grad for x in keepers if x.grad is not None]


@functools.lru_cache(maxsize=256)
def _inherited(kind: Any) -> frozenset[str]:
    """Return the names that a class gets from a library's classes and does not override."""
    theirs = [vars(base) for base in kind.__mro__[:-1] if _is_library(base.__module__)]
    own = [vars(base) for base in kind.__mro__ if not _is_library(base.__module__)]
    names = frozenset(itertools.chain(*theirs)).difference(*own, _CASTS)
    return names | {"forward"} if "__getitem__" in names else names  # A container is used without any name.


def _has_slots(kind: type) -> bool:
    return any(vars(base).get("__slots__") for base in kind.__mro__)


def _is_called_by_syntax(name: str, value: Any) -> bool:
    return name.startswith("__") and name != "__init__" and type(value) is types.FunctionType


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


@functools.cache
def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package in _ARRAY_LIBRARIES or package == "pwgraph" or package in sys.stdlib_module_names

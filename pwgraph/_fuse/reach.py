"""Finds what a body may reach by name, for bodies that `purity.py` cannot analyse."""

import array
import collections
import contextlib
import contextvars
import ctypes
import functools
import gc
import io
import itertools
import logging
import mmap
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from pwgraph._fuse.bytecode import (
    ARRAY_LIBRARIES,
    CALLS_CLASS,
    COMPUTES_NAME,
    EVALUATES,
    FORMATS_ATTRIBUTE,
    IMPORTS,
    MATCHES_CLASS,
    is_library,
    names_in,
)
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.stateless import is_immutable
from pwgraph._fuse.wrappers.families import family_of
from pwgraph._fuse.wrappers.held import is_held
from pwgraph._runtime import is_array
from pwgraph._runtime.registry import adapter_named
from pwgraph._spellings import kinds

_INERT_BASES = frozenset({"abc", "typing"})
"""The classes of these packages hold nothing and call none of a subclass's methods."""
_ATOMS = frozenset({bool, int, float, str, bytes, type(None), types.CodeType, types.TracebackType})
_DICTS = (dict, collections.OrderedDict)
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
"""A torch module finds its attributes in these too."""
_BUFFERS = (bytearray, memoryview, array.array, mmap.mmap, ctypes.Array, ctypes.Structure, ctypes.Union, io.BytesIO)
_HIDDEN_REFERENTS: dict[type, Callable[[Any], list[Any]]] = {
    contextvars.ContextVar: lambda variable: [variable.get(None), *gc.get_referents(variable)],
    np.flatiter: lambda iterator: [iterator.base],
    **dict.fromkeys((np.void, np.record), lambda row: [row.base]),
    np.nditer: lambda iterator: list(iterator.operands),
    np.broadcast: lambda broadcast: list(broadcast.iters),
    **dict.fromkeys((logging.Logger, logging.RootLogger), lambda x: [x.handlers, x.filters, x.parent]),
}
"""What these lead to differs from what the garbage collector lists. A logger does not use all the other loggers."""
_INTERFACES = ("__array_interface__", "__cuda_array_interface__")
_LEAVE_TENSORS = ("_base", "as_strided", "as_strided_", "storage", "untyped_storage", "resize_")
_SYNTAX = frozenset(f"__{x}__" for x in ("call", "add", "mul", "matmul", "getitem", "iter", "next", "enter"))
"""A class that Python's syntax can use, with no name in the code, has one of these."""
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_BINDERS = (functools.partialmethod, functools.singledispatchmethod, classmethod)
_CALLED_BY_LIBRARIES = frozenset(
    name for kind in (np.ndarray, io.TextIOBase, io.RawIOBase, dict) for name in dir(kind) if not name.startswith("_")
) | {"__getattr__"}
"""A library may take an object for an array, a file or a mapping, and call these methods."""
_NAMES_OF_MODULES = {
    **dict.fromkeys(("copy", "pickle", "pprint"), ("copy", CALLS_CLASS)),
    "dataclasses": (CALLS_CLASS,),
    **dict.fromkeys(("operator", "inspect", "scipy"), (COMPUTES_NAME,)),
    **dict.fromkeys(("importlib", "numexpr", "threading", "queue", "ctypes"), (EVALUATES,)),
    "pandas": ("pandas",),
}
"""Their code uses attributes of what it is given, or lets other code run.

These names stand for that, whatever name the body has for it.
"""
_CASTS = frozenset({"to", "type", "float", "double", "half", "bfloat16", "cpu", "cuda"})
"""Torch modules have these methods too, but code that names one means a tensor's."""
_COMPUTED_NAMES = frozenset({COMPUTES_NAME, "attrgetter", "methodcaller", "vars", "__dict__", "__getattribute__"})
"""With these, code may call methods that it does not name."""
_REFLECTION = _COMPUTED_NAMES | {FORMATS_ATTRIBUTE, MATCHES_CLASS}
_REFLECTION |= {"copy", "deepcopy", "asdict", "astuple", "dump", "dumps", "save", "tree"}
"""With these, code uses attributes that it does not name."""


class Reach:
    """Searches containers and closures, and those globals and attributes whose names occur in the code that is met."""

    def __init__(self, roots: Iterable[Any], most_objects: int) -> None:
        self.roots = list(roots)
        self.arrays: list[Any] = []
        """It has buffers too, such as a `bytearray`."""
        self.objects: dict[int, Any] = {}
        """Everything that was met, by id."""
        self._pending, self.names = list(self.roots), {"forward", "__wrapped__", *_INTERFACES}
        self._classes: set[type] = set()
        self._scopes: list[Mapping[str, Any]] = []
        """The namespaces of classes and modules that reflection has not opened yet."""
        self._half_open: list[Mapping[str, Any]] = []
        """Those of which it has opened only the data."""
        self.namespaces: list[Mapping[str, Any]] = []
        self._unopened: list[Any] = []
        while self._pending and len(self.objects) + len(self._pending) <= most_objects:
            value = self._pending.pop()
            if type(value) not in _ATOMS and id(value) not in self.objects:
                self.objects[id(value)] = value
                self._visit(value)
            if not self._pending:
                self._open_instances()
        may_query = "pandas" in self.names and not self.names.isdisjoint(("query", "eval"))  # A query reads globals.
        self.is_complete = not (
            self._pending or EVALUATES in self.names or may_query or self.names >= {"sys", "modules"}
        )
        """Otherwise there was too much to search, and the body may reach anything."""

    def let_go(self) -> None:
        """Keep only the ids of what was met. The body may drop an object, and count on its being freed."""
        self.objects.update(dict.fromkeys(self.objects))
        self.arrays, self.namespaces, self._pending = [], [], []
        self._scopes, self._half_open, self._unopened = [], [], []

    def _visit(self, value: Any) -> None:
        """Add what an object leads to. `isinstance` and `getattr` are avoided, as they can run the user's code."""
        kind: Any = type(value)
        if kind in STAND_IN_CLASSES or is_held(value):  # The body has stored a result in an argument's list or dict.
            return
        self._note_reflection(value, kind)
        if _is_module(kind):
            self._pending += filter(None, adapter_named("torch.adapter").modes.global_forward_hooks())
        if kind in _HIDDEN_REFERENTS:
            self._pending += _HIDDEN_REFERENTS[kind](value)
        elif is_array(value):
            if not is_immutable(value):
                self.arrays.append(value)
                self._pending += attachments(value) + cells(value) + gradients([value])
                self._pending += [getattr(value, name, None) for name in self.names.intersection(("base", "_base"))]
                self._visit_class(kind)
                if kinds.has_labels(kind):  # Those are arrays too.
                    self._open(value, with_methods=False)
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif issubclass(kind, type):
            self._visit_class(value)
            self._visit_class(kind)
            own = [vars(x) for x in value.__mro__ if not _is_library_class(x) or "__dataclass_fields__" in vars(x)]
            self._pending += [space.get(name) for space in own for name in ("__init__", "_member_map_")]
            self._pending += _methods(value) if own and _runs_unread_code(value) else ()
            self._pending += type.__subclasses__(value) if "__subclasses__" in self.names else ()
        elif issubclass(kind, _BUFFERS):
            self.arrays.append(value)
        elif kind.__module__ == "torch.storage" and hasattr(kind, "untyped"):
            self.arrays += adapter_named("torch.adapter").modes.tensors_over(value)
        elif issubclass(kind, types.ModuleType):
            if not is_library(vars(value).get("__name__", "")):
                self._add_scope(vars(value))
        elif kind in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError):
                self._pending.append(value.__repr__.__self__)
        elif _runs_unread_code(kind):
            self._pending += [weakref.ref.__call__(value)] if issubclass(kind, weakref.ref) else ()
            self._open(value, with_methods=True)
        else:
            self._visit_instance(value)

    def _note_reflection(self, value: Any, kind: Any) -> None:
        if kind is types.ModuleType:
            module = vars(value).get("__name__")
        else:
            module = (value if kind in (type, types.FunctionType, types.BuiltinFunctionType) else kind).__module__
        self.names.update(_NAMES_OF_MODULES.get(str(module).partition(".")[0].lstrip("_"), ()))
        self.names.update([COMPUTES_NAME] if value is getattr or value is setattr else ())
        self.names.update([CALLS_CLASS] if kind is classmethod else ())
        has_address = issubclass(kind, ctypes._Pointer) or (kind is dict and "typestr" in value)
        # A pointer or an array interface may lead anywhere, and TorchScript keeps its tensors in compiled code.
        self.names.update([EVALUATES] if has_address or _is_torchscript(kind) else ())

    def _visit_function(self, function: types.FunctionType) -> None:
        self._pending += vars(function).values()
        module = function.__globals__.get("__name__", "")
        if "tree" in module:  # The code may have a name of its own for `tree_map`.
            self.names.add("tree")
        if function.__closure__ and not module.startswith("pwgraph."):
            cells = zip(function.__code__.co_freevars, function.__closure__, strict=True)
            self._pending += [cell for name, cell in cells if name != "__class__"]
        if not is_library(module):
            own, scope = names_in(function.__code__), function.__globals__
            self._pending += filter(None, (function.__defaults__, function.__kwdefaults__))
            self._pending += [scope[name] for name in own if name in scope]
            if IMPORTS in own:
                self._pending += map(sys.modules.get, _importable(function.__code__, len(sys.modules)))
            if "globals" in own:
                self._pending.append(scope)
            self._pending += [space[name] for name in own - self.names for space in self.namespaces if name in space]
            self.names |= own

    def _visit_instance(self, value: Any) -> None:
        self._visit_class(type(value))
        self._pending += [value._function] if type(value).__module__ == "pwgraph._fuse.fused" else ()
        self._unopened.append(value)
        with contextlib.suppress(AttributeError):
            attributes = object.__getattribute__(value, "__dict__")
            self._pending += filter(None, map(attributes.get, ("_forward_hooks", "_forward_pre_hooks")))
            for space in (attributes, *[attributes[name] for name in _MODULE_TABLES if name in attributes]):
                self._add_namespace(space)

    def _visit_class(self, kind: type) -> None:
        for base in kind.__mro__:
            if base not in self._classes and not _is_library_class(base):
                self._classes.add(base)
                self._add_scope(vars(base))
                self._pending += [x for name, x in vars(base).items() if _is_called_by_syntax(name, x)]

    def _add_scope(self, space: Mapping[str, Any]) -> None:
        self._scopes.append(space)
        self._pending += [space[name] for name in _CALLED_BY_LIBRARIES.intersection(space)]
        self._add_namespace(space)

    def _add_namespace(self, space: Mapping[str, Any]) -> None:
        self.namespaces.append(space)
        fewer, more = (space, self.names) if len(space) < len(self.names) else (self.names, space)
        self._pending += [space[name] for name in fewer if name in more]

    def _open(self, value: Any, with_methods: bool) -> None:
        """Add all that an object holds. `with_methods` says that a library's code may call any of its methods."""
        held, kind = gc.get_referents(value), type(value)
        if not _ATOMS.issuperset(map(type, held)):
            self._pending += [
                x for x in held if type(x) not in _ATOMS and x is not kind and (type(x) not in _DICTS or x)
            ]
        if not _is_library_class(kind):
            self._visit_class(kind)
            self._pending += _methods(kind) if with_methods else ()

    def _open_instances(self) -> None:
        """Open those that have slots, and those that a library's code or reflection may use."""
        unopened, self._unopened = self._unopened, []
        if CALLS_CLASS in self.names:
            self._pending += [kind for kind in self._classes if id(kind) not in self.objects]
        reflects = not _REFLECTION.isdisjoint(self.names)
        while reflects and self._scopes:
            scope = self._scopes.pop()
            self._pending += [x for x in scope.values() if is_array(x) or type(x) in (dict, list, tuple)]
            self._half_open.append(scope)
        while self._half_open and not _COMPUTED_NAMES.isdisjoint(self.names):
            self._pending += [x for name, x in self._half_open.pop().items() if not name.startswith("__")]
        for value in unopened:
            kind: Any = type(value)
            is_users = not _is_library_class(kind)  # The others are pwgraph's own.
            may_be_passed = not any(value is root for root in self.roots)  # `self` is too dear to open on each call.
            calls_library = bool(may_be_passed and _inherited(kind)) or not _inherited(kind).isdisjoint(self.names)
            if is_users and (reflects or calls_library or _has_slots(kind)):
                self._open(value, with_methods=calls_library)
            else:
                self._unopened.append(value)


def attachments(array: Any) -> list[Any]:
    """Return the objects that an array holds as attributes. A wrapper's own parts do not count."""
    own = getattr(array, "__dict__", {})
    if family_of(array):
        own = {name: x for name, x in own.items() if not name.startswith("_")} | {"attrs": getattr(array, "attrs", 0)}
    return [x for x in own.values() if type(x) not in _ATOMS]


def cells(array: Any) -> list[Any]:
    """Return the objects that an array holds as elements, unless all are numbers or strings, or its graph of tasks."""
    family, found = family_of(array), []
    for part in family.memory(array) if family else [array]:
        if kinds.is_dask(type(part)):
            found.append(part.dask)
        elif isinstance(part, np.ndarray) and part.dtype.hasobject:
            found += np.asarray(part).ravel().tolist()
    return [] if _ATOMS.issuperset(map(type, found)) else found


def allocations(arrays: Iterable[Any], names: frozenset[str]) -> list[Any]:
    """Return all the memory that some views lie in, if code with these names can get at it."""
    found: list[Any] = []
    for view in arrays:
        if kinds.is_tensor(type(view)) and not names.isdisjoint(_LEAVE_TENSORS):
            with contextlib.suppress(RuntimeError):  # A sparse tensor has no storage, nor has a transform's wrapper.
                found += adapter_named("torch.adapter").modes.tensors_over(view.untyped_storage())
        elif not names.isdisjoint(("base", "as_strided")):
            while is_array(view) and kinds.has_strides(type(view)) and getattr(view, "base", None) is not None:
                view = view.base
                found.append(view)
    return found


def gradients(arrays: Iterable[Any]) -> list[Any]:
    """Return the gradients that some tensors keep."""
    keepers = [x for x in arrays if kinds.is_tensor(type(x)) and (x.is_leaf or x.retains_grad)]
    return [x.grad for x in keepers if x.grad is not None]


@functools.lru_cache(maxsize=256)
def _inherited(kind: Any) -> frozenset[str]:
    """Return the names that a class gets from a library's classes. An override may call those, but not `Module`'s."""
    theirs = [base for base in kind.__mro__[:-1] if _is_library_class(base)]
    own = {name for base in kind.__mro__ if not _is_library_class(base) for name in vars(base)}
    found = [vars(base).keys() - (own if base.__name__ == "Module" else set()) for base in theirs]
    names = frozenset(itertools.chain(*found)).difference(_CASTS, vars(object), ["__module__", "__dict__"])
    return names | {"forward"} if "__getitem__" in names else names  # A container is used without any name.


@functools.lru_cache(maxsize=256)
def _importable(code: types.CodeType, module_count: int) -> list[str]:
    """Return the loaded modules that the code may import. The count only keeps the cache fresh."""
    return [name for name in list(sys.modules) if not is_library(name) and _ends_with_one_of(name, names_in(code))]


def _ends_with_one_of(module: str, names: frozenset[str]) -> bool:
    """Return whether a module is named in full or by its last parts, as in a relative import."""
    return module in names or ("." in module and _ends_with_one_of(module.partition(".")[2], names))


@functools.lru_cache(maxsize=1024)
def _runs_unread_code(kind: Any) -> bool:
    """Return whether a class is a library's, or has a base whose code may run unnamed and use all that an object holds.

    That is any base of Python's own, and one of an array library's with operators or a call. A torch module's is known.
    """
    if _package(kind) == "pwgraph":
        return False
    bases = [base for base in kind.__mro__[:-1] if _is_library_class(base)]
    has_syntax = any(not _SYNTAX.isdisjoint(vars(x)) for x in bases if _package(x) in ARRAY_LIBRARIES)
    if has_syntax and not _is_module(kind):
        return True
    return _is_library_class(kind) or bool(set(map(_package, bases)) - ARRAY_LIBRARIES - _INERT_BASES - {"pwgraph"})


def _is_library_class(kind: Any) -> bool:
    """A class that is made by a call, or by `exec`, has the module of the code that made it. It is the user's."""
    module = kind.__module__
    if module in ("abc", "builtins", "types") and kind.__flags__ & _HEAP_TYPE and not kind.__flags__ & _IMMUTABLE_TYPE:
        return vars(sys.modules[module]).get(kind.__name__) is kind
    return is_library(module)


def _is_torchscript(kind: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and issubclass(kind, (torch.jit.ScriptModule, torch.ScriptMethod, torch.ScriptFunction)))


def _is_module(kind: Any) -> bool:
    return issubclass(kind, kinds.torch_module_class())


def _methods(kind: type) -> list[Any]:
    own = [x for base in kind.__mro__ if not _is_library_class(base) for x in vars(base).items()]
    if not _runs_unread_code(kind):  # An array library calls only the methods that it has itself.
        own = [
            (name, x) for name, x in own if any(name in vars(base) for base in kind.__mro__ if _is_library_class(base))
        ]
    return [x for name, x in own if name != "__init__" and (callable(x) or type(x) in (property, *_BINDERS))]


def _has_slots(kind: type) -> bool:
    return any(vars(base).get("__slots__") for base in kind.__mro__)


def _is_called_by_syntax(name: str, value: Any) -> bool:
    return name.startswith("__") and name != "__init__" and (callable(value) or type(value) in _BINDERS)


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]

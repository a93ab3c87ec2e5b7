"""Finds what a body may reach by name, for bodies that `purity.py` cannot analyse.

The search reads the user's code, and follows the globals and attributes that it mentions. For other code it asks
`unread.py`. If any code may use attributes that it does not name, all are followed. If any may use more than it is
given, the search is incomplete.
"""

import array
import collections
import contextlib
import contextvars
import ctypes
import functools
import gc
import io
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
    FORMATS_ATTRIBUTE,
    home_of,
    imports_in,
    is_library,
    names_in,
)
from pwgraph._fuse.holdings import ATOMS, allocations, attachments, cells, gradients
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.stateless import is_fused_class, is_immutable
from pwgraph._fuse.unnamed import (
    ALWAYS_NAMED,
    BOOKKEEPING,
    USE_ANYTHING,
    USE_ATTRIBUTES,
    inherited,
    is_called_unnamed,
    overridable,
)
from pwgraph._fuse.unread import Use, is_unread, unread_bases, use_of_function, use_of_instances, use_of_module
from pwgraph._fuse.wrappers.held import Held
from pwgraph._runtime.registry import adapter_named, adapter_of_class
from pwgraph._spellings import kinds

_LEAD_NOWHERE = ATOMS | {types.CodeType, types.TracebackType}
_DICTS = (dict, collections.OrderedDict)
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
"""A torch module finds its attributes in these too."""
_BUFFERS = (bytearray, memoryview, array.array, mmap.mmap, ctypes.Array, ctypes.Structure, ctypes.Union, io.BytesIO)
_HIDDEN_REFERENTS: dict[Any, Callable[[Any], list[Any]]] = {
    contextvars.ContextVar: lambda variable: [variable.get(None), *gc.get_referents(variable)],
    weakref.finalize: lambda finalizer: [finalizer.peek()],
    np.flatiter: lambda iterator: [iterator.base],
    **dict.fromkeys((np.void, np.record), lambda row: [row.base]),
    np.nditer: lambda iterator: list(iterator.operands),
    np.broadcast: lambda broadcast: list(broadcast.iters),
    **dict.fromkeys((np.random.Generator, np.random.RandomState), lambda _: []),
    **dict.fromkeys((logging.Logger, logging.RootLogger), lambda x: [*_own_handlers(x), x.filters, x.parent]),
}
"""What these lead to differs from what the garbage collector lists. A logger does not use all the other loggers."""


class Reach:
    """One search, from the function and the arguments that it gets as they are."""

    def __init__(self, roots: Iterable[Any], most_objects: int) -> None:
        self.roots = list(roots)
        self.arrays: list[Any] = []
        """It has buffers too, such as a `bytearray`."""
        self.objects: dict[int, Any] = {}
        """Everything that was met, by id."""
        self.names = set(ALWAYS_NAMED)
        """Those in all the code that was met."""
        self._uses: set[Use] = set()
        self._pending = list(self.roots)
        self._classes: set[type] = set()
        self._namespaces: list[Mapping[str, Any]] = []
        self._unopened: list[Mapping[str, Any]] = []
        """The user's namespaces, of which only the named entries have been followed."""
        self._half_visited: list[Any] = []
        """The modules and optimisers among the roots, until some code may use what they inherit."""
        while self._pending and len(self.objects) + len(self._pending) <= most_objects:
            value = self._pending.pop()
            kind: Any = type(value)
            if kind not in _LEAD_NOWHERE and id(value) not in self.objects:
                self.objects[id(value)] = value
                visit, use = _way_to_visit(kind)
                self._uses.add(use)
                visit(self, value)
            if not self._pending:
                self._follow_unnamed()
        may_query = "pandas" in self.names and not self.names.isdisjoint(("query", "eval"))  # A query reads globals.
        self.is_complete = not (
            self._pending or Use.ANYTHING in self._uses or may_query or not USE_ANYTHING.isdisjoint(self.names)
        )
        """Otherwise the body may reach anything."""
        if self.is_complete:
            self.arrays += allocations(self.arrays, self.names, may_use_any=Use.ATTRIBUTES in self._uses)

    def let_go(self) -> None:
        """Keep only the ids of what was met. The body may drop an object, and count on its being freed."""
        self.objects.update(dict.fromkeys(self.objects))
        self.arrays, self._pending, self._namespaces, self._unopened, self._half_visited = [], [], [], [], []

    def _follow_unnamed(self) -> None:
        """Add what the code that has been met may use without naming it."""
        if CALLS_CLASS in self.names:
            self._add_names({"__init__"})
        if not USE_ATTRIBUTES.isdisjoint(self.names):
            self._uses.add(Use.ATTRIBUTES)
        for value in self._half_visited[:]:
            kind: Any = type(value)
            if Use.ATTRIBUTES in self._uses or not inherited(kind).isdisjoint(self.names):
                self._half_visited = [x for x in self._half_visited if x is not value]
                self._visit_inherited(value)
        while self._unopened and Use.ATTRIBUTES in self._uses:
            self._add(x for name, x in self._unopened.pop().items() if name not in BOOKKEEPING)

    def _is_root(self, value: Any) -> bool:
        return any(value is root for root in self.roots)

    def _add(self, values: Iterable[Any]) -> None:
        self._pending += [x for x in values if type(x) not in _LEAD_NOWHERE and (type(x) not in _DICTS or x)]

    def _add_names(self, names: frozenset[str] | set[str]) -> None:
        self._pending += [space[name] for name in names - self.names for space in self._namespaces if name in space]
        self.names |= names

    def _add_namespace(self, space: Mapping[str, Any], is_users: bool = True) -> None:
        self._namespaces.append(space)
        self._unopened += [space] if is_users else ()
        fewer, more = (space, self.names) if len(space) < len(self.names) else (self.names, space)
        self._pending += [space[name] for name in fewer if name in more]

    def _add_closure(self, function: types.FunctionType) -> None:
        """A method that uses `super()` closes over its class, but need not call that."""
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__":
                self._pending.append(cell)
            elif not is_library(home_of(function)):
                for kind in gc.get_referents(cell):
                    self._add_class(kind)

    def _add_class(self, kind: type) -> None:
        """Add the attributes that an instance has from its class."""
        for base in kind.__mro__:
            if base not in self._classes and not is_unread(base):
                self._classes.add(base)
                self._add_namespace(vars(base))
                self._pending += [x for name, x in vars(base).items() if is_called_unnamed(name, x)]

    # The visits avoid `isinstance` and `getattr`, which can run the user's code.

    def _visit_nothing(self, value: Any) -> None:
        pass

    def _visit_buffer(self, value: Any) -> None:
        self.arrays.append(value)
        self._add_class(type(value))

    def _visit_storage(self, value: Any) -> None:
        self.arrays += adapter_named("torch.adapter").modes.tensors_over(value)

    def _visit_array(self, value: Any) -> None:
        if is_immutable(value):  # It is one of NumPy's scalars.
            return
        self.arrays.append(value)
        self._pending += attachments(value) + cells(value) + gradients([value])
        self._add_class(type(value))
        if kinds.has_labels(type(value)):  # Those are arrays too.
            self.names.add(type(value).__module__.partition(".")[0])
            self._add(gc.get_referents(value))

    def _visit_function(self, function: types.FunctionType) -> None:
        self._pending += vars(function).values()
        code, scope, module = function.__code__, function.__globals__, home_of(function)
        if "tree" in module:  # The code may have a name of its own for `tree_map`.
            self.names.add("tree")
        if function.__closure__ and not module.startswith("pwgraph."):
            self._add_closure(function)
        if is_library(module):
            self._uses.add(use_of_function(function))
            return
        own = names_in(code)
        self._pending += filter(None, (function.__defaults__, function.__kwdefaults__))
        self._pending += [scope[name] for name in own if name in scope]
        self._pending += [function.__annotations__] if "__annotations__" in self.names | own else ()
        for name in imports_in(code, len(sys.modules)):
            self._pending.append(sys.modules.get(name))
            self._uses.add(Use.PROTOCOLS if name in sys.modules else Use.ANYTHING)
        self._add_names(own)

    def _visit_compiled_function(self, function: Any) -> None:
        self._uses.add(use_of_function(function))
        owner = getattr(function, "__self__", None)
        self.names.update([FORMATS_ATTRIBUTE] if type(owner) is str and "format" in function.__name__ else ())
        self._pending += [owner] if type(owner) is not types.ModuleType else ()

    def _visit_python_module(self, module: types.ModuleType) -> None:
        name = vars(module).get("__name__", "")
        self.names.add(name)
        self._add_class(type(module))
        self._add_namespace(vars(module), is_users=not is_library(name))
        if not is_library(name):
            self._pending += [x for key, x in vars(module).items() if is_called_unnamed(key, x)]
        elif name.partition(".")[0] not in ARRAY_LIBRARIES:  # Common names, such as `cpu` and `utils`, lead to those.
            self._uses.add(use_of_module(name))

    def _visit_class(self, kind: Any) -> None:
        """Add a class that the code may call."""
        self._add_class(kind)
        self._add_class(type(kind))
        self._uses.update(map(use_of_function, unread_bases(kind)))
        own = [vars(base) for base in kind.__mro__ if not is_unread(base)]
        self._pending += [space.get(name) for space in own for name in ("__init__", "_member_map_")]
        if own and _way_to_visit(kind)[0] is Reach._visit_whole:
            self._add_methods(kind)

    def _visit_instance(self, value: Any) -> None:
        """Add an object whose methods are all the user's."""
        kind = type(value)
        self._add_class(kind)
        with contextlib.suppress(AttributeError):
            self._add_namespace(object.__getattribute__(value, "__dict__"))
        if any(vars(base).get("__slots__") for base in kind.__mro__):
            self._add(x for x in gc.get_referents(value) if x is not kind)
        if weakref.getweakrefcount(value) and not self._is_root(value):  # The body may free it.
            self._pending += [x.__callback__ for x in weakref.getweakrefs(value) if type(x) is weakref.ref]

    def _visit_module_or_optimizer(self, value: Any) -> None:
        """Torch may use all of one that it is given. But `self` is too dear to search whole on each call."""
        self._pending += filter(None, adapter_named("torch.adapter").modes.global_forward_hooks())
        if not self._is_root(value):
            self._visit_inherited(value)
            return
        self._half_visited.append(value)
        self._visit_instance(value)
        attributes = object.__getattribute__(value, "__dict__")
        self._pending += filter(None, map(attributes.get, ("_forward_hooks", "_forward_pre_hooks")))
        for table in filter(None, map(attributes.get, _MODULE_TABLES)):
            self._add_namespace(table)

    def _visit_inherited(self, value: Any) -> None:
        """Add what torch's own methods of a module or an optimiser may use."""
        kind: Any = type(value)
        self._uses.add(use_of_instances(kind))
        self._visit_whole(value)

    def _visit_whole(self, value: Any) -> None:
        """Add all that an object holds, and the methods that a library's base class may call."""
        kind: Any = type(value)
        if kind is classmethod:
            self.names.add(CALLS_CLASS)
        if kind is dict and "typestr" in value:  # An array interface has an address.
            self._uses.add(Use.ANYTHING)
        self._add(x for x in gc.get_referents(value) if x is not kind)
        self._pending += [weakref.ref.__call__(value)] if issubclass(kind, weakref.ref) else ()
        if not is_unread(kind):
            self._add_class(kind)
            self._add_methods(kind)

    def _add_methods(self, kind: Any) -> None:
        """A torch module's bases call only the methods that they have themselves. Others may call any."""
        called = overridable(kind) if issubclass(kind, kinds.torch_module_class()) else frozenset()
        for space in [vars(base) for base in kind.__mro__ if not is_unread(base)]:
            self._add(x for name, x in space.items() if name in called or not (called or name in BOOKKEEPING))

    def _visit_hidden(self, value: Any) -> None:
        self._pending += _HIDDEN_REFERENTS[type(value)](value)

    def _visit_proxy(self, proxy: Any) -> None:
        with contextlib.suppress(ReferenceError):
            self._pending.append(proxy.__repr__.__self__)

    def _visit_fused(self, fused: Any) -> None:
        self._pending.append(fused._function)
        self._add_namespace(vars(fused))


@functools.lru_cache(maxsize=1024)
def _way_to_visit(kind: Any) -> tuple[Callable[[Reach, Any], None], Use]:
    """Return how to search an object of some class, and what the unread code of that class may use."""
    if kind in STAND_IN_CLASSES or issubclass(kind, Held):  # The body has stored it in an argument's list or dict.
        return Reach._visit_nothing, Use.PROTOCOLS
    if kind in _HIDDEN_REFERENTS:
        return Reach._visit_hidden, Use.PROTOCOLS
    if any("__torch_function__" in vars(base) and not is_unread(base) for base in kind.__mro__):
        return Reach._visit_instance, Use.ANYTHING  # To ask such a tensor for its memory would run the user's code.
    if adapter_of_class(kind):
        return Reach._visit_array, Use.PROTOCOLS
    if kind.__module__ == "torch.storage" and hasattr(kind, "untyped"):
        return Reach._visit_storage, Use.PROTOCOLS
    if issubclass(kind, types.BuiltinFunctionType) or kind.__name__ == "cython_function_or_method":
        return Reach._visit_compiled_function, Use.PROTOCOLS
    if is_fused_class(kind):
        return Reach._visit_fused, Use.PROTOCOLS
    for classes, visit in (
        (types.FunctionType, Reach._visit_function),
        (type, Reach._visit_class),
        (types.ModuleType, Reach._visit_python_module),
        (weakref.ProxyTypes, Reach._visit_proxy),
        (_BUFFERS, Reach._visit_buffer),
        ((kinds.torch_module_class(), _optimizer_class()), Reach._visit_module_or_optimizer),
    ):
        if issubclass(kind, classes):
            return visit, Use.PROTOCOLS
    return Reach._visit_whole if unread_bases(kind) else Reach._visit_instance, use_of_instances(kind)


def _optimizer_class() -> Any:
    return getattr(sys.modules.get("torch.optim"), "Optimizer", ())


def _own_handlers(logger: logging.Logger) -> list[Any]:
    """The lock of one of Python's handlers would make the search incomplete."""
    parts = [vars(x).items() if is_unread(type(x)) else [("", x)] for x in logger.handlers]
    return [x for items in parts for name, x in items if name != "lock"]

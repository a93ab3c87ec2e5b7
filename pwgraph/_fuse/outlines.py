"""Passes an object, such as `self`, through torch.compile, whose graphs hold only tensors and numbers.

The tracer follows `outline_of`, and so guards on all that it reads. The call later runs on a likeness of the object.
"""

import enum
import functools
import inspect
import types
from collections.abc import Iterator
from sys import modules
from typing import Any

from pwgraph._adapters.torch import dynamo
from pwgraph._fuse.bytecode import names_in

Outline = tuple[Any, ...]
"""A tag and constants. It holds an object's classes, flags and functions, and none of its tensors or numbers."""

_MOST_NESTED = 5
_CONSTANTS = (bool, str, type(None), type, enum.Enum, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)


def outline_of(value: Any, names: tuple[str, ...], leaves: list[Any], containers: list[Any], depth: int = 0) -> Outline:
    """Outline a value as far as code with these names can read it.

    Its tensors and numbers go to `leaves`, and its tuples, lists and dicts to `containers`, each after its items.
    """
    torch = modules["torch"]
    if isinstance(value, _CONSTANTS):
        dynamo.break_graph_unless_constant(value)
        return "constant", value
    if isinstance(value, torch.Tensor) or type(value) in (int, float) or isinstance(value, (torch.dtype, torch.device)):
        leaves.append(value)
        return "leaf", isinstance(value, torch.Tensor), isinstance(value, torch.nn.Parameter)
    if depth == _MOST_NESTED:
        return ("unknown",)
    if type(value) in (tuple, list, torch.Size):
        items = tuple([outline_of(x, names, leaves, containers, depth + 1) for x in value])
        containers.append(value)
        return "sequence", type(value), items
    if type(value) is dict and all(isinstance(key, str) for key in value):
        items = tuple([(key, outline_of(x, names, leaves, containers, depth + 1)) for key, x in value.items()])
        containers.append(value)
        return "dict", items
    if not _has_only_attributes(type(value)):
        return ("unknown",)
    names, attributes = _with_methods(type(value), names), []
    for name in _data_names(type(value), names):
        if hasattr(value, name):
            attributes.append((name, outline_of(getattr(value, name), names, leaves, containers, depth + 1)))
    return "object", type(value), tuple(attributes)


def likeness_of(outline: Outline, leaves: Iterator[Any] | None, containers: list[Any]) -> Any:
    """Return an object with that outline. Without leaves it has placeholders, which serve to analyse a body."""
    torch = modules["torch"]
    match outline:
        case "constant", value:
            return value
        case "leaf", is_tensor, is_parameter:
            if leaves:
                return next(leaves)
            return torch.nn.Parameter() if is_parameter else torch.empty(0) if is_tensor else 1
        case "sequence", kind, items:
            containers.append(kind([likeness_of(item, leaves, containers) for item in items]))
            return containers[-1]
        case "dict", items:
            containers.append({key: likeness_of(item, leaves, containers) for key, item in items})
            return containers[-1]
        case "object", kind, attributes:
            likeness = types.SimpleNamespace() if kind is types.SimpleNamespace else object.__new__(kind)
            if isinstance(likeness, torch.nn.Module):
                torch.nn.Module.__init__(likeness)
            for name, item in attributes:
                object.__setattr__(likeness, name, likeness_of(item, leaves, containers))
            return likeness
    return object()  # The analysis rejects a body that reads this.


@dynamo.run_while_tracing
def _has_only_attributes(kind: Any) -> bool:
    """Return whether attributes are all the state of an instance, and reading one runs no code of the user's."""
    if kind.__module__ == "builtins":  # Iterators and a dict's views have no `__new__`, and keep their state in C.
        return False
    getter = getattr(kind, "__getattr__", None)
    is_plain = kind is types.SimpleNamespace or (kind.__new__ is object.__new__ and not hasattr(kind, "__del__"))
    has_plain_getter = getter is None or getter is modules["torch"].nn.Module.__getattr__
    return is_plain and has_plain_getter and isinstance(kind.__getattribute__, types.WrapperDescriptorType)


@dynamo.run_while_tracing
def _with_methods(kind: type, names: tuple[str, ...]) -> tuple[str, ...]:
    """Add the names in the methods that those lead to. A module is called by its `forward`."""
    found = {*names, "forward", "inplace", "training"} if issubclass(kind, modules["torch"].nn.Module) else set(names)
    unseen = list(found)
    for name in unseen:
        new = set(names_of(inspect.getattr_static(kind, name, None))) - found
        found |= new
        unseen += new
    return tuple(sorted(found))


@dynamo.run_while_tracing
def _data_names(kind: type, names: tuple[str, ...]) -> tuple[str, ...]:
    """Leave out methods and properties, which a likeness has from its class."""

    def is_data(name: str) -> bool:
        found = inspect.getattr_static(kind, name, None)
        return isinstance(found, types.MemberDescriptorType) or not hasattr(type(found), "__get__")

    return tuple([name for name in names if not name.startswith("_" * 2) and is_data(name)])


def names_of(function: Any) -> tuple[str, ...]:
    """Return the names in a function's code that may be those of attributes."""
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    return tuple(sorted(filter(str.isidentifier, names_in(code)))) if code else ()

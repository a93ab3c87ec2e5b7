"""Sorts a fused call's arguments, and gives each a cache key."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from typing import Any

import numpy as np

from pwgraph._core.caches import KeyFunctions
from pwgraph._core.errors import GraphError
from pwgraph._fuse.stateless import has_no_behaviour, is_immutable
from pwgraph._fuse.tracked import Tracked, exact_key, is_trackable
from pwgraph._ops.operators import Operators
from pwgraph._runtime import adapter_of


class SymbolicArgument(Exception):
    """An argument is a graph's tensor or a stand-in, so the body adds its nodes there. The exception holds it."""


def takes_stand_in(value: object) -> bool:
    """Return whether an argument is an array. NumPy's scalars are passed as they are, like Python's numbers."""
    if type(value) is Tracked:
        return False
    if issubclass(type(value), Operators):
        raise SymbolicArgument(value)
    if adapter_of(value):
        return not isinstance(value, np.generic)
    if type(value).__name__ == "Dataset" and hasattr(value, "data_vars"):
        raise GraphError("an argument is a Dataset. Pass one of its variables, or use its .map(function).")
    if hasattr(type(value), "__array__") and hasattr(type(value), "__mul__"):
        raise GraphError(
            f"an argument is a {type(value).__module__.partition('.')[0]} {type(value).__name__}, which pwgraph "
            "cannot read. Pass numpy.asarray of it."
        )
    return False


def items_of(value: Any) -> Any:
    """Return the keys and items of a tuple, list or dict that can be rebuilt, and None for anything else."""
    kind = type(value)
    if kind is dict or kind is OrderedDict or kind is defaultdict:
        return value.items()
    is_named = issubclass(kind, tuple) and (hasattr(kind, "_make") or kind.__module__ == "torch.return_types")
    return enumerate(value) if kind is list or kind is tuple or is_named else None


def rebuilt(like: Any, items: list[Any]) -> Any:
    kind = type(like)
    if issubclass(kind, dict):
        pairs = zip(like, items, strict=True)
        copy = defaultdict(like.default_factory, pairs) if kind is defaultdict else kind(pairs)
    else:
        copy = getattr(kind, "_make", kind)(items)
    if kind.__dictoffset__:  # A `state_dict()` has attributes, and a subclass of a named tuple may.
        copy.__dict__ = like.__dict__
    return copy


def arrays_in(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield an argument's arrays, in the order in which they become leaves."""
    if takes_stand_in(value):
        yield value
    elif depth < MOST_NESTED:
        for _, item in items_of(value) or ():
            yield from arrays_in(item, depth + 1)


def others_in(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the parts of an argument that the body gets as they are."""
    if not any(True for _ in arrays_in(value, depth)):
        yield value
    elif not takes_stand_in(value):
        if type(value).__dictoffset__ and vars(value):
            yield vars(value)
        if type(value) is defaultdict:
            yield value.default_factory
        if isinstance(value, tuple) and not has_no_behaviour(type(value)):
            yield type(value)
        for key, item in items_of(value):
            if type(key) not in (int, str):
                yield key
            yield from others_in(item, depth + 1)


MOST_NESTED = 8


def is_transparent(value: Any, depth: int = 0) -> bool:
    """Return whether an argument's key holds all that the body can learn about it without a guard."""
    if is_immutable(value) or takes_stand_in(value):
        return True
    items = items_of(value)
    has_methods = isinstance(value, tuple) and not has_no_behaviour(type(value))
    has_methods |= isinstance(value, OrderedDict | defaultdict)
    return (
        items is not None
        and depth < MOST_NESTED
        and not has_methods
        and any(True for _ in arrays_in(value))
        and all(is_immutable(key) and is_transparent(x, depth + 1) for key, x in items)
    )


def _key_function(value: Any) -> Callable[[Any], Hashable]:
    kind = type(value)
    if issubclass(kind, Operators):
        return takes_stand_in
    if is_trackable(value):
        return type
    if issubclass(kind, np.generic):
        return lambda x: (x.dtype, x.tobytes())
    if adapter := adapter_of(value):
        return adapter.type_key(value)
    if items_of(value) is not None:
        return _container_key
    if issubclass(kind, type) or (is_immutable(value) and not issubclass(kind, tuple)):
        return exact_key
    if issubclass(kind, tuple | Enum):  # One instance says nothing of the next: a `torch.Size` may hold symbols.
        return lambda x: exact_key(x) if is_immutable(x) else kind
    return type


def _container_key(value: Any, depth: int = 0) -> Any:
    if depth == MOST_NESTED:
        return type(value)
    items = [_container_key(x, depth + 1) if items_of(x) is not None else KEYS[type(x)](x) for _, x in items_of(value)]
    return (type(value), *items, *map(_key_of_key, value)) if isinstance(value, dict) else (type(value), *items)


def _key_of_key(key: Any) -> Any:
    return key if type(key) is str else exact_key(key)


KEYS = KeyFunctions(_key_function)
"""For each class, the function that gives an argument's key: an array's type, a flag's value, or else the class."""

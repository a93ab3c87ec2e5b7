"""Walks arguments that are nested in tuples, lists and dicts. It loads no torch, and torch.compile follows it."""

from collections.abc import Callable, Iterable
from typing import Any

_CONTAINERS = (tuple, list, dict)
"""The tracer cannot follow `isinstance` with a union."""


def parts_of(values: Iterable[Any]) -> list[Any]:
    """Return the values, and all that the containers among them hold, keys included."""
    parts = []
    for value in values:
        parts.append(value)
        if isinstance(value, _CONTAINERS):
            parts += parts_of([*value.keys(), *value.values()] if isinstance(value, dict) else value)
    return parts


def map_leaves(function: Callable[[Any], Any], value: Any, is_leaf: Callable[[Any], bool]) -> Any:
    """Return a copy of a value, with a function applied to each item that is no container or that `is_leaf` picks.

    A named tuple keeps its class. Any other subclass becomes a plain tuple, list or dict.
    """
    if not isinstance(value, _CONTAINERS) or is_leaf(value):
        return function(value)
    if isinstance(value, dict):
        return {key: map_leaves(function, item, is_leaf) for key, item in value.items()}
    items = [map_leaves(function, item, is_leaf) for item in value]
    if isinstance(value, list):
        return items
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


def would_lose_class(container: Any) -> bool:
    """Return whether the copy that `map_leaves` makes of a container would be of another class."""
    return type(container) not in _CONTAINERS and not (isinstance(container, tuple) and hasattr(container, "_fields"))

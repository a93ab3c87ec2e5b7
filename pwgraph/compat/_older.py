"""Calls as they were written for frontends before 1.27. The signatures stay those of 1.35."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from pwgraph.compat._enums import data_type

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)


def renamed(former: str, present: str) -> Callable[[F], F]:
    """Let a parameter be passed by its former name."""

    def decorator(method: F) -> F:
        @functools.wraps(method)
        def wrapper(*arguments: Any, **named: Any) -> Any:
            moved = {present: named.pop(former)} if former in named else {}
            return method(*arguments, **moved, **named)

        return cast(F, wrapper)

    return decorator


def with_positional_types(methods: C) -> C:
    """Let each public method of a class also take `compute_data_type` by position, and after it `name`."""
    for name, method in inspect.getmembers(methods, inspect.isfunction):
        if not name.startswith("_"):
            setattr(methods, name, _with_positional_type(method))
    return methods


def _with_positional_type(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method. The type's position differed between releases, but no other argument can be a `data_type`."""
    required = sum(x.default is x.empty for x in inspect.signature(method).parameters.values())

    @functools.wraps(method)
    def wrapper(*arguments: Any, **named: Any) -> Any:
        position = next((n for n in range(required, len(arguments)) if isinstance(arguments[n], data_type)), None)
        if position is None:
            return method(*arguments, **named)
        after = list(arguments[position + 1 :])
        moved = {"name": after.pop()} if after and isinstance(after[-1], str) else {}
        return method(*arguments[:position], *after, compute_data_type=arguments[position], **moved, **named)

    return wrapper

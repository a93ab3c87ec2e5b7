"""The dependency walk that every pass over a graph uses."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def dependencies(roots: Iterable[T], arguments: Callable[[T], Iterable[T]]) -> list[T]:
    """Return the roots and all that they depend on. Each comes once, after its arguments, from left to right."""
    ordered: dict[T, None] = {}
    for root in roots:
        stack = [] if root in ordered else [(root, iter(arguments(root)))]
        while stack:
            value, remaining = stack[-1]
            for argument in remaining:
                if argument not in ordered:
                    stack.append((argument, iter(arguments(argument))))
                    break
            else:
                ordered[value] = None
                stack.pop()
    return list(ordered)

"""What of an argument selects a trace."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from pwgraph._core.caches import KeyFunctions
from pwgraph._core.errors import GraphError
from pwgraph._fuse.symbol import is_number
from pwgraph._fuse.trace import selects_trace
from pwgraph._runtime import is_array
from pwgraph._runtime.registry import required_adapter


def _key_function(value: Any) -> Callable[[Any], Hashable]:
    if selects_trace(value):
        return static_key
    if isinstance(value, tuple | list):
        return lambda items: (type(items), *[KEYS[type(item)](item) for item in items])
    if is_number(value) or not is_array(value):
        return type
    if hasattr(value, "is_cuda"):
        return operator.attrgetter("__class__", "dtype", "ndim", "is_cuda")
    if isinstance(getattr(value, "dtype", []), Hashable) and hasattr(value, "ndim"):
        return operator.attrgetter("__class__", "dtype", "ndim")
    return _described


KEYS = KeyFunctions(_key_function)
"""By class, the function that gives an argument's key."""


def _described(array: Any) -> Hashable:
    element, shape = required_adapter(array, "it").dtype_and_shape(array)
    return array.__class__, element, len(shape)


def static_key(value: Any) -> Hashable:
    """1, 1.0 and True differ, and so do 0.0 and -0.0."""
    if isinstance(value, tuple | list):
        return type(value), *map(static_key, value)
    if not isinstance(value, Hashable) or (is_array(value) and not is_number(value) and not selects_trace(value)):
        raise GraphError(f"a static argument must be hashable and no array, got a {type(value).__name__}.")
    if isinstance(value, np.generic):
        return value.dtype, value.tobytes()
    return type(value), value.hex() if isinstance(value, float) else value

"""Samples: arrays of one element, on which a library shows the class, dtype and name that it gives a result."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._runtime import is_array


def is_numpy_operand(x: Any) -> bool:
    """Return whether something is a plain NumPy array of numbers, a number, a list of those, or an option."""
    if type(x) in STAND_IN_CLASSES:
        return x._value.kind in (np.ndarray, np.memmap, None) and not x._value.selection
    if isinstance(x, list | tuple):
        return all(type(item) not in STAND_IN_CLASSES and is_numpy_operand(item) for item in x)
    if is_array(x):
        return (type(x) in (np.ndarray, np.memmap) or isinstance(x, np.generic)) and x.dtype.kind in "biufV"
    return x is None or isinstance(x, int | float | str | type | np.dtype | DataType)


def plain_sample(x: Any) -> Any:
    """Return a sample of a plain array or of its stand-in, and anything else as it is."""
    if type(x) in STAND_IN_CLASSES:
        sample = np.ones((1,) * x.ndim, x.dtype)
        return sample[()] if x._recording.is_scalar(x) else sample
    if isinstance(x, list | tuple):
        return np.ones((1,) * np.ndim(x), np.asarray(x).dtype).tolist()
    return np.ones((1,) * x.ndim, x.dtype) if isinstance(x, np.ndarray) and x.ndim else x


def tried(function: Callable[..., Any], samples: Sequence[Any]) -> Any:
    """Return a function's result, or None if it raises. The library is then asked again, with the true operands."""
    try:
        with np.errstate(all="ignore"):
            return function(*samples)
    except Exception:
        return None

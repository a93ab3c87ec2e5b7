"""Tells an array's library from its class, without importing any library.

Each function takes a class and not an array, as pandas and xarray objects answer for their labels as attributes.
"""

import sys
from typing import Any


def is_tensor(kind: Any) -> bool:
    return hasattr(kind, "requires_grad")


def torch_module_class() -> Any:
    """Return `torch.nn.Module`, or no classes if torch has not been imported."""
    return getattr(sys.modules.get("torch.nn"), "Module", ())


def is_jax(kind: Any) -> bool:
    """Return whether a class is JAX's array or one of its tracers."""
    return hasattr(kind, "at") and not is_pandas(kind)


def is_dask(kind: Any) -> bool:
    return hasattr(kind, "dask")


def is_masked(kind: Any) -> bool:
    return hasattr(kind, "filled")


def is_xarray(kind: Any) -> bool:
    return hasattr(kind, "dims")


def is_pandas(kind: Any) -> bool:
    """Return whether a class is a Series or a DataFrame. An Index does not count."""
    return hasattr(kind, "iloc")


def is_pandas_index(kind: Any) -> bool:
    return hasattr(kind, "get_loc")


def is_of_pandas(kind: Any) -> bool:
    """Return whether a class is a Series, a DataFrame or an Index."""
    return is_pandas(kind) or is_pandas_index(kind)


def has_labels(kind: Any) -> bool:
    return is_xarray(kind) or is_of_pandas(kind)


def has_byte_order(kind: Any) -> bool:
    """Return whether a class's arrays can hold their elements with the bytes swapped."""
    return not (is_tensor(kind) or is_jax(kind))


def has_strides(kind: Any) -> bool:
    """Return whether a class's arrays share memory with their views. Those of JAX and Dask are values."""
    return hasattr(kind, "strides") or is_tensor(kind)

"""Finds the adapter of a value. It imports no library that the caller has not imported."""

import datetime
import importlib
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from pwgraph._core.caches import KeyFunctions
from pwgraph._core.errors import Error, GraphError, NotSupportedError
from pwgraph._core.views import View
from pwgraph._runtime.adapter import Adapter

_CLASSES = {
    "jax.tracing": ["jax.core.Tracer"],
    "xarray": ["xarray.DataArray", "xarray.Variable"],
    "pandas": ["pandas.Series", "pandas.DataFrame", "pandas.Index"],
    "dask": ["dask.array.Array"],
    "masked": ["numpy.ma.MaskedArray"],
    "jax.adapter": ["jax.Array"],
    "dlpack": [],
    "torch.adapter": ["torch.Tensor"],
    "cupy": ["cupy.ndarray"],
    "numpy": ["numpy.generic"],
}
"""The modules in `_adapters` and the classes that they take, from the outermost wrapper to the innermost."""
_PLAIN_NUMPY = ["numpy.ndarray", "numpy.memmap", "jax._src.literals.TypedNdArray"]
"""Other subclasses of ndarray may carry more than their elements, so they go through DLPack's checks.

JAX's transforms turn a NumPy array that they do not trace into the last of these.
"""

_OLDEST_TORCH = (2, 11)
_OLDEST_TRACING_JAX = (0, 10)
_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__")

_BY_CLASS: dict[type, Adapter | None] = {}


@cache
def adapter_named(name: str) -> Any:
    if name == "torch.adapter" and torch_is_too_old():
        raise NotSupportedError(
            f"torch {sys.modules['torch'].__version__} is too old: {'.'.join(map(str, _OLDEST_TORCH))} or later is "
            "needed. Upgrade torch, or pass NumPy arrays."
        )
    if name == "jax.tracing" and version_of("jax") < _OLDEST_TRACING_JAX:
        raise NotSupportedError(
            f"JAX {sys.modules['jax'].__version__} is too old to trace pwgraph's calls: "
            f"{'.'.join(map(str, _OLDEST_TRACING_JAX))} or later is needed. Upgrade JAX."
        )
    return importlib.import_module(f"pwgraph._adapters.{name}").ADAPTER


def torch_is_too_old() -> bool:
    """Return whether the torch in use is older than the adapter needs."""
    return version_of("torch") < _OLDEST_TORCH


def version_of(library: str) -> tuple[int, ...]:
    """Return the major and minor version of an imported library. A pre-release counts as its release."""
    return tuple(map(int, re.findall(r"\d+", sys.modules[library].__version__)[:2]))


def adapter_of(value: object) -> Adapter | None:
    """Return the adapter that takes a value, or None if it is no array."""
    kind: Any = type(value)
    if kind not in _BY_CLASS:
        _BY_CLASS[kind] = adapter_of_class(kind)
    return _BY_CLASS[kind]


def adapter_of_class(kind: Any) -> Adapter | None:
    name = _adapter_name(kind)
    return adapter_named(name) if name else None


def adapters_among(values: Iterable[object]) -> list[Adapter]:
    """Return the adapters of these values, the outermost first."""
    names = {_adapter_name(kind) for kind in set(map(type, values))}
    return [adapter_named(name) for name in _CLASSES if name in names]


def outermost(kinds: Sequence[Any]) -> Any:
    """Return the class of a result of arrays of these classes, or None if there are none."""
    order = [*_CLASSES, None]
    kind = min(kinds, key=lambda kind: (order.index(_adapter_name(kind)), -getattr(kind, "_AXIS_LEN", 0)), default=None)
    return adapter_named(_adapter_name(kind)).result_class(kind) if kind else None


@cache
def _adapter_name(kind: Any) -> str | None:
    if kind in _imported(_PLAIN_NUMPY):
        return "numpy"
    found = (name for name, classes in _CLASSES.items() if issubclass(kind, _imported(classes)))
    return next(found, "dlpack" if any(hasattr(kind, name) for name in _PROTOCOLS) else None)


def _imported(classes: list[str]) -> tuple[type, ...]:
    found = [getattr(sys.modules.get(module), name, None) for module, _, name in (x.rpartition(".") for x in classes)]
    return tuple(filter(None, found))


CALL_KEYS = KeyFunctions(lambda value: adapter.key_function(value) if (adapter := adapter_of(value)) else type)
"""For each class, the function that gives an argument's part of a call's cache key."""


def is_array(value: object) -> bool:
    return adapter_of(value) is not None


def required_adapter(value: object, label: str) -> Adapter:
    adapter = adapter_of(value)
    if adapter is None:
        raise GraphError(f"{label} {not_an_array(value)}")
    return adapter


def view_of(array: object) -> View:
    """Return the dtype, shape and strides of an array of any library."""
    adapter = required_adapter(array, "the array")
    try:
        return adapter.view(array)
    except Error as error:
        raise type(error)(f"the array: {error}") from None


def unwrapped(value: Any, label: str) -> Any:
    """Return the array whose memory a kernel would read. Anything but an array is returned as it is."""
    adapter = adapter_of(value)
    return adapter.unwrap(value, label) if adapter else value


def not_an_array(value: object) -> str:
    """Return the end of a message about something that was passed in place of an array."""
    if isinstance(value, complex):
        return "is complex, and complex numbers are out of scope. Pass the real and imaginary parts."
    if isinstance(value, datetime.date | datetime.timedelta):
        return "is a date or a duration, and those are out of scope. Pass it as an integer."
    if type(value).__module__.startswith("pwgraph."):
        return f"must be an array, got a pwgraph {type(value).__name__}, which holds no values. Pass the data."
    way_out = " Convert it with numpy.asarray." if isinstance(value, list | tuple | range) else ""
    return f"must be an array (NumPy, torch, CuPy or DLPack), got {type(value).__name__}.{way_out}"

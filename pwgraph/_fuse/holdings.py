"""What an array leads to, other than its own elements."""

import contextlib
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from pwgraph._fuse.bytecode import COMPUTES_NAME
from pwgraph._fuse.wrappers.families import family_of
from pwgraph._runtime import is_array
from pwgraph._runtime.registry import adapter_named
from pwgraph._spellings import kinds

ATOMS = frozenset({bool, int, float, str, bytes, type(None)})
"""Objects of these classes lead nowhere."""
_LEAVE_TENSORS = frozenset({"_base", "as_strided", "as_strided_", "storage", "untyped_storage", "resize_"})
_LEAVE_ARRAYS = frozenset({"base", "as_strided"})


def attachments(array: Any) -> list[Any]:
    """Return the objects that an array holds as attributes. A wrapper's own parts do not count."""
    own = getattr(array, "__dict__", {})
    if family_of(array):
        own = {name: x for name, x in own.items() if not name.startswith("_")} | {"attrs": getattr(array, "attrs", 0)}
    return [x for x in own.values() if type(x) not in ATOMS]


def cells(array: Any) -> list[Any]:
    """Return the objects that an array holds as elements, unless all are numbers or strings, or its graph of tasks."""
    family, found = family_of(array), []
    for part in family.memory(array) if family else [array]:
        if kinds.is_dask(type(part)):
            found.append(part.dask)
        elif isinstance(part, np.ndarray) and part.dtype.hasobject:
            found += np.asarray(part).ravel().tolist()
    return [] if ATOMS.issuperset(map(type, found)) else found


def allocations(arrays: Iterable[Any], names: Collection[str], may_use_any: bool = False) -> list[Any]:
    """Return what some views lie in, if code that has these names, or may use any attribute, can get at it."""
    may_use_any = may_use_any or COMPUTES_NAME in names
    found: list[Any] = []
    for view in arrays:
        if kinds.is_tensor(type(view)) and (may_use_any or not _LEAVE_TENSORS.isdisjoint(names)):
            with contextlib.suppress(RuntimeError, ValueError):  # Sparse and lazy tensors have no storage.
                found += adapter_named("torch.adapter").modes.tensors_over(view.untyped_storage())
        elif may_use_any or not _LEAVE_ARRAYS.isdisjoint(names):
            while is_array(view) and kinds.has_strides(type(view)) and getattr(view, "base", None) is not None:
                view = view.base
                found.append(view)
    return found


def gradients(arrays: Iterable[Any]) -> list[Any]:
    """Return the gradients that some tensors keep."""
    keepers = [x for x in arrays if kinds.is_tensor(type(x)) and (x.is_leaf or x.retains_grad)]
    return [x.grad for x in keepers if x.grad is not None]

"""Refuses the methods that a user's subclass of an array class overrides, where a body would reach one."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from pwgraph._core.errors import NotSupportedError
from pwgraph._fuse.bytecode import is_library, names_in
from pwgraph._fuse.leaves import memory_overlap
from pwgraph._fuse.tracked import exact_key
from pwgraph._ops.operators import Operators
from pwgraph._runtime import is_array
from pwgraph._spellings.context import current

_PACKAGES = ("numpy", "torch", "pandas", "xarray")
_OPERATORS = {name for name, x in vars(Operators).items() if callable(x) and name not in ("__hash__", "_operator")}
_REFLECTED = {f"__r{name[2:]}" for name in _OPERATORS} | {
    f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne")
}
_ARITHMETIC = {*_OPERATORS, *(f"__i{name[2:]}" for name in _OPERATORS), "__array_ufunc__", "__array_wrap__"}
_SPECIAL_METHODS = {
    *_ARITHMETIC,
    *(f"__{name}__" for name in ("getitem", "setitem", "len", "iter", "round", "copy", "deepcopy", "array_function")),
}


@functools.cache
def overridden(kind: Any) -> frozenset[str]:
    """Return the public names and the operators that a class defines in place of its array library's."""
    library = kind and _library_class(kind)
    own = [x for x in kind.__mro__[: kind.__mro__.index(library)] if not is_library(x.__module__)] if library else []
    names = {name for base in own for name in vars(base) if name in _SPECIAL_METHODS or not name.startswith("_")}
    return frozenset(name for name in names if hasattr(library, name))


def _library_class(kind: Any) -> Any:
    return next((base for base in kind.__mro__ if base.__module__.partition(".")[0] in _PACKAGES), None)


def lost(kind: Any, name: str) -> NotSupportedError:
    return NotSupportedError(
        f"the class {kind.__name__} has its own {name}, which would be lost in a fused function. Use it outside, or "
        "pass an array of the base class."
    )


def check_function(function: Any, classes: Iterable[Any]) -> None:
    """A library's function that is written in Python may call a method of its argument, as `np.sum` does."""
    for kind in classes:
        if names := overridden(kind):
            code = getattr(inspect.unwrap(function), "__code__", None)
            for name in names & {"__array_function__", *(names_in(code) if code else ())}:
                raise lost(kind, name)


def check_operation(kind: Any, name: str) -> None:
    """Refuse an operation on a pandas, xarray or masked array whose class has arithmetic of its own, or this method."""
    for own in sorted(overridden(kind) & {name, *_ARITHMETIC}):
        raise lost(kind, own)


@functools.cache
def check_closed_over(kind: Any) -> None:
    """Python tries a subclass's reflected operator before that of an array, but not before that of a stand-in."""
    for name in sorted(overridden(kind) & _REFLECTED):
        raise lost(kind, name)


def stand_in_class(base: Any, kind: Any) -> type:
    """Return the class of the stand-ins for a subclass."""

    def refusing(name: str) -> Any:
        def refuse(self: Any, *args: Any, **kwargs: Any) -> Any:
            self._recording.refuse(lost(kind, name))

        return refuse if callable(getattr(kind, name)) else property(refuse, refuse)

    def get_item(self: Any, index: Any) -> Any:
        self._recording.run(_check_item, self, index)
        return base.__getitem__(self, index)

    def torch_function(cls: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        current().run(check_function, function, [kind])
        return base.__torch_function__.__func__(cls, function, *args, **kwargs)

    namespace = {name: get_item if name == "__getitem__" else refusing(name) for name in overridden(kind)}
    namespace |= {"__hash__": base.__hash__, "__torch_function__": classmethod(torch_function)}
    return type(base.__name__, (base,), namespace)


def _check_item(x: Any, index: Any) -> None:
    """Most subclasses take the elements that their base class does. That can be tested on an argument."""
    recording, kind = x._recording, x._value.kind
    position, parts = recording.leaf_position(x), index if isinstance(index, tuple) else (index,)
    if position is None or any(hasattr(part, "__len__") for part in parts):
        raise lost(kind, "__getitem__")
    array, base = recording.leaves[position], _library_class(kind)
    recording.is_repeatable = False
    expected = base.__getitem__(array, index)
    if isinstance(expected, np.generic):  # One element of a NumPy array is a copy.
        is_same = not recording.written and exact_key(array[index]) == exact_key(expected)
    else:
        is_same = is_array(found := array[index]) and memory_overlap(found, expected) == "same"
    if not is_same:
        raise lost(kind, "__getitem__")

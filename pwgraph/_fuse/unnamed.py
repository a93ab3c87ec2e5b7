"""The attributes that Python or a library may use, although no code that is read names them."""

import functools
import io
from typing import Any

import numpy as np

from pwgraph._fuse.bytecode import COMPUTES_NAME, EVALUATES, FORMATS_ATTRIBUTE, MATCHES_CLASS, READS_TYPE
from pwgraph._fuse.unread import is_unread, unread_bases

BOOKKEEPING = frozenset(
    {"__module__", "__dict__", "__weakref__", "__annotations__", "__annotate__", "__annotate_func__", "__orig_bases__"}
    | {"__annotations_cache__", "__parameters__", "__type_params__", "__static_attributes__", "__slots__", "_abc_impl"}
    | {"__abstractmethods__", "__builtins__", "__loader__", "__spec__", "__path__", "__all__", "__match_args__"}
)
"""Python puts these into classes and modules. They are followed only if the code names them."""
ALWAYS_NAMED = frozenset({"forward", "__wrapped__", "__array_interface__", "__cuda_array_interface__"})
_PROTOCOLS = frozenset(
    name for kind in (np.ndarray, io.TextIOBase, io.RawIOBase, dict) for name in dir(kind) if not name.startswith("_")
) | {"extra_repr"}
"""A library may take an object for an array, a file or a mapping, or print a module, and call these methods."""
USE_ATTRIBUTES = frozenset(
    {COMPUTES_NAME, FORMATS_ATTRIBUTE, MATCHES_CLASS, "__dict__", "__getattribute__", "__getstate__", "__reduce__"}
    | {"__reduce_ex__", "__globals__", "dump", "dumps", "save", "savez", "savez_compressed", "vars"}
)
"""Code with such a name uses attributes that it does not name."""
USE_ANYTHING = frozenset(
    {EVALUATES, "globals", "__import__", "backward", "grad_fn", "tb_frame", "gi_frame", "__subclasses__"}
)
"""Code with such a name uses text as code, autograd's graph, a frame, or a class that no search can find."""


@functools.lru_cache(maxsize=256)
def inherited(kind: Any) -> frozenset[str]:
    """Return the names that a class gets from torch's classes. An override may call those, but not `Module`'s."""
    own = {name for base in kind.__mro__ if not is_unread(base) for name in vars(base)}
    found = [vars(base).keys() - (own if base.__name__ == "Module" else set()) for base in unread_bases(kind)]
    names = frozenset().union(*found).difference(vars(object), BOOKKEEPING)
    names = names - {"type"} | {READS_TYPE}  # The built-in function has the name of a module's cast.
    return names | {"forward"} if "__getitem__" in names else names  # A container is used without any name.


@functools.lru_cache(maxsize=256)
def overridable(kind: Any) -> frozenset[str]:
    return frozenset().union(*map(vars, unread_bases(kind))) - BOOKKEEPING - {"__init__"}


def is_called_unnamed(name: str, value: Any) -> bool:
    """Return whether Python's syntax or a library may use an attribute of a class or a module."""
    if name.startswith("__") and name != "__init__" and name not in BOOKKEEPING:
        return callable(value) or hasattr(type(value), "__get__")
    return name in _PROTOCOLS

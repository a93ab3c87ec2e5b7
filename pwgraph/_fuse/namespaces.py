"""What `x.__array_namespace__()` gives in a fused function: the library's functions, as far as they can be fused."""

import sys
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pwgraph._fuse.callees import callee_in
from pwgraph._fuse.conversions import SUBSTITUTES
from pwgraph._fuse.indexing import current
from pwgraph._fuse.stateless import is_immutable, is_stateless
from pwgraph._spellings import formulas, kinds


class _Namespace(types.ModuleType):
    """It has pwgraph's functions too, under the names that the library lacks, but `hasattr` does not show them."""

    def __init__(self, library: types.ModuleType, find: Callable[[str, Any], Any]) -> None:
        """`find` takes a name with the library's attribute, and returns what stands for that or None."""
        super().__init__(library.__name__)
        self._library, self._find = library, find

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._library, name):
            is_probe = callee_in(sys._getframe(1)) in (hasattr, getattr)
            return getattr(self._library if is_probe else _ours(), name)
        theirs = getattr(self._library, name)
        found = theirs if is_immutable(theirs) else self._find(name, theirs)
        if found is None and theirs is not None:
            current().refuse(formulas.not_pointwise(f"{self.__name__}.{name}"))
        return found

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._library

    def __hash__(self) -> int:
        return hash(self._library)


def _ours() -> types.ModuleType:
    return sys.modules["pwgraph._fuse.functions"]


def _of_numpy(name: str, theirs: Any) -> Any:
    """A body that uses the namespace may be skipped, so it gives only functions without state."""
    if theirs is np.linalg:
        return _Namespace(theirs, _of_numpy)
    return SUBSTITUTES.get(id(theirs)) or (theirs if is_stateless(theirs) else None)


_OF_JAX: dict[str, Any] = {
    "mod": lambda x1, x2, /: x1 % x2,
    "astype": lambda x, dtype, /, *, copy=False: x.astype(dtype),
    "abs": lambda x, /: abs(x),
    "clip": lambda x, /, min=None, max=None: (x.clip if kinds.is_jax(x.__class__) else partial(_ours().clip, x))(
        min, max
    ),
}


def _of_jax(name: str, theirs: Any) -> Any:
    """JAX's own functions take no stand-in. pwgraph's follow JAX's types on its arrays."""
    if isinstance(theirs, type):
        return theirs
    ours = getattr(_ours(), name, None)
    if ours is None:
        return None

    def call(*args: Any, **kwargs: Any) -> Any:
        if not any(map(formulas.is_symbolic, (*args, *kwargs.values()))):
            return theirs(*args, **kwargs)
        current().run(formulas.bound, f"jax.numpy.{name}", _OF_JAX.get(name) or ours.__wrapped__, args, kwargs)
        result = _OF_JAX.get(name, ours)(*args, **kwargs)
        if name in _OF_JAX or name in vars(sys.modules["pwgraph._fuse.reductions"]):
            return result
        return current().run(current().typed_as_jax, theirs, result, *args)

    return call


def namespace_method(kind: Any) -> Callable[..., Any]:
    """Return the method `__array_namespace__` for a class of arrays."""
    return partial(_namespace, kind)


def _namespace(kind: Any, api_version: str | None = None) -> Any:
    if kinds.is_jax(kind):
        return _Namespace(sys.modules["jax.numpy"], _of_jax)
    return _Namespace(np, _of_numpy) if issubclass(kind, np.ndarray) else _ours()

"""Tells which values cannot change, and which library functions depend on nothing but their arguments."""

import collections
import enum
import functools
import math
import numbers
import operator
import sys
import types
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._fuse import numpy_views, torch_foreach, torch_views
from pwgraph._spellings import numpy as numpy_spellings
from pwgraph._spellings import torch as torch_spellings
from pwgraph._spellings.torch_formulas import STATEFUL

_IN_NAMED_TUPLES = {
    *vars(collections.namedtuple("Empty", "")),
    *("__orig_bases__", "__parameters__", "__firstlineno__", "__static_attributes__", "__type_params__"),
}
_IN_MEMBERS = frozenset({"_name_", "_value_", "_sort_order_", "_inverted_", "__objclass__"})
_SCALARS = frozenset({bool, int, float, complex, str, bytes, type(None), type(...), range, DataType})
_BUILTINS = (
    *(abs, all, any, divmod, hasattr, isinstance, len, max, min, pow, round, sorted, sum),
    *(type, bool, int, float, str, tuple, list, dict, slice, range, enumerate, reversed, zip, map, functools.reduce),
)
_IN_PLACE_OPERATORS = [getattr(operator, x) for x in dir(operator) if x[0] == "i" and hasattr(operator, x[1:])]
_OUR_MODULES = ("pwgraph._fuse.public", "pwgraph._fuse.reductions")
_NUMPY_FUNCTIONS = (
    "array asarray asanyarray ascontiguousarray arange linspace zeros ones full "
    "isscalar finfo iinfo dtype result_type issubdtype"
)
_TORCH_FUNCTIONS = (
    "Tensor Size device tensor as_tensor ones zeros full arange linspace "
    "is_tensor is_floating_point finfo iinfo result_type promote_types no_grad "
    "enable_grad is_grad_enabled get_default_dtype"
)


def is_immutable(value: object) -> bool:
    kind = type(value)
    if kind in _SCALARS:
        return True
    if issubclass(kind, np.number | np.bool_ | np.dtype):
        # A user's subclass has attributes, and the fields of a structured dtype can be renamed.
        return _is_numpys_own(kind) and kind is not np.dtypes.VoidDType
    if issubclass(kind, tuple):
        return has_no_behaviour(kind) and all(map(is_immutable, value))  # type: ignore[call-overload]
    if issubclass(kind, enum.Enum):
        has_attributes = not _IN_MEMBERS.issuperset(vars(value))
        return has_no_behaviour(kind) and not has_attributes and is_immutable(value.value)  # type: ignore[attr-defined]
    if kind is type:
        return value in (bool, int, float) or (issubclass(value, np.generic) and _is_numpys_own(value))  # type: ignore[arg-type]
    return kind.__module__ == "torch" and kind.__name__ in ("dtype", "device", "memory_format")


def _is_numpys_own(kind: Any) -> bool:
    """Return whether one of NumPy's scalar or dtype classes is NumPy's or ml_dtypes' own."""
    return kind.__module__.partition(".")[0] in ("numpy", "ml_dtypes")


def _is_users_function(value: Any) -> bool:
    return type(value) is types.FunctionType and value.__globals__.get("__name__") != "enum"


def _is_generated(name: str, value: Any, kind: Any) -> bool:
    """Return whether a name is one that Python itself puts into the class of a named tuple or an Enum."""
    if issubclass(kind, enum.Enum):
        return name.startswith("_") and name.endswith("_") and not _is_users_function(value)
    return name in _IN_NAMED_TUPLES or name.startswith("__annotat")


@functools.cache
def has_no_behaviour(kind: Any) -> bool:
    """Return whether a subclass of tuple or Enum adds nothing but fields or members."""
    own = [base for base in kind.__mro__ if base.__module__ not in ("builtins", "enum", "typing", "torch")]
    added = [x for base in own for name, x in vars(base).items() if not _is_generated(name, x, kind)]
    return all(type(x).__name__ == "_tuplegetter" or isinstance(x, kind) for x in added)


def may_gain_attributes(value: Any) -> bool:
    """Return whether some data holds a value of a user's class, as a named tuple or an Enum's member is."""
    if isinstance(value, enum.Enum) or (isinstance(value, tuple) and hasattr(value, "_make")):
        return True
    items = [*value, *value.values()] if type(value) is dict else value if type(value) in (tuple, list) else ()
    return any(map(may_gain_attributes, items))


def is_fused_class(kind: type) -> bool:
    """Return whether `fuse` makes a function of this class. Its module imports this one, so the name must tell."""
    return kind.__module__ == "pwgraph._fuse.fused"


def is_in_place_operator(function: Any) -> bool:
    return any(function is x for x in _IN_PLACE_OPERATORS)


def is_stateless(function: Any) -> bool:
    """Return whether it is a function or class whose result follows from its arguments and from torch's modes."""
    name, torch = getattr(function, "__name__", ""), sys.modules.get("torch")
    if any(function is x for x in _BUILTINS) or is_immutable(function):
        return True
    if isinstance(function, np.ufunc):
        return not all("O" in loop for loop in function.types)  # `frompyfunc` makes one of any Python function.
    if isinstance(function, types.FunctionType) and function.__globals__.get("__name__") in _OUR_MODULES:
        return True
    if isinstance(function, type) and function.__module__ == "builtins" and issubclass(function, Exception):
        return True
    if name.removesuffix("_") in STATEFUL:
        return False
    homes: list[Any] = [math, numbers]
    if not name.startswith(("attr", "method", "call", "setitem", "delitem")):
        homes.append(operator)
    if (
        name in numpy_spellings.FUNCTIONS
        or name in numpy_views.FUNCTIONS
        or name in _NUMPY_FUNCTIONS.split()
        or function is np.ndarray
    ):
        homes += [np, np.linalg]
    if torch and (
        torch_spellings.find(name)
        or torch_foreach.find(name)
        or name in torch_spellings.QUERIES
        or name in torch_views.FUNCTIONS
        or name in _TORCH_FUNCTIONS.split()
    ):
        homes += [torch, torch.nn.functional, torch.special, torch.linalg]
    names = (name, name.removeprefix("special_").removeprefix("linalg_"), name.replace("_", ""))
    return any(getattr(home, each, None) is function for home in homes for each in names)

"""Makes the element-wise functions of `pwgraph`. Each is a fused function, so it takes arrays, numbers and `out=`.

Within another fused function, or on a graph's tensors, it adds its nodes there.
"""

import functools
from collections.abc import Callable
from typing import Any

from pwgraph._core.dtypes import TypeLike
from pwgraph._fuse.fused import FusedFunction
from pwgraph._fuse.indexing import current
from pwgraph._fuse.settings import Settings
from pwgraph._fuse.wrappers import calls
from pwgraph._fuse.wrappers.held import has_wrapper
from pwgraph._ops import Op
from pwgraph._spellings import formulas


def public(function: Callable[..., Any]) -> FusedFunction:
    function.__module__ = "pwgraph"
    return FusedFunction(function, Settings())


def element_wise(function: Callable[..., Any]) -> FusedFunction:
    @functools.wraps(function)
    def on_any_arrays(*args: Any, **kwargs: Any) -> Any:
        if current().follows_library and has_wrapper((*args, *kwargs.values())):
            return current().within(calls.call_pwgraph, function, args, kwargs)
        result = function(*args, **kwargs)
        is_weak = current().is_jax and current().type_of(result).weakly_typed
        return current().typed_as_jax(_in_own_dtype, result, result) if is_weak else result

    return public(on_any_arrays)


def _in_own_dtype(x: Any) -> Any:
    """A call outside a fused function gives no weakly typed result, and so one within must not."""
    return x.astype(x.dtype)


def function_of(op: Op, name: str) -> FusedFunction:
    def cast(*operands: Any) -> Any:
        return formulas.autocast(*operands) if op in formulas.AUTOCAST_TO_FLOAT32 else operands

    def unary(x: Any, /) -> Any:
        return formulas.apply(op, *cast(x))

    def binary(x1: Any, x2: Any, /) -> Any:
        return formulas.apply(op, *cast(x1, x2))

    function: Any = unary if len(op.ports) == 1 else binary
    function.__name__ = function.__qualname__ = name
    function.__doc__ = op.doc.format(*(["x"] if function is unary else ["x1", "x2"]))
    return element_wise(function)


@element_wise
def where(condition: Any, x1: Any, x2: Any, /) -> Any:
    """`x1` where the condition is non-zero, else `x2`. A NaN on the side not taken does not leak."""
    return formulas.where(condition, x1, x2)


@element_wise
def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """`x`, held between the bounds that are given. A NaN in any of the three gives NaN."""
    return formulas.clip(x, min, max)


@element_wise
def square(x: Any, /) -> Any:
    """`x * x`."""
    return formulas.square(*formulas.autocast(x))


@element_wise
def astype(x: Any, dtype: TypeLike, /) -> Any:
    """Convert with one rounding. From a float to an integer it truncates and saturates, and NaN gives 0."""
    return formulas.astype(x, dtype)

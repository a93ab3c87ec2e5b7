"""Makes the element-wise functions of `pwgraph`. Each is a fused function, so it takes arrays, numbers and `out=`.

Within another fused function, or on a graph's tensors, it adds its nodes there.
"""

from collections.abc import Callable
from typing import Any

from pwgraph._core.dtypes import TypeLike
from pwgraph._fuse.dispatcher import Settings
from pwgraph._fuse.fused import FusedFunction
from pwgraph._ops import Op
from pwgraph._spellings import formulas


def public(function: Callable[..., Any]) -> FusedFunction:
    function.__module__ = "pwgraph"
    return FusedFunction(function, Settings())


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
    return public(function)


@public
def where(condition: Any, x1: Any, x2: Any, /) -> Any:
    """`x1` where the condition is non-zero, else `x2`. A NaN on the side not taken does not leak."""
    return formulas.where(condition, x1, x2)


@public
def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """`x`, held between the bounds that are given. A NaN in any of the three gives NaN."""
    return formulas.clip(x, min, max)


@public
def square(x: Any, /) -> Any:
    """`x * x`."""
    return formulas.square(*formulas.autocast(x))


@public
def astype(x: Any, dtype: TypeLike, /) -> Any:
    """Convert with one rounding. From a float to an integer it truncates and saturates, and NaN gives 0."""
    return formulas.astype(x, dtype)

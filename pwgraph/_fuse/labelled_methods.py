"""The methods `where` and `clip`, in which pandas and xarray depart from NumPy's functions."""

import sys
from typing import Any

import numpy as np

from pwgraph._core.dtypes import KIND, Kind, is_python_number
from pwgraph._core.errors import GraphError
from pwgraph._fuse.indexing import current, holds_exactly, rank_of
from pwgraph._fuse.labels import named_after_first
from pwgraph._ops import ops
from pwgraph._spellings import formulas, kinds
from pwgraph._spellings import numpy as numpy_spellings
from pwgraph._spellings.formulas import apply


def keeps_name() -> bool:
    """Return whether xarray's ufuncs and `clip` give a result the name and attributes of their first operand."""
    return bool(current().leaves.ask(lambda: sys.modules["xarray"].get_options()["keep_attrs"] is not False))


def where(x: Any, condition: Any, other: Any = None) -> Any:
    """Return `x` where the condition holds, as the method of torch, pandas and xarray does."""
    dtype = formulas.dtype_of(x)
    if other is None:
        is_small = KIND[dtype] is Kind.INTEGER and dtype.itemsize <= 2
        other = np.float32("nan") if is_small and kinds.is_xarray(current().kind_of(x)) else np.nan
    if kinds.is_pandas(current().kind_of(x)):
        if rank_of(x) == 2 and 1 in (rank_of(condition), rank_of(other)):
            raise GraphError("DataFrame.where runs a Series along the rows, which cannot be fused. Pass a DataFrame.")
        if KIND[dtype] is Kind.INTEGER and not formulas.is_symbolic(other) and not rank_of(other):
            other = int(other) if holds_exactly(dtype, other) else other  # pandas keeps the dtype if it can.
        other = _untyped(other) if is_python_number(other) else other
    return named_after_first(current(), formulas.where(condition, x, other), (x, condition, other))


def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    """Clip as pandas and xarray do. pandas takes two numbers in either order, and ignores their dtypes."""
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    is_pandas = kinds.is_pandas(current().kind_of(a))
    if is_pandas:
        low, high = _bound(low), _bound(high)
        if all(x is not None and not rank_of(x) for x in (low, high)):
            low, high = _ordered(low, high)
    result = numpy_spellings.METHODS["clip"](a, low, high, out)
    return named_after_first(current(), result, (a, low, high), is_pandas or keeps_name()) if out is None else result


def _bound(x: Any) -> Any:
    """To pandas, a NaN is no bound."""
    x = _untyped(x)
    return None if not formulas.is_symbolic(x) and isinstance(x, float) and x != x else x


def _untyped(x: Any) -> Any:
    """Return a Python number for a NumPy scalar or for a number of a subclass, and anything else as it is."""
    is_typed = not formulas.is_symbolic(x) and isinstance(x, int | float | np.generic)
    return x if not is_typed or x.__class__ in (bool, int, float) else np.asarray(x).item()


def _ordered(low: Any, high: Any) -> tuple[Any, Any]:
    if not (formulas.is_symbolic(low) or formulas.is_symbolic(high)):
        return (high, low) if high < low else (low, high)
    if not all(current().is_scalar(x) for x in (low, high) if formulas.is_symbolic(x)):
        return low, high  # A 0-d array is no number to pandas.
    is_reversed = apply(ops.CMP_LT, high, low)
    return formulas.where(is_reversed, high, low), formulas.where(is_reversed, low, high)

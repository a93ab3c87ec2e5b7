"""Gives an operation on pandas objects the dtype that pandas gives it, by trying it on one element."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType, as_dtype
from pwgraph._fuse.indexing import current
from pwgraph._ir.promotion import sample_number
from pwgraph._spellings import formulas, kinds

_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def as_pandas_does(work: Callable[..., Any], ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """Do a ufunc's work on two operands. pandas ignores the dtype of a scalar, and `&` with a bool gives a bool."""
    expected = _result_dtype(ufunc, *map(_described, operands))
    if expected is None or (expected is DataType.BOOL and ufunc not in _BITWISE):
        return work(*map(_untyped, operands))
    if expected is DataType.BOOL:
        return formulas.converted(work(*operands), expected)
    by_numpy = _result_dtype(ufunc, *[_described(x, np.ndarray) for x in operands])
    if expected is not by_numpy:
        operands = [_untyped(x) for x in operands]
        operands = [x if current().type_of(x).weak else formulas.converted(x, expected) for x in operands]
    return work(*operands)


def _untyped(x: Any) -> Any:
    return x.item() if not formulas.is_symbolic(x) and isinstance(x, np.generic) else x


def _described(operand: Any, kind: Any = None) -> Any:
    """Return the class and the type of an operand, from which a sample is made. `kind` replaces the class."""
    return kind or current().kind_of(operand), current().type_of(operand)


@functools.lru_cache(maxsize=1024)
def _result_dtype(ufunc: np.ufunc, *operands: Any) -> DataType | None:
    """Return None if pandas rejects the operands, or makes objects of them."""
    try:
        result = np.asarray(ufunc(*[_sample(*operand) for operand in operands]))
    except (TypeError, ValueError, NotImplementedError):
        return None
    return None if result.dtype == object else as_dtype(result.dtype)


def _sample(kind: Any, of: Any) -> Any:
    if of.weak:
        return sample_number(of)
    values, pandas = np.ones((1,) * of.rank, of.dtype.numpy)[()], sys.modules["pandas"]
    if kinds.is_pandas(kind):
        return pandas.DataFrame(values) if of.rank == 2 else pandas.Series(values)
    return pandas.Index(values) if kinds.is_pandas_index(kind) else values

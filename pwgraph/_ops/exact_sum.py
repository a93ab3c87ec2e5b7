"""The definition of a sum: the operands are added as integers of any length, and the total is rounded once."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pwgraph._core.convert import convert
from pwgraph._core.dtypes import KIND, Array, DataType, Kind, widened

_LEAST_EXPONENT = -1074
"""Every float64 is a multiple of 2 to this power."""


class ExactSum(NamedTuple):
    """The sums of some rows, not yet rounded. Those of a row's parts can be added in any order."""

    units: Array
    """Python integers, which count the least subnormal float64."""
    special: Array
    """An infinity or a NaN if that is the sum, -0.0 if every operand is, and otherwise 0.0."""
    length: int

    @staticmethod
    def of(rows: Array, dtype: DataType) -> ExactSum:
        """Add along the second of two axes. Call it within `exact_arithmetic`."""
        if KIND[dtype] is not Kind.FLOAT:
            wide = rows.astype(np.uint64 if dtype is DataType.UINT64 else np.int64)
            units = _units((wide >> 32).astype(np.float64) * 2.0**32) + _units((wide & 0xFFFFFFFF).astype(np.float64))
            return ExactSum(units, np.zeros(len(rows)), rows.shape[1])
        values = rows.astype(widened(dtype).numpy).astype(np.float64)
        is_ordinary = np.isfinite(values) & (values != 0)
        special = np.where(is_ordinary, 0.0, values).sum(axis=1, initial=-0.0)
        return ExactSum(_units(np.where(is_ordinary, values, 0.0)), special, rows.shape[1])

    def plus(self, other: ExactSum) -> ExactSum:
        return ExactSum(self.units + other.units, self.special + other.special, self.length + other.length)

    def rounded(self, dtype: DataType, is_mean: bool) -> Array:
        if not self.length:
            return convert(np.full(len(self.units), math.nan if is_mean else 0.0), DataType.FLOAT64, dtype)
        divisor = (self.length if is_mean else 1) << -_LEAST_EXPONENT
        divide = _nearest_quotient if dtype is DataType.FLOAT64 else _odd_quotient
        quotients = np.array([divide(units, divisor) for units in self.units], np.float64)
        is_special = (self.special != 0) | (self.units == 0)
        return convert(np.where(is_special, self.special, quotients), DataType.FLOAT64, dtype)


def _units(values: Array) -> Array:
    """Return the exact sums of rows of finite numbers. Each round takes off the leading bits that int64 can add."""
    bits = 62 - values.shape[1].bit_length()
    totals = np.zeros(len(values), object)
    while largest := np.abs(values).max(initial=0.0):
        exponent = max(math.frexp(largest)[1] - bits, _LEAST_EXPONENT)
        leading = np.trunc(np.ldexp(values, -exponent))
        totals += leading.astype(np.int64).sum(axis=1).astype(object) << (exponent - _LEAST_EXPONENT)
        values = values - np.ldexp(leading, exponent)
    return totals


def _nearest_quotient(dividend: int, divisor: int) -> float:
    try:
        return dividend / divisor  # Python rounds this correctly.
    except OverflowError:
        return math.inf if dividend > 0 else -math.inf


def _odd_quotient(dividend: int, divisor: int) -> float:
    """Return about 50 bits, with the last one set if any were cut off, so that only the next rounding counts."""
    shift = 50 - dividend.bit_length() + divisor.bit_length()
    quotient, remainder = divmod(abs(dividend) << max(shift, 0), divisor << max(-shift, 0))
    magnitude = math.ldexp(quotient | bool(remainder), -shift)
    return -magnitude if dividend < 0 else magnitude

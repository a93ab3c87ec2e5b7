"""The reference conversions between dtypes, each of which rounds once, and the comparison of arrays by bits."""

import numpy as np

from pwgraph._core.dtypes import FLOAT8S, KIND, Array, DataType, Kind, float_limits, widened


def convert(values: Array, source: DataType, target: DataType) -> Array:
    """Return the values in the target dtype, or the same array if they have it. Call it with NumPy's warnings off."""
    if source is target:
        return values
    values = values.astype(widened(source).numpy, copy=False)
    if target is DataType.BOOL:
        return np.asarray(values != 0)
    if KIND[target] is Kind.INTEGER and KIND[source] is Kind.FLOAT:
        return _saturate(values.astype(np.float64), target)
    if widened(target) is target or (values.dtype == np.float32 and target not in FLOAT8S):
        return values.astype(target.numpy, copy=False)
    return _round_to_narrow_float(_to_float64_keeping_ties(values), target)


def _saturate(values: Array, target: DataType) -> Array:
    limits = np.iinfo(target.numpy)
    too_high = values >= float(limits.max + 1)
    in_range = np.where(too_high | np.isnan(values), 0.0, np.maximum(values, limits.min))
    return np.where(too_high, target.numpy.type(limits.max), in_range.astype(target.numpy))


def _to_float64_keeping_ties(values: Array) -> Array:
    """Convert to float64. A long integer folds its low 12 bits into an odd one, so a later rounding sees its side."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        low = values & 0xFFF
        folded = np.where(low != 0, values - low + 0x800, values)
        values = np.where(np.abs(values.astype(np.float64)) >= 2.0**53, folded, values)
    return values.astype(np.float64)


def _round_to_narrow_float(values: Array, target: DataType) -> Array:
    """Round on the target's grid in float64: ml_dtypes would round to float32 on the way."""
    limits = float_limits(target)
    step = np.maximum(np.frexp(values)[1] - 1, limits.minexp) - limits.nmant
    rounded = np.ldexp(np.rint(np.ldexp(values, -step)), step)
    if target in FLOAT8S:
        rounded = np.where(np.isinf(values), values, np.clip(rounded, -float(limits.max), float(limits.max)))
    return np.asarray(rounded).astype(target.numpy)


def bits_differ(first: Array, second: Array) -> Array:
    """Return where two arrays of one dtype differ by bits. All NaNs are equal. Call it with NumPy's warnings off."""
    bits = f"u{first.itemsize}"
    return np.asarray((first.view(bits) != second.view(bits)) & ~((first != first) & (second != second)))

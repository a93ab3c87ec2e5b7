"""Hard inputs for the trials. They are the same on every run."""

import math

import numpy as np

from pwgraph._core.convert import convert
from pwgraph._core.dtypes import KIND, Array, DataType, Kind, float_limits
from pwgraph._core.fenv import exact_arithmetic

SHAPE = (4, 8, 4096)
_PATTERNS = 2**16
_ORDINARY = (0.0, 1.0, 2.0, 3.0, 6.0, 7.0, 0.1, 0.5, 1.5, 2.5, 5.5, math.pi, 20.0, 88.7, 104.0, 180.0, 1000.0, 1e-10)
_PLAIN_NUMBERS = (3.0, -0.7, 180.0, 1.1)
_SPECIAL_NUMBERS = (0.0, -0.0, 1.0, 1e-40, 3e38, math.inf, -math.inf, math.nan)


def edges(dtype: DataType) -> Array:
    """Return zeros, limits, subnormals, infinities, NaN and a few plain values, with both signs."""
    if KIND[dtype] is Kind.FLOAT:
        limits = float_limits(dtype)
        tiny, normal, huge = float(limits.smallest_subnormal), float(limits.smallest_normal), float(limits.max)
        sizes = [*_ORDINARY, tiny, 9 * tiny, normal - tiny, normal, 1 + float(limits.eps), huge / 2, huge, math.inf]
        return _as(np.array([*sizes, *(-x for x in sizes), math.nan]), dtype)
    if dtype is DataType.BOOL:
        return np.array([False, True])
    limits = np.iinfo(dtype.numpy)
    near = [0, 1, 2, 3, 7, 2**24 + 1, 2**53 + 1, limits.max - 1, limits.max, limits.max + 1]
    return np.array([x for size in near for x in (size, -size) if limits.min <= x <= limits.max], dtype.numpy)


def operand(dtype: DataType, position: int) -> Array:
    """Return an operand's values. Neighbouring positions pair all edges, and up to 16 bits every pattern occurs."""
    random, hard = np.random.default_rng(position), edges(dtype)
    blocks = [
        _crossed(hard, position),
        random.choice(hard, 8192),
        _patterns(dtype, random),
        _as(random.integers(-16, 17, 4096) / 2, dtype),
        _as(random.standard_normal(16384) * 10 ** random.uniform(-6, 6, 16384), dtype),
    ]
    rest = math.prod(SHAPE) - sum(map(len, blocks))
    return np.concatenate([*blocks, _as(random.standard_normal(rest) * 4, dtype)]).reshape(SHAPE)


def scalars(dtype: DataType, position: int) -> Array:
    """Return the values that a number takes, one for each launch."""
    return _as(np.concatenate([np.roll(_PLAIN_NUMBERS, position), np.roll(_SPECIAL_NUMBERS, position)]), dtype)


def _crossed(hard: Array, position: int) -> Array:
    padded = np.resize(hard, 64)
    return np.tile(padded, 64) if position % 2 else np.repeat(padded, 64)


def _patterns(dtype: DataType, random: np.random.Generator) -> Array:
    if dtype is DataType.BOOL:
        return random.integers(0, 2, _PATTERNS).astype(bool)
    if dtype.itemsize <= 2:
        return random.permutation(_PATTERNS).astype(f"u{dtype.itemsize}").view(dtype.numpy)
    return np.frombuffer(random.bytes(_PATTERNS * dtype.itemsize), dtype.numpy)


def _as(values: Array, dtype: DataType) -> Array:
    with exact_arithmetic():
        return convert(values, DataType.FLOAT64, dtype)

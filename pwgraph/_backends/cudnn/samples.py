"""Hard inputs for the trials. They are the same on every run."""

import math

import numpy as np

from pwgraph._convert import convert
from pwgraph._dtypes import KIND, Array, DataType, Kind, float_limits
from pwgraph._fenv import exact_arithmetic

SHAPE = (4, 8, 4096)
_PATTERNS = 2**16
_ORDINARY = (0.0, 1.0, 2.0, 3.0, 6.0, 7.0, 0.1, 0.5, 1.5, 2.5, 5.5, math.pi, 20.0, 88.7, 104.0, 180.0, 1000.0, 1e-10)
_PLAIN_NUMBERS = (3.0, -0.7, 180.0, 1.1)
_SPECIAL_NUMBERS = (0.0, -0.0, 1.0, 1e-40, 3e38, math.inf, -math.inf, math.nan)


def edges(element: DataType) -> Array:
    """Zeros, limits, subnormals, infinities, NaN and a few plain values, with both signs."""
    if KIND[element] is Kind.FLOAT:
        limits = float_limits(element)
        tiny, normal, huge = float(limits.smallest_subnormal), float(limits.smallest_normal), float(limits.max)
        sizes = [*_ORDINARY, tiny, 9 * tiny, normal - tiny, normal, 1 + float(limits.eps), huge / 2, huge, math.inf]
        return _as(np.array([*sizes, *(-x for x in sizes), math.nan]), element)
    if element is DataType.BOOL:
        return np.array([False, True])
    limits = np.iinfo(element.numpy)
    near = [0, 1, 2, 3, 7, 2**24 + 1, 2**53 + 1, limits.max - 1, limits.max, limits.max + 1]
    return np.array([x for size in near for x in (size, -size) if limits.min <= x <= limits.max], element.numpy)


def operand(element: DataType, slot: int) -> Array:
    """Any two neighbouring slots hold every pair of edges. A type of 16 bits or fewer shows every bit pattern."""
    random, hard = np.random.default_rng(slot), edges(element)
    blocks = [
        _crossed(hard, slot),
        random.choice(hard, 8192),
        _patterns(element, random),
        _as(random.integers(-16, 17, 4096) / 2, element),
        _as(random.standard_normal(16384) * 10 ** random.uniform(-6, 6, 16384), element),
    ]
    rest = math.prod(SHAPE) - sum(map(len, blocks))
    return np.concatenate([*blocks, _as(random.standard_normal(rest) * 4, element)]).reshape(SHAPE)


def scalars(element: DataType, slot: int) -> Array:
    """The values that a number takes, one for each launch."""
    return _as(np.concatenate([np.roll(_PLAIN_NUMBERS, slot), np.roll(_SPECIAL_NUMBERS, slot)]), element)


def _crossed(hard: Array, slot: int) -> Array:
    padded = np.resize(hard, 64)
    return np.tile(padded, 64) if slot % 2 else np.repeat(padded, 64)


def _patterns(element: DataType, random: np.random.Generator) -> Array:
    if element is DataType.BOOL:
        return random.integers(0, 2, _PATTERNS).astype(bool)
    if element.itemsize <= 2:
        return random.permutation(_PATTERNS).astype(f"u{element.itemsize}").view(element.numpy)
    return np.frombuffer(random.bytes(_PATTERNS * element.itemsize), element.numpy)


def _as(values: Array, element: DataType) -> Array:
    with exact_arithmetic():
        return convert(values, DataType.FLOAT64, element)

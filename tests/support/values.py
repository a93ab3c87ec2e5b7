"""Hard and ordinary values of every type."""

import math

import ml_dtypes
import numpy as np

from pwgraph import DataType

TYPES = [data_type.value for data_type in DataType]
INTEGERS = [name for name in TYPES if "int" in name]
FLOAT8S = [name for name in TYPES if name.startswith("float8")]
FLOAT16S = ["float16", "bfloat16"]
FLOATS = [*FLOAT16S, "float32", "float64"]


def dtype(name):
    return DataType(name).numpy


def is_float(name):
    return "float" in name


def finfo(name):
    return ml_dtypes.finfo(dtype(name))


def as_type(values, name):
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype(name))


def every_value(name):
    """All the bit patterns of an 8-bit or 16-bit type."""
    size = dtype(name).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype(name))


def edges(name):
    """Zeros, infinities, NaN, the ends of the ranges, halves, and the numbers around powers of two."""
    if name == "bool":
        return np.array([False, True])
    if name in INTEGERS:
        limits = np.iinfo(name)
        near_powers = [2**power + step for power in (7, 8, 15, 16, 24, 31, 32, 53, 63) for step in (-1, 0, 1)]
        sizes = [0, 1, 2, 3, 7, 10, limits.bits - 1, limits.bits, limits.max - 1, limits.max // 2, *near_powers]
        signed = {limits.max, *sizes, *(-size for size in sizes)}
        return np.array(sorted(value for value in signed if limits.min <= value <= limits.max), name)
    limits = finfo(name)
    least, normal, largest, eps = map(float, (limits.smallest_subnormal, limits.tiny, limits.max, limits.eps))
    sizes = [0, least, 3 * least, normal - least, normal, 1e-10, eps, 0.1, 0.5 - eps / 4, 0.5, 1 - eps / 2, 1, 1 + eps]
    sizes += [1.5, 2, 2.5, 3, math.pi, 5.5, 6, 49, 180, 0.5 / eps, 1 / eps - 0.5, 1 / eps + 1, 2 / eps, 4 / eps]
    sizes += [math.sqrt(largest), 1 / normal, largest / 2, largest, math.inf, math.nan]
    return as_type([*sizes, *(-float(size) for size in sizes)], name)


def random_bits(name, count, rng):
    if name == "bool":
        return rng.random(count) < 0.5
    return rng.integers(0, 256, count * dtype(name).itemsize, np.uint8).view(dtype(name))


def ordinary(name, shape, rng):
    """Numbers of everyday sizes and both signs, whole ones among them."""
    if name == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if name in INTEGERS:
        return np.asarray(rng.integers(max(np.iinfo(name).min, -120), 121, shape)).astype(name)
    values = rng.standard_normal(shape) * 2.0 ** rng.integers(-3, 7, shape)
    return as_type(np.where(rng.random(shape) < 0.2, np.rint(values), values), name)


def any_size(name, count, rng):
    """Integers of every length; floats of every exponent."""
    values = random_bits(name, count, rng)
    return values >> rng.integers(0, 8 * values.itemsize, count).astype(name) if name in INTEGERS else values


def near_multiples(name, count, rng):
    """Dividends at and next to a multiple of their divisors, with quotients up to and beyond the type's precision."""
    divisors = ordinary(name, count, rng) if is_float(name) else any_size(name, count, rng)
    if name in INTEGERS:
        return divisors * any_size(name, count, rng) + rng.integers(-1, 2, count).astype(name), divisors
    quotients = np.rint(2.0 ** rng.uniform(0, finfo(name).nmant + 4, count)) * rng.choice([-1, 1], count)
    bits = as_type(quotients * divisors.astype(np.float64), name).view(f"i{divisors.itemsize}")
    return (bits + rng.integers(-1, 2, count).astype(bits.dtype)).view(divisors.dtype), divisors


def pairs(name, count=4096, seed=0):
    """Two arrays of an odd length: all pairs of edges, then random, ordinary and nearly dividing pairs."""
    rng = np.random.default_rng(seed)
    hard = every_value(name) if dtype(name).itemsize == 1 and name != "bool" and count >= 4096 else edges(name)
    parts = [(np.repeat(hard, hard.size), np.tile(hard, hard.size))]
    parts += [(make(name, count, rng), make(name, count, rng)) for make in (random_bits, any_size, ordinary)]
    if name != "bool":
        parts.append(near_multiples(name, count, rng))
    a, b = (np.concatenate(side) for side in zip(*parts, strict=True))
    odd = a.size - 1 + a.size % 2
    return a[:odd].copy(), b[:odd].copy()


def to_convert(name, count, rng):
    """Edges of every type, and numbers at and next to the ties of every narrower float."""
    if name == "bool":
        return random_bits(name, count + 1, rng)
    if dtype(name).itemsize < 4:
        return every_value(name) if count >= 4096 else np.concatenate([edges(name), random_bits(name, count, rng)])
    parts = [any_size(name, count, rng)]
    with np.errstate(all="ignore"):
        parts += [as_type(edges(other), "float64").astype(name) for other in TYPES if is_float(name)]
        for narrow in (*FLOAT8S, *FLOAT16S, "float32"):
            limits = finfo(narrow)
            sizes = np.concatenate([edges(narrow), random_bits(narrow, count // 4, rng)]).astype(np.float64)
            if name in INTEGERS:
                sizes = any_size(name, count // 4, rng).astype(narrow).astype(np.float64)
            half_steps = np.ldexp(0.5, np.maximum(np.frexp(sizes)[1] - 1, limits.minexp) - limits.nmant)
            parts.append((sizes + np.copysign(half_steps, sizes)).astype(name))
    bits = np.concatenate([edges(name), *parts]).view(f"i{dtype(name).itemsize}")
    return np.concatenate([bits, bits - 1, bits + 1]).view(name)


def maker(name, seed=0):
    """A function that gives a new array of ordinary values for each shape."""
    rng = np.random.default_rng(seed)
    return lambda *shape: ordinary(name, shape, rng)

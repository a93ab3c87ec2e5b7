"""The definitions of the exact modes that are not simply a NumPy ufunc."""

import math

import numpy as np

from pwgraph._core.dtypes import Array
from pwgraph._core.shapes import Shape


def identity(x: Array) -> Array:
    return x


def add_square(a: Array, b: Array) -> Array:
    result: Array = a + b * b
    return result


def divide(a: Array, b: Array) -> Array:
    """Divide as IEEE 754 does. Integers round toward zero."""
    quotient: Array = a / b if a.dtype.kind == "f" else np.floor_divide(a - np.fmod(a, b), b)
    return quotient


def minimum(a: Array, b: Array) -> Array:
    return np.where((a < b) | (a != a) | ((a == b) & np.signbit(a)), a, b)


def maximum(a: Array, b: Array) -> Array:
    return np.where((a > b) | (a != a) | ((a == b) & np.signbit(b)), a, b)


def power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        return np.asarray(np.power(base, exponent))
    negative = exponent < 0
    raised = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (np.abs(base) != 1), np.zeros_like(raised), raised)


def relu(x: Array, *attributes: Array) -> Array:
    if not attributes:
        return maximum(x, np.zeros((), x.dtype))
    slope, lower, upper = attributes
    y = maximum(x, lower) if slope == 0 else np.where(x < lower, lower + slope * (x - lower), x)
    return np.where(y > upper, upper, y)


def relu_backward(gradient: Array, x: Array, *attributes: Array) -> Array:
    zero = np.zeros((), gradient.dtype)
    if not attributes:
        return np.where(x > 0, gradient, zero)
    slope, lower, upper = attributes
    clipped = (x >= upper) & (upper != math.inf)
    return np.where(x <= lower, gradient * slope, np.where(clipped, zero, gradient))


def select(x: Array, y: Array, mask: Array) -> Array:
    return np.where(mask, x, y)


def next_after(x: Array, toward: Array) -> Array:
    return np.where(x == toward, toward, np.nextafter(x, toward))


def sign_bit(x: Array) -> Array:
    """Return the sign bit, and False for every NaN: which NaN an operation gives is not defined."""
    result: Array = np.signbit(x) & (x == x)
    return result


def copy_sign(magnitude: Array, sign: Array) -> Array:
    return np.where(sign_bit(sign), -np.abs(magnitude), np.abs(magnitude))


def indices(shape: Shape, axis: int) -> Array:
    along = np.arange(shape[axis], dtype=np.int64).reshape((-1,) + (1,) * (len(shape[axis:]) - 1))
    return np.broadcast_to(along, shape)

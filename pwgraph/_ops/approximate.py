"""The definitions of the approximate modes that are not simply a NumPy ufunc.

Operands come as one-dimensional float64 arrays. The forms are those that keep the contract's bounds in float64 itself.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pwgraph._core.dtypes import Array

_LARGEST = np.finfo(np.float64).max
GELU_LINEAR = 1.5957691216057308  # 2 * sqrt(2 / pi)
GELU_CUBIC = 0.07135481627260025  # 0.044715 times that


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.data), np.float64, x.size)


def in_long_double(function: Callable[..., Array]) -> Callable[..., Array]:
    """Return the function computed in `long double`, for those that would miss their bounds in float64."""
    return lambda *operands: function(*(x.astype(np.longdouble) for x in operands)).astype(np.float64)


def _scaled(x: Array, beta: Array) -> Any:
    """Return `beta * x`, rounded in the attribute's type."""
    if beta == 0:
        return np.where(np.isnan(x), x, 0.0)
    return (x.astype(beta.dtype) * beta).astype(np.float64)


def _split_exp(z: Array) -> tuple[Any, Any]:
    """Return two factors of exp(z). Multiplying by the second last keeps the digits of a product far in the tail."""
    tail = z < -512
    return np.exp(np.where(tail, z + 512, z)), np.where(tail, math.exp(-512), 1.0)


def _gate(x: Array, z: Array) -> Any:
    """Return x * sigmoid(z)."""
    e, scale = _split_exp(-np.abs(z))
    return np.where(z < 0, np.clip(x, -_LARGEST, _LARGEST) * e / (1 + e * scale) * scale, x / (1 + e * scale))


def _gate_slope(z: Array, x_dz: Array) -> Any:
    """Return the derivative of x * sigmoid(z), given x * dz/dx."""
    return sigmoid(z) * (1 + np.clip(x_dz, -_LARGEST, _LARGEST) * sigmoid(-z))


def _sigmoid_slope(x: Array) -> Any:
    e = np.exp(-np.abs(x))
    return e / ((1 + e) * (1 + e))


def _normal_cdf(x: Array) -> Any:
    return 0.5 * erfc(x * -math.sqrt(0.5))


def erf(x: Array) -> Array:
    return _each(math.erf, x)


def erfc(x: Array) -> Array:
    return _each(math.erfc, x)


def erfinv(x: Array) -> Array:
    """Refine the normal distribution's quantile with one Newton step."""
    from statistics import NormalDist

    quantile = NormalDist().inv_cdf

    def of_size(size: float) -> float:
        if not size < 1:
            return math.inf if size == 1 else math.nan
        root = -quantile((1 - size) / 2) * math.sqrt(0.5) if size > 1e-9 else 0.0
        excess = math.erf(root) - size if size < 0.5 else (1 - size) - math.erfc(root)
        return root - excess * (math.sqrt(math.pi) / 2 * math.exp(root * root))

    return np.copysign(_each(of_size, np.abs(x)), x)


def rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


@in_long_double
def logaddexp(x: Array, y: Array) -> Any:
    """Return log(exp(x) + exp(y)). What the subtraction loses is put back, as the exponential would magnify it."""
    high, low = np.maximum(x, y), np.minimum(x, y)
    gap = np.where(low == high, 0.0, low - high)
    taken = low - gap
    lost = (low - (gap + taken)) + (taken - high)
    e = np.exp(gap)
    return high + np.log1p(np.where(np.isfinite(lost), e + e * lost, e))


def sigmoid(x: Array) -> Any:
    e = np.exp(-np.abs(x))
    return np.where(x < 0, e, 1.0) / (1 + e)


def elu(x: Array, alpha: Array) -> Any:
    return np.where(x < 0, alpha * np.expm1(x), x)


def softplus(x: Array, beta: Array) -> Any:
    z = _scaled(x, beta)
    e, scale = _split_exp(-np.abs(z))
    rest = np.where(scale == 1, np.log1p(e), e) / beta * scale
    return np.where(z > 0, x + rest, rest)


def swish(x: Array, beta: Array) -> Any:
    return _gate(x, _scaled(x, beta))


def gelu(x: Array) -> Any:
    return np.maximum(x, -_LARGEST) * _normal_cdf(x)


def gelu_approx_tanh(x: Array) -> Any:
    c = np.clip(x, -40, 40)
    return _gate(x, c * (GELU_LINEAR + GELU_CUBIC * (c * c)))


def tanh_backward(gradient: Array, x: Array) -> Any:
    return gradient * (4 * _sigmoid_slope(2 * x))


def sigmoid_backward(gradient: Array, x: Array) -> Any:
    return gradient * _sigmoid_slope(x)


def elu_backward(gradient: Array, x: Array, alpha: Array) -> Any:
    e, scale = _split_exp(x)
    return np.where(x >= 0, gradient, gradient * (alpha * e * scale))


def softplus_backward(gradient: Array, x: Array, beta: Array) -> Any:
    return gradient * sigmoid(_scaled(x, beta))


def swish_backward(gradient: Array, x: Array, beta: Array) -> Any:
    z = _scaled(x, beta)
    return gradient * _gate_slope(z, z)


def gelu_backward(gradient: Array, x: Array) -> Any:
    c = np.clip(x, -40, 40)
    return gradient * (_normal_cdf(c) + c * np.exp(-0.5 * (c * c)) / math.sqrt(2 * math.pi))


def gelu_approx_tanh_backward(gradient: Array, x: Array) -> Any:
    c = np.clip(x, -40, 40)
    cubic = GELU_CUBIC * (c * c)
    return gradient * _gate_slope(c * (GELU_LINEAR + cubic), c * (GELU_LINEAR + 3 * cubic))

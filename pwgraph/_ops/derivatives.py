"""The derivative rules that are too long for a row of the table.

A rule takes `f`, whose attributes are the ops' functions, then a gradient, the operands and the set attributes.
For each operand it returns the gradient times the partial derivative, or None if that is zero. A pointwise Jacobian is
diagonal, so one rule serves both reverse and forward mode. A reduction's rule gives each element its share likewise:
reverse mode broadcasts that, and forward mode sums it.
"""

import math
from typing import Any, TypeAlias

from pwgraph._ops.approximate import GELU_CUBIC, GELU_LINEAR
from pwgraph._ops.definition import Derivative

Partials: TypeAlias = tuple[Any, ...]


def _where(f: Any, mask: Any, x: Any, y: Any) -> Any:
    return f.binary_select(x, y, mask)


def select(f: Any, g: Any, x: Any, y: Any, mask: Any) -> Partials:
    return _where(f, mask, g, 0.0), _where(f, mask, 0.0, g), None


def maximum(f: Any, g: Any, a: Any, b: Any) -> Partials:
    share = _where(f, a == b, g * 0.5, g)
    return _where(f, a < b, 0.0, share), _where(f, a > b, 0.0, share)


def minimum(f: Any, g: Any, a: Any, b: Any) -> Partials:
    return maximum(f, g, a, b)[::-1]


def power(f: Any, g: Any, a: Any, b: Any) -> Partials:
    return (
        _where(f, b == 0.0, 0.0, g * (b * f.pow(a, b - 1.0))),
        _where(f, f.logical_and(a == 0.0, b >= 0.0), 0.0, g * (f.pow(a, b) * f.log(a))),
    )


def extreme(reduction: str) -> Derivative:
    """Return the rule of a maximum or a minimum. Equal elements share the gradient, and so do NaNs."""

    def rule(f: Any, g: Any, x: Any, axes: int) -> Partials:
        wins = f.logical_or(x == getattr(f, reduction)(x, axes=axes), f.isnan(x))
        return (_where(f, wins, g / f.reduce_sum(wins, axes=axes), 0.0),)

    return rule


def product(f: Any, g: Any, x: Any, axes: int) -> Partials:
    """Give each element the product of the others, in a form whose own derivative is right at zeros too."""
    is_zero = x == 0.0
    zeros, rest = f.reduce_sum(is_zero, axes=axes), _where(f, is_zero, 1.0, x)
    zero = _where(f, is_zero, x, 0.0)
    other_zeros = _where(f, zeros == 1.0, 1.0, _where(f, zeros == 2.0, f.reduce_sum(zero, axes=axes) - zero, 0.0))
    others = _where(f, is_zero, f.reduce_prod(rest, axes=axes) * other_zeros, f.reduce_prod(x, axes=axes) / rest)
    return (g * others,)


def _direction(f: Any, a: Any, b: Any) -> tuple[Any, Any, Any]:
    """Return the length of (a, b), with 1 in place of 0, and the two components of its direction."""
    length = f.hypot(a, b)
    length = _where(f, length == 0.0, 1.0, length)
    return length, a / length, b / length


def hypot(f: Any, g: Any, a: Any, b: Any) -> Partials:
    _, along_a, along_b = _direction(f, a, b)
    return g * along_a, g * along_b


def atan2(f: Any, g: Any, a: Any, b: Any) -> Partials:
    length, along_a, along_b = _direction(f, a, b)
    return g * (along_b / length), -g * (along_a / length)


def logaddexp(f: Any, g: Any, a: Any, b: Any) -> Partials:
    lead = _where(f, f.logical_and(a == b, f.isinf(a)), 0.0, a - b)
    return g * f.sigmoid(lead), g * f.sigmoid(-lead)


def erfinv(f: Any, g: Any, x: Any) -> Partials:
    y = f.erfinv(x)
    return (g * (f.exp(y * y) * (math.sqrt(math.pi) / 2)),)


def relu(f: Any, g: Any, x: Any, **clips: float) -> Partials:
    passed = f.relu_backward(g, x, **clips)
    if clips.get("negative_slope", 0.0) < 0 and "upper_clip" in clips:  # The left branch rises to the clip as well.
        passed = _where(f, f.relu(x, **clips) >= clips["upper_clip"], 0.0, passed)
    return (passed,)


def activation(backward: str) -> Derivative:
    """Return the rule of an activation whose derivative is a mode of its own."""
    return lambda f, g, x, **attributes: (getattr(f, backward)(g, x, **attributes),)


def _bounded(f: Any, x: Any, limit: float) -> Any:
    """Clamp `x` to where the second derivative is not yet zero, so that no power of it overflows."""
    return f.min(f.max(x, -limit), limit)


def relu_backward(f: Any, g: Any, loss: Any, x: Any, **clips: float) -> Partials:
    return f.relu_backward(g, x, **clips), None


def tanh_backward(f: Any, g: Any, loss: Any, x: Any) -> Partials:
    return f.tanh_backward(g, x), f.tanh_backward(g * loss, x) * (f.tanh(x) * -2.0)


def sigmoid_backward(f: Any, g: Any, loss: Any, x: Any) -> Partials:
    return f.sigmoid_backward(g, x), f.sigmoid_backward(g * loss, x) * f.tanh(x * -0.5)


def elu_backward(f: Any, g: Any, loss: Any, x: Any, **alpha: float) -> Partials:
    return f.elu_backward(g, x, **alpha), _where(f, x < 0.0, f.elu_backward(g * loss, f.min(x, 0.0), **alpha), 0.0)


def gelu_backward(f: Any, g: Any, loss: Any, x: Any) -> Partials:
    c = _bounded(f, x, 40.0)
    return f.gelu_backward(g, x), g * loss * (f.exp(c * c * -0.5) * (2.0 - c * c) / math.sqrt(2 * math.pi))


def softplus_backward(f: Any, g: Any, loss: Any, x: Any, **attributes: float) -> Partials:
    beta = attributes.get("softplus_beta", 1.0)
    return f.softplus_backward(g, x, **attributes), f.sigmoid_backward(g * loss, x * beta) * beta


def swish_backward(f: Any, g: Any, loss: Any, x: Any, **attributes: float) -> Partials:
    beta = attributes.get("swish_beta", 1.0)
    z = _bounded(f, x * beta, 1000.0)
    return f.swish_backward(g, x, **attributes), f.sigmoid_backward(g * loss, z) * (beta * (2.0 - z * f.tanh(z * 0.5)))


def gelu_approx_tanh_backward(f: Any, g: Any, loss: Any, x: Any) -> Partials:
    c = _bounded(f, x, 40.0)
    cubic = c * c * GELU_CUBIC
    z, dz = c * (cubic + GELU_LINEAR), cubic * 3.0 + GELU_LINEAR
    curvature = f.sigmoid_backward(g * loss, z) * (dz * 2.0 + cubic * 6.0 - c * dz * dz * f.tanh(z * 0.5))
    return f.gelu_approx_tanh_backward(g, x), curvature

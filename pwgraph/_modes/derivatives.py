"""One derivative rule per mode, by the name of its function.

A rule takes a gradient, the operands and the attributes that are set. For each port it gives the gradient times the
partial derivative, or None where that is zero. A pointwise Jacobian is diagonal, so one rule serves both reverse and
forward mode. At kinks and ties the rules choose as PyTorch does.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from pwgraph._modes.approximate import GELU_CUBIC, GELU_LINEAR
from pwgraph._modes.terms import Term, where

Partials: TypeAlias = tuple[Term | None, ...]
Rule: TypeAlias = Callable[..., Partials]


def _flat(g: Term, *operands: Term, **attributes: float) -> Partials:
    """Constant between its steps."""
    return (None,) * len(operands)


def _extreme(g: Term, a_loses: Term, b_loses: Term, tie: Term) -> Partials:
    share = where(tie, g * 0.5, g)
    return where(a_loses, 0.0, share), where(b_loses, 0.0, share)


def _pow(g: Term, a: Term, b: Term) -> Partials:
    return (
        where(b.equals(0.0), 0.0, g * (b * Term("pow", a, b - 1.0))),
        where(a.equals(0.0) & (b >= 0.0), 0.0, g * (Term("pow", a, b) * Term("log", a))),
    )


def _directions(a: Term, b: Term) -> tuple[Term, Term, Term]:
    """The length of (a, b), with 1 in place of 0, and the two components of its direction."""
    length = Term("hypot", a, b)
    length = where(length.equals(0.0), 1.0, length)
    return length, a / length, b / length


def _hypot(g: Term, a: Term, b: Term) -> Partials:
    _, along_a, along_b = _directions(a, b)
    return g * along_a, g * along_b


def _atan2(g: Term, a: Term, b: Term) -> Partials:
    length, along_a, along_b = _directions(a, b)
    return g * (along_b / length), -g * (along_a / length)


def _logaddexp(g: Term, a: Term, b: Term) -> Partials:
    lead = where(a.equals(b) & Term("isinf", a), 0.0, a - b)
    return g * Term("sigmoid", lead), g * Term("sigmoid", -lead)


def _relu(g: Term, x: Term, **clips: float) -> Partials:
    passed = Term("relu_backward", g, x, **clips)
    if clips.get("negative_slope", 0.0) < 0 and "upper_clip" in clips:  # the left branch rises to the clip as well
        passed = where(Term("relu", x, **clips) >= clips["upper_clip"], 0.0, passed)
    return (passed,)


def _activation(backward: str) -> Rule:
    return lambda g, x, **attributes: (Term(backward, g, x, **attributes),)


def _slope(backward: str, curvature: Callable[..., Term | None]) -> Rule:
    """The rule of a backward mode. `curvature(g, x)` is `g` times the activation's second derivative."""
    return lambda g, loss, x, **attributes: (Term(backward, g, x, **attributes), curvature(g * loss, x, **attributes))


def _bounded(x: Term, limit: float) -> Term:
    """Beyond the limit the curvature is zero, and a power of x could overflow."""
    return Term("min", Term("max", x, -limit), limit)


def _swish_curvature(g: Term, x: Term, swish_beta: float = 1.0) -> Term:
    z = _bounded(x * swish_beta, 1000.0)
    return Term("sigmoid_backward", g, z) * (swish_beta * (2.0 - z * Term("tanh", z * 0.5)))


def _gelu_curvature(g: Term, x: Term) -> Term:
    x = _bounded(x, 40.0)
    return g * (Term("exp", x * x * -0.5) * (2.0 - x * x) / math.sqrt(2 * math.pi))


def _gelu_approx_tanh_curvature(g: Term, x: Term) -> Term:
    x = _bounded(x, 40.0)
    cubic = x * x * GELU_CUBIC
    z, dz = x * (cubic + GELU_LINEAR), cubic * 3.0 + GELU_LINEAR
    return Term("sigmoid_backward", g, z) * (dz * 2.0 + cubic * 6.0 - x * dz * dz * Term("tanh", z * 0.5))


def _softplus_curvature(g: Term, x: Term, softplus_beta: float = 1.0) -> Term:
    return Term("sigmoid_backward", g, x * softplus_beta) * softplus_beta


RULES: dict[str, Rule] = {
    "add": lambda g, a, b: (g, g),
    "sub": lambda g, a, b: (g, -g),
    "mul": lambda g, a, b: (g * b, g * a),
    "add_square": lambda g, a, b: (g, g * (b * 2.0)),
    "neg": lambda g, x: (-g,),
    "abs": lambda g, x: (g * Term("sign", x),),
    "min": lambda g, a, b: _extreme(g, a > b, a < b, a.equals(b)),
    "max": lambda g, a, b: _extreme(g, a < b, a > b, a.equals(b)),
    "sqrt": lambda g, x: (g / (Term("sqrt", x) * 2.0),),
    "reciprocal": lambda g, x: (-g / x / x,),
    "div": lambda g, a, b: (g / b, -g * (a / b / b)),
    "mod": lambda g, a, b: (g, -g * Term("round", (a - Term("mod", a, b)) / b)),
    "floor_mod": lambda g, a, b: (g, -g * Term("floor_div", a, b)),
    **dict.fromkeys(("floor_div", "floor", "ceil", "trunc", "round", "sign", "gen_index"), _flat),
    "copysign": lambda g, a, b: (g * (Term("sign", a) * Term("copysign", 1.0, b)), None),
    "nextafter": lambda g, a, b: (g, None),
    "identity": lambda g, x: (g,),
    "binary_select": lambda g, x, y, mask: (where(mask, g, 0.0), where(mask, 0.0, g), None),
    "exp": lambda g, x: (g * Term("exp", x),),
    "expm1": lambda g, x: (g * Term("exp", x),),
    "log": lambda g, x: (g / x,),
    "log1p": lambda g, x: (g / (x + 1.0),),
    "log2": lambda g, x: (g / x / math.log(2),),
    "log10": lambda g, x: (g / x / math.log(10),),
    "logaddexp": _logaddexp,
    "pow": _pow,
    "rsqrt": lambda g, x: (g * -0.5 * (Term("rsqrt", x) / x),),
    "hypot": _hypot,
    "erf": lambda g, x: (g * (Term("exp", -(x * x)) * (2 / math.sqrt(math.pi))),),
    "sin": lambda g, x: (g * Term("cos", x),),
    "cos": lambda g, x: (-g * Term("sin", x),),
    "tan": lambda g, x: (g * Term("add_square", 1.0, Term("tan", x)),),
    "asin": lambda g, x: (g / Term("sqrt", (1.0 - x) * (1.0 + x)),),
    "acos": lambda g, x: (-g / Term("sqrt", (1.0 - x) * (1.0 + x)),),
    "atan": lambda g, x: (g / Term("add_square", 1.0, x),),
    "atan2": _atan2,
    "sinh": lambda g, x: (g * Term("cosh", x),),
    "cosh": lambda g, x: (g * Term("sinh", x),),
    "asinh": lambda g, x: (g / Term("hypot", x, 1.0),),
    "acosh": lambda g, x: (g / (Term("sqrt", x - 1.0) * Term("sqrt", x + 1.0)),),
    "atanh": lambda g, x: (g / ((1.0 - x) * (1.0 + x)),),
    "relu": _relu,
    **{
        name: _activation(f"{name}_backward")
        for name in ("tanh", "sigmoid", "elu", "gelu", "softplus", "swish", "gelu_approx_tanh")
    },
    "relu_backward": _slope("relu_backward", lambda g, x, **clips: None),
    "tanh_backward": _slope("tanh_backward", lambda g, x: Term("tanh_backward", g, x) * (Term("tanh", x) * -2.0)),
    "sigmoid_backward": _slope(
        "sigmoid_backward", lambda g, x: Term("sigmoid_backward", g, x) * Term("tanh", x * -0.5)
    ),
    "elu_backward": _slope(
        "elu_backward", lambda g, x, **alpha: where(x < 0.0, Term("elu_backward", g, Term("min", x, 0.0), **alpha), 0.0)
    ),
    "gelu_backward": _slope("gelu_backward", _gelu_curvature),
    "softplus_backward": _slope("softplus_backward", _softplus_curvature),
    "swish_backward": _slope("swish_backward", _swish_curvature),
    "gelu_approx_tanh_backward": _slope("gelu_approx_tanh_backward", _gelu_approx_tanh_curvature),
}

"""The true values of the approximate modes, from their textbook formulas in mpmath. It shares no code with pwgraph."""

import math

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.prec = 160


def _sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def _cdf(x):
    return mp.ncdf(max(min(x, 100), -100))


def _tanh_argument(x):
    return mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3)


def _gelu_approx_tanh_slope(x):
    twice, slope = 2 * _tanh_argument(x), mp.sqrt(2 / mp.pi) * (1 + 3 * mp.mpf("0.044715") * x**2)
    return _sigmoid(twice) * (1 + 2 * x * slope * _sigmoid(-twice))


def _pow(x, y):
    if x < 0 and not mp.isint(y):
        return mp.nan
    return mp.exp(y * mp.log(abs(x))) * (-1 if x < 0 and int(y) % 2 else 1)


# Modes with an attribute take it last. Where that is a beta, the rounded `beta * x` comes before it.
FORMULAS = {
    "EXP": mp.exp,
    "EXP2": lambda x: mp.exp(x * mp.ln2),
    "EXPM1": mp.expm1,
    "LOG": mp.log,
    "LOG1P": mp.log1p,
    "LOG2": lambda x: mp.log(x, 2),
    "LOG10": mp.log10,
    "LOGADDEXP": lambda a, b: max(a, b) + mp.log1p(mp.exp(-abs(a - b))),
    "POW": _pow,
    "RSQRT": lambda x: 1 / mp.sqrt(x),
    "CBRT": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "HYPOT": mp.hypot,
    "ERF": lambda x: mp.erf(max(min(x, 100), -100)),
    "ERFC": lambda x: mp.erfc(max(min(x, 100), -100)),
    "ERFINV": lambda x: mp.erfinv(x) if abs(x) <= 1 else mp.nan,
    "SIN": mp.sin,
    "COS": mp.cos,
    "TAN": mp.tan,
    "ASIN": mp.asin,
    "ACOS": mp.acos,
    "ATAN": mp.atan,
    "ATAN2": mp.atan2,
    "SINH": mp.sinh,
    "COSH": mp.cosh,
    "ASINH": mp.asinh,
    "ACOSH": mp.acosh,
    "ATANH": mp.atanh,
    "TANH_FWD": mp.tanh,
    "SIGMOID_FWD": _sigmoid,
    "ELU_FWD": lambda x, alpha: alpha * mp.expm1(x) if x < 0 else x,
    "GELU_FWD": lambda x: x * _cdf(x),
    "SOFTPLUS_FWD": lambda x, z, beta: mp.log1p(mp.exp(z)) / beta,
    "SWISH_FWD": lambda x, z, beta: x * _sigmoid(z),
    "GELU_APPROX_TANH_FWD": lambda x: x * _sigmoid(2 * _tanh_argument(x)),
    "TANH_BWD": lambda g, x: g / mp.cosh(x) ** 2,
    "SIGMOID_BWD": lambda g, x: g * _sigmoid(x) * _sigmoid(-x),
    "ELU_BWD": lambda g, x, alpha: g * alpha * mp.exp(x) if x < 0 else g,
    "GELU_BWD": lambda g, x: g * (_cdf(x) + x * mp.npdf(x)),
    "SOFTPLUS_BWD": lambda g, x, z, beta: g * _sigmoid(z),
    "SWISH_BWD": lambda g, x, z, beta: g * _sigmoid(z) * (1 + z * _sigmoid(-z)),
    "GELU_APPROX_TANH_BWD": lambda g, x: g * _gelu_approx_tanh_slope(x),
}


def true_values(variant, operands):
    """For finite operands that are not zero: the nearest float64, and what is left over. NaN outside the domain."""
    attribute_type = np.float64 if operands[0].dtype == np.float64 else np.float32
    columns = [[mp.mpf(value) for value in x.astype(np.float64).tolist()] for x in operands[: variant.arity]]
    constants = []
    for attribute in variant.record.attributes:
        constant = mp.mpf(float(attribute_type(dict(variant.attributes).get(attribute.name, attribute.default))))
        if attribute.name.endswith("beta"):
            columns.append([mp.fmul(constant, x, prec=np.finfo(attribute_type).nmant + 1) for x in columns[-1]])
        constants.append(constant)
    formula = FORMULAS[variant.mode.name]
    return np.array([_in_two(formula(*row, *constants)) for row in zip(*columns, strict=True)]).T


def _in_two(value):
    if isinstance(value, mp.mpc):
        return math.nan, 0.0
    nearest = float(value)
    return nearest, float(value - nearest) if math.isfinite(nearest) else 0.0

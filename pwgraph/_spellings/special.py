"""The special functions that are formulas of the ops. Each keeps its relative accuracy in its tails.

A branch that is not chosen gets a harmless operand, as an infinite slope would turn its zero gradient into NaN.
"""

import math
from typing import Any

from pwgraph._core.dtypes import DataType
from pwgraph._spellings import formulas, terms
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation
from pwgraph._spellings.terms import (
    Formula,
    Term,
    binary,
    clip,
    detach,
    exp,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    polynomial,
    sloped,
    unary,
    where,
    with_gradient,
)

_ROOT_HALF, _ROOT_HALF_REST = math.sqrt(0.5), -4.833646656726457e-17
_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)
_SINC_SERIES = [(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(9)]
_ERFCX_SERIES = [math.prod(0.5 - n for n in range(1, k + 1)) / _ROOT_PI for k in range(13)]
_ATANH_SERIES = [1 / (2 * k + 3) for k in range(17)]

# fmt: off
# The numerators and denominators for the tails in Wichura's algorithm AS 241.
_NEAR_QUANTILE = (
    (1.42343711074968357734, 4.63033784615654529590, 5.76949722146069140550, 3.64784832476320460504,
     1.27045825245236838258, 2.41780725177450611770e-1, 2.27238449892691845833e-2, 7.74545014278341407640e-4),
    (1.0, 2.05319162663775882187, 1.67638483018380384940, 6.89767334985100004550e-1,
     1.48103976427480074590e-1, 1.51986665636164571966e-2, 5.47593808499534494600e-4, 1.05075007164441684324e-9),
)
_FAR_QUANTILE = (
    (6.65790464350110377720, 5.46378491116411436990, 1.78482653991729133580, 2.96560571828504891230e-1,
     2.65321895265761230930e-2, 1.24266094738807843860e-3, 2.71155556874348757815e-5, 2.01033439929228813265e-7),
    (1.0, 5.99832206555887937690e-1, 1.36929880922735805310e-1, 1.48753612908506148525e-2,
     7.86869131145613259100e-4, 1.84631831751005468180e-5, 1.42151175831644588870e-7, 2.04426310338993978564e-15),
)
# fmt: on


def _with_ends(formula: Formula, slope: Formula) -> Formula:
    """Give a formula torch's slope, a function of the operand and the result, where either of those is not finite."""

    def function(x: Term) -> Term:
        result = formula(x)
        is_end = ~(isfinite(x) & isfinite(result))
        return with_gradient(result, lambda: formula(where(is_end, 0.5, x)) + sloped(x, is_end, slope(x, result)))

    return function


def _sinc(x: Term) -> Term:
    """The nearest integer is taken from `x` exactly, before the product with pi."""
    is_small = abs(x) < 0.25
    small, large = where(is_small, x, 0), where(is_small, 1, x)
    nearest = terms.rint(large)
    sine = terms.sin((large - nearest) * math.pi)
    sine = where(terms.floor(nearest * 0.5) == nearest * 0.5, sine, -sine)
    return where(is_small, polynomial(_SINC_SERIES, small * small), sine / (large * math.pi) + 0.0)


def _spherical_bessel_j0(x: Term) -> Term:
    return detach(where(x == 0, 1, where(isinf(x), 0, terms.sin(x) / x)))


def _times_logarithm(x: Term, logarithm: Term, y: Term) -> Term:
    """Return `x * logarithm`, or 0 where `x` is 0 and `y`, of which it is the logarithm, is not NaN."""

    def surrogate() -> Term:
        # In torch, a gradient of zero stays zero where the slope is infinite or NaN. Finite factors that overflow
        # do the same.
        huge, is_finite = float(x.limits.max), isfinite(logarithm)
        is_steep = ~is_finite & ((x != 0) | (y == math.inf) | isnan(y))
        rising = where(is_steep & (logarithm != -math.inf), x, 0) * huge * huge * huge
        falling = where(is_steep & (logarithm != math.inf), x, 0) * huge * huge * huge
        regular = x * where(is_finite, logarithm, 0) + detach(x) * where(is_finite, 0, logarithm)
        return regular + rising - falling + sloped(x, isnan(y), y)

    return with_gradient(where((x == 0) & ~isnan(y), 0, x * logarithm), surrogate)


def xlogy(x: Term, y: Term) -> Term:
    return _times_logarithm(x, log(y), y)


def _xlog1py(x: Term, y: Term) -> Term:
    return _times_logarithm(x, log1p(y), y)


def _entr(x: Term) -> Term:
    is_end = ~((x > 0) & isfinite(x))
    inner = where(is_end, 1, x)
    regular = -inner * log(inner)
    result = where(x == 0, 0, where(is_end, where(isnan(x), x, -math.inf), regular))
    return with_gradient(result, lambda: regular + sloped(x, is_end, -(1 + log(x))))


def _ndtr(x: Term) -> Term:
    """`erfc` magnifies the rounding of `x / sqrt(2)` by `x * x`, so its slope times that error is taken away."""
    x, factor = clip(-x, -40, 40), terms.constant(_ROOT_HALF, x)
    factor_rest = _ROOT_HALF - float(x.limits.dtype.type(_ROOT_HALF)) + _ROOT_HALF_REST
    z, z_rest = x * factor, terms.product_error(x, factor) + detach(x) * factor_rest
    return terms.erfc(z) * 0.5 - z_rest * exp(-(z * z)) / _ROOT_PI


def _erfcx(x: Term) -> Term:
    is_far = x > (12 if x.limits.bits == 64 else 5)
    near, inverse = where(is_far, 0, clip(x, -30)), 1 / where(is_far, x, 1)
    product = exp(near * near) * terms.erfc(near) * (1 + terms.product_error(near, near))
    return where(is_far, polynomial(_ERFCX_SERIES, inverse * inverse) * inverse, product)


def _log_ndtr(x: Term) -> Term:
    left, right = where(x < 0, x, 0), where(x < 0, 0, x)
    return where(x < 0, log(_erfcx(left * -_ROOT_HALF) * 0.5) - left * 0.5 * left, log1p(-_ndtr(-right)))


def _ndtri(p: Term) -> Term:
    is_central = abs(p - 0.5) <= 0.425
    central = terms.erfinv(where(is_central, p, 0.5) * 2 - 1) * math.sqrt(2)
    tail = where(is_central, 0.5, where(p < 0.5, p, 1 - p))
    depth = terms.sqrt(-log(tail))
    near, far = (
        polynomial(numerator, depth - start) / polynomial(denominator, depth - start)
        for start, (numerator, denominator) in ((1.6, _NEAR_QUANTILE), (5, _FAR_QUANTILE))
    )
    distance = where(tail == 0, math.inf, where(depth <= 5, near, far))
    return where(is_central, central, where(p < 0.5, -distance, distance))


def _logit(p: Term) -> Term:
    return where(p < 0.25, log(p / (1 - p)), log1p((p * 2 - 1) / (1 - p)))


def _exprel(x: Term) -> Term:
    root = exp(x * 0.5)
    return where(x == 0, 1, where(x > 40, where(isinf(x), x, root / x * root), terms.expm1(x) / x))


def _cosm1(x: Term) -> Term:
    sine = terms.sin(x * 0.5)
    return sine * -2 * sine


def _log_ratio(x: Term, y: Term) -> Term:
    ratio = x / y
    is_normal = (ratio >= float(x.limits.smallest_normal)) & isfinite(ratio)
    return where((ratio > 0.5) & (ratio < 2), log1p((x - y) / y), where(is_normal, log(ratio), log(x) - log(y)))


def _divergence(x: Term, y: Term, inside: Term, at_zero: Term | float) -> Term:
    """Extend a divergence of positive numbers to the others, as SciPy does."""
    result = where((x == 0) & (y >= 0), at_zero, where((x > 0) & (y > 0), inside, math.inf))
    return where(isnan(x) | isnan(y), math.nan, result)


def _rel_entr(x: Term, y: Term) -> Term:
    return _divergence(x, y, x * _log_ratio(x, y), 0)


def _kl_div(x: Term, y: Term) -> Term:
    """Near `x == y` the terms cancel, so the series of `atanh` in `(x - y) / (x + y)` takes their place."""
    gap = (x - y) / y / (x / y + 1)
    series = gap * ((x - y) + x * (gap * gap * 2 * polynomial(_ATANH_SERIES, gap * gap)))
    direct = where(isinf(x) | isinf(y), math.nan, x * (_log_ratio(x, y) - 1) + y)
    return _divergence(x, y, where(abs(gap) < 1 / 3, series, direct), y)


def huber(delta: Term, r: Term) -> Term:
    is_linear = abs(r) > delta
    inner, outer = where(is_linear, 0, r), where(is_linear, r, 0)  # An infinite delta must not reach the gradient.
    return where(is_linear, delta * (abs(outer) - delta * 0.5), inner * 0.5 * inner)


def _scipy_huber(delta: Term, r: Term) -> Term:
    return where(delta < 0, math.inf, where(isnan(delta), delta, huber(delta, r)))


def _pseudo_huber(delta: Term, r: Term) -> Term:
    """This is `delta * r * r / (hypot(delta, r) + delta)`, in an order that neither overflows nor underflows early."""
    size = abs(r)
    small, large = where(size < delta, size, delta), where(size < delta, delta, size)
    result = small * (size / (terms.hypot(small / large, 1) + delta / large))
    return where(delta < 0, math.inf, where((delta == 0) | (r == 0), 0, result))


def _boxcox(x: Term, exponent: Term) -> Term:
    logarithm = log(x)
    scaled, root = logarithm * exponent, terms.power(abs(x), exponent * 0.5)
    far = where(scaled > 40, root / exponent * root, (terms.power(abs(x), exponent) - 1) / exponent)
    near = logarithm * where(scaled == 0, 1, terms.expm1(scaled) / scaled)
    return where(exponent == 0, logarithm, where(abs(scaled) > 1, far, near))


def _logaddexp2(x: Term, y: Term) -> Term:
    high, low = where(x > y, x, y), where(x > y, y, x)
    gap = where(isinf(x) & (x == y), 0, low - high)
    result = high + log1p(terms.exp2(gap)) / math.log(2)
    return with_gradient(result, lambda: high + log1p(terms.exp2(low - high)) / math.log(2))


def ldexp(x: Term, exponent: Term) -> Term:
    """Scale in three steps, each by a normal number. Only the last step that is not 1 can round."""
    limits = x.limits
    highest, lowest = int(limits.maxexp) - 1, int(limits.minexp)
    for _ in range(2):
        step = where(exponent > highest, highest, terms.constant(0, x))
        step = where(exponent < lowest, lowest + int(limits.nmant) + 1, step)
        x, exponent = x * terms.exp2(step), exponent - step
    return x * terms.exp2(where(isinf(exponent), exponent, clip(exponent, lowest, highest)))


def _binary_exponent(x: Term) -> Term:
    """The logarithm may round across an integer, which the scaled value then shows."""
    size = detach(where(isfinite(x) & (x != 0), abs(x), 0.5))
    guess = terms.floor(terms.log2(size)) + 1
    mantissa = ldexp(size, -guess)
    return where(mantissa < 0.5, guess - 1, where(mantissa >= 1, guess + 1, guess))


def frexp(x: Any) -> tuple[Any, Any]:
    dtype = terms.float_dtype(x)
    exponent = formulas.astype(terms.unrounded(_binary_exponent, dtype, x), DataType.INT32)
    with current().declaring():
        return terms.rounded(ldexp, dtype, x, -exponent), exponent


sinc, logaddexp2 = unary(_sinc), binary(_logaddexp2)
SHARED: dict[str, Operation] = {
    "xlogy": binary(xlogy),
    "xlog1py": binary(_xlog1py),
    "entr": unary(_entr),
    "ndtr": unary(_ndtr),
    "erfcx": unary(_with_ends(_erfcx, lambda x, y: x * 2 * y - 2 / _ROOT_PI)),
    "log_ndtr": unary(_with_ends(_log_ndtr, lambda x, y: exp(-(y + x * x * 0.5)) / _ROOT_TWO_PI)),
    "ndtri": unary(_with_ends(_ndtri, lambda x, y: exp(y * y * 0.5) * _ROOT_TWO_PI)),
}
"""SciPy and torch both have these, by one name."""
OF_TORCH: dict[str, Operation] = {**SHARED, "sinc": sinc, "spherical_bessel_j0": unary(_spherical_bessel_j0)}
OF_SCIPY: dict[str, Operation] = {
    **SHARED,
    "logit": unary(_logit),
    "log_expit": unary(lambda x: -terms.softplus(-x)),
    "exprel": unary(_exprel),
    "exp10": unary(lambda x: terms.power(10, x)),
    "cosm1": unary(_cosm1),
    "rel_entr": binary(_rel_entr),
    "kl_div": binary(_kl_div),
    "huber": binary(_scipy_huber),
    "pseudo_huber": binary(_pseudo_huber),
    "boxcox": binary(_boxcox),
}

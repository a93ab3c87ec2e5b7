"""Fit the maths library's polynomials, and write them with its other constants to `math/coefficients.h`.

    python scripts/fit_coefficients.py

Each fit minimises the largest weighted error on Chebyshev nodes by Lawson's algorithm, which is iteratively reweighted
least squares. The coefficients are rounded one at a time from the constant term up, and the higher ones absorb each
rounding error. All arithmetic is in software, so every machine writes the same header.
"""

import decimal
import textwrap
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import mpmath

HEADER = Path(__file__).resolve().parent.parent / "pwgraph/_codegen/include/math/coefficients.h"
PRECISION = {"f32": 24, "f64": 53}
NODES_PER_TERM = 12
LAWSON_ITERATIONS = 30

mp = mpmath.mp.clone()
mp.dps = 60
Real: TypeAlias = Any  # mpmath has no type annotations


class Fit(NamedTuple):
    """One polynomial, in one type."""

    terms: int
    low: Real
    high: Real
    sample: Callable[[Real], tuple[Real, Real, Real]]
    """Maps a point of [low, high] to the polynomial's argument, its ideal value, and the weight of an error there.
    The weight turns an error of the polynomial into a relative error of the function that it serves."""


def both(terms: tuple[int, int], low: Real, high: Real, sample: Callable[[Real], Any]) -> dict[str, Fit]:
    """Return fits for float32 and float64 that differ only in their number of terms."""
    return {name: Fit(count, low, high, sample) for name, count in zip(PRECISION, terms, strict=True)}


def odd_series(function: Callable[[Real], Real]) -> Callable[[Real], tuple[Real, Real, Real]]:
    """Return the sampler of P in function(x) = x + x^3 P(x^2)."""
    return lambda x: (x**2, (function(x) - x) / x**3, x**3 / function(x))


def exp_sample(r: Real) -> tuple[Real, Real, Real]:
    return r, (mp.expm1(r) - r) / r**2, r**2 / mp.exp(r)


def expm1_sample(r: Real) -> tuple[Real, Real, Real]:
    return r, (mp.expm1(r) - r) / r**2, r**2 / mp.expm1(r)


def exp2_sample(r: Real) -> tuple[Real, Real, Real]:
    return r, (2**r - 1) / r, r / 2**r


def log1p_sample(f: Real) -> tuple[Real, Real, Real]:
    return f, (mp.log1p(f) - f) / f**2, f**2 / mp.log1p(f)


def atanh_sample(s: Real) -> tuple[Real, Real, Real]:
    return s**2, 2 * (mp.atanh(s) - s) / s**3, s**3 / (2 * mp.atanh(s))


def atanh_tail_sample(s: Real) -> tuple[Real, Real, Real]:
    return s**2, 2 * (mp.atanh(s) - s - s**3 / 3) / s**5, s**5 / (2 * mp.atanh(s))


def cbrt_sample(f: Real) -> tuple[Real, Real, Real]:
    return f, mp.cbrt(1 + f), 1 / mp.cbrt(1 + f)


def cos_sample(r: Real) -> tuple[Real, Real, Real]:
    return r**2, (mp.cos(r) - 1) / r**2, r**2 / mp.cos(r)


def erf_sample(x: Real) -> tuple[Real, Real, Real]:
    return x**2, mp.erf(x) / x - 1, x / mp.erf(x)


def log_erfc_sample(x: Real) -> tuple[Real, Real, Real]:
    return x - 1, mp.log(mp.erfc(x), 2), mp.ln2 * mp.erfc(x) / mp.erf(x)


def erfcx_sample(w: Real) -> tuple[Real, Real, Real]:
    x = 2 / w - 2
    value = mp.erfc(x) * mp.exp(x**2) / w
    return w - 0.5, value, 1 / value


def erfinv_sample(w: Real) -> tuple[Real, Real, Real]:
    x = mp.sqrt(-mp.expm1(-w))
    value = mp.erfinv(x) / x
    return w - 2, value, 1 / value


def erfinv_tail_sample(center: float) -> Callable[[Real], tuple[Real, Real, Real]]:
    def sample(s: Real) -> tuple[Real, Real, Real]:
        value = mp.erfinv(mp.sqrt(-mp.expm1(-(s**2))))
        return s - center, value - s, 1 / value

    return sample


def normal_tail_sample(w: Real) -> tuple[Real, Real, Real]:
    """Weight the error as GELU's bound does, which widens in the left tail."""
    t = 3 * w / (1 - w)
    value = mp.ncdf(-t) * mp.exp(t**2 / 2)
    return w, (value - 0.5) / w, w / value / (1 + t**2 / 8 + t**3 / 32)


# The reduced arguments reach slightly beyond their ideal ranges, because the quotient that picks the range is rounded.
EXP_RANGE = mp.ln2 / 2 * 1.0001
TRIG_RANGE = {"f32": mp.pi / 4 * 1.008, "f64": mp.pi / 4 * 1.000001}
MANTISSA_RANGE = (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1)
ATANH_RANGE = (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)


def trig(terms: tuple[int, int], sample: Callable[[Real], Any]) -> dict[str, Fit]:
    return {name: Fit(count, 0, TRIG_RANGE[name], sample) for name, count in zip(PRECISION, terms, strict=True)}


POLYNOMIALS: dict[str, tuple[str, dict[str, Fit]]] = {
    "exp": ("exp(r) = 1 + r + r^2 P(r), for |r| <= ln(2) / 2", both((5, 10), -EXP_RANGE, EXP_RANGE, exp_sample)),
    "expm1": ("expm1(r) = r + r^2 P(r), for |r| <= ln(2) / 2", both((5, 11), -EXP_RANGE, EXP_RANGE, expm1_sample)),
    "exp2": ("2^r = 1 + r P(r), for |r| <= 1/2", both((6, 11), -0.5, 0.5, exp2_sample)),
    "log1p": (
        "log(1 + f) = f + f^2 P(f), for 1 + f from sqrt(1/2) to sqrt(2)",
        {"f32": Fit(9, *MANTISSA_RANGE, log1p_sample)},
    ),
    "atanh": ("2 atanh(s) = 2s + s^3 P(s^2), for |s| <= 0.1716", {"f64": Fit(7, 0, ATANH_RANGE, atanh_sample)}),
    "atanh_tail": (
        "2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2), for |s| <= 0.1716",
        both((3, 7), 0, ATANH_RANGE, atanh_tail_sample),
    ),
    "cbrt": (
        "cbrt(1 + f) = P(f) to 16 bits, for 1 + f from sqrt(1/2) to sqrt(2)",
        both((5, 5), *MANTISSA_RANGE, cbrt_sample),
    ),
    "sin": ("sin(r) = r + r^3 P(r^2), for |r| <= pi/4", trig((3, 6), odd_series(mp.sin))),
    "cos": ("cos(r) = 1 + r^2 P(r^2), for |r| <= pi/4", trig((4, 7), cos_sample)),
    "tan": ("tan(r) = r + r^3 P(r^2), for |r| <= pi/4", trig((7, 15), odd_series(mp.tan))),
    "asin": ("asin(s) = s + s^3 P(s^2), for |s| <= 1/2", both((5, 12), 0, 0.5, odd_series(mp.asin))),
    "atan": ("atan(t) = t + t^3 P(t^2), for |t| <= 1", both((9, 20), 0, 1, odd_series(mp.atan))),
    "sinh": ("sinh(x) = x + x^3 P(x^2), for |x| <= 1", both((4, 7), 0, 1, odd_series(mp.sinh))),
    "erf": ("erf(x) = x + x P(x^2), for |x| <= 1", both((7, 12), 0, 1, erf_sample)),
    "log2_erfc": (
        "erf(x) = 1 - 2^P(x - 1), for x from 1 to where erf(x) rounds to 1",
        {"f32": Fit(7, 1, 4, log_erfc_sample), "f64": Fit(18, 1, 6, log_erfc_sample)},
    ),
    "erfcx": (
        "exp(x^2) erfc(x) = w P(w - 1/2) with w = 2 / (x + 2), for x from 0 to where erfc(x) underflows",
        {"f32": Fit(11, 2 / 12.5, 1, erfcx_sample), "f64": Fit(26, 2 / 30.5, 1, erfcx_sample)},
    ),
    "erfinv": (
        "erfinv(x) = x P(w - 2) with w = -log(1 - x^2), for w <= 6.25",
        both((11, 25), 0, 6.25, erfinv_sample),
    ),
    "erfinv_tail": (
        "erfinv(x) = s + P(s - 3.5) with s = sqrt(-log(1 - x^2)), for s >= 2.49",
        {"f32": Fit(8, 2.49, 4, erfinv_tail_sample(3.5)), "f64": Fit(28, 2.49, 6.01, erfinv_tail_sample(3.5))},
    ),
    "normal_tail": (
        "The normal distribution's mass beyond t is exp(-t^2 / 2) (1/2 + w P(w)) with w = t / (t + 3), for t <= 14.5",
        {"f32": Fit(9, 0, 14.5 / 17.5, normal_tail_sample)},
    ),
}

CONSTANTS: dict[str, tuple[Real, int]] = {
    "ln2": (mp.ln2, 2),
    "log2_e": (1 / mp.ln2, 2),
    "log10_2": (mp.log10(2), 2),
    "log10_e": (1 / mp.ln10, 2),
    "half_pi": (mp.pi / 2, 3),
    "two_over_pi": (2 / mp.pi, 1),
    "two_thirds": (mp.mpf(2) / 3, 2),
    "sqrt_half": (mp.sqrt(0.5), 1),
    "cbrt_two": (mp.cbrt(2), 1),
    "cbrt_half": (mp.cbrt(0.5), 1),
    "two_over_sqrt_pi": (2 / mp.sqrt(mp.pi), 1),
    "inverse_sqrt_two_pi": (1 / mp.sqrt(2 * mp.pi), 1),
    "gelu_linear": (2 * mp.sqrt(2 / mp.pi), 1),
    "gelu_cubic": (2 * mp.sqrt(2 / mp.pi) * mp.mpf("0.044715"), 1),
}
"""Each value, and the number of floats whose sum stands for it."""

TWO_OVER_PI_WORDS = 20
"""The largest float64 exponent needs 1,226 bits of the table, its leading word of zeros included."""


def rounded(value: Real, data_type: str) -> float:
    with mp.workprec(PRECISION[data_type]):
        return float(+value)


def least_squares(
    powers: list[list[Decimal]], values: list[Decimal], weights: list[Decimal], data_type: str | None = None
) -> list[Decimal]:
    """Solve the normal equations. With a type, round each coefficient to it before solving for the higher ones."""
    terms = (len(powers) + 1) // 2
    moments = [sum(w * p for w, p in zip(weights, row, strict=True)) for row in powers]
    right = [sum(w * p * y for w, p, y in zip(weights, row, values, strict=True)) for row in powers[:terms]]
    matrix = [moments[i : i + terms] for i in range(terms)]
    for pivot in reversed(range(terms)):
        for i in range(pivot):
            factor = matrix[i][pivot] / matrix[pivot][pivot]
            matrix[i] = [a - factor * b for a, b in zip(matrix[i][:pivot], matrix[pivot], strict=False)]
            right[i] -= factor * right[pivot]
    solution: list[Decimal] = []
    for row, total in zip(matrix, right, strict=True):
        exact = (total - sum(a * c for a, c in zip(row, solution, strict=False))) / row[len(solution)]
        solution.append(Decimal(rounded(mp.mpf(str(exact)), data_type)) if data_type else exact)
    return solution


def minimax(fit: Fit, data_type: str) -> tuple[list[float], float]:
    """Return the coefficients from the constant term up, and the largest weighted error on the nodes."""
    count = NODES_PER_TERM * fit.terms
    middle, radius = (mp.mpf(fit.high) + fit.low) / 2, (mp.mpf(fit.high) - fit.low) / 2
    samples = [fit.sample(middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * count))) for i in range(count)]
    arguments, values, scales = ([Decimal(str(x)) for x in column] for column in zip(*samples, strict=True))
    powers = [[x**n for x in arguments] for n in range(2 * fit.terms - 1)]

    def errors(coefficients: list[Decimal]) -> list[Decimal]:
        fitted = (sum(c * row[i] for c, row in zip(coefficients, powers, strict=False)) for i in range(count))
        return [abs((p - y) * scale) for p, y, scale in zip(fitted, values, scales, strict=True)]

    weights = [scale**2 for scale in scales]
    for _ in range(LAWSON_ITERATIONS):
        found = errors(least_squares(powers, values, weights))
        worst = max(found)
        weights = [weight * error / worst for weight, error in zip(weights, found, strict=True)]
    coefficients = least_squares(powers, values, weights, data_type)
    return [float(c) for c in coefficients], float(max(errors(coefficients)))


def literal(value: float, data_type: str) -> str:
    digits, exponent = value.hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}{'f' if data_type == 'f32' else ''}"


def wrapped(text: str, indent: str, continuation: str) -> list[str]:
    return textwrap.wrap(text, 120, initial_indent=indent, subsequent_indent=continuation, break_on_hyphens=False)


def constant_lines(name: str, value: Real, parts: int) -> list[str]:
    suffixes = {1: [""], 2: ["_hi", "_lo"], 3: ["_hi", "_lo", "_lowest"]}[parts]
    remaining = dict.fromkeys(PRECISION, value)
    lines = []
    for suffix in suffixes:
        part = {data_type: rounded(left, data_type) for data_type, left in remaining.items()}
        remaining = {data_type: left - part[data_type] for data_type, left in remaining.items()}
        single, double = (literal(number, data_type) for data_type, number in part.items())
        lines.append(f"template <class F> constexpr F {name}{suffix} = is<F, f32> ? {single} : {double};")
    return lines


def table_lines() -> list[str]:
    fraction_bits = 64 * (TWO_OVER_PI_WORDS - 1)
    with mp.workprec(fraction_bits + 64):
        bits = int(mp.ldexp(2 / mp.pi, fraction_bits))
    words = [f"0x{bits >> 64 * i & 2**64 - 1:016X}," for i in reversed(range(TWO_OVER_PI_WORDS))]
    return [
        "// These are the bits of 2 / pi. The binary point follows the first word.",
        "PW_TABLE u64 two_over_pi_bits[] = {",
        *wrapped(" ".join(words), "  ", "  "),
        "};",
    ]


def polynomial_lines(name: str, meaning: str, fits: dict[str, Fit]) -> list[str]:
    lines = [f"// {meaning}.", f"template <class F> PW_FN Vec<F> {name}_polynomial(Vec<F> x) {{"]
    for data_type, fit in fits.items():
        coefficients, error = minimax(fit, data_type)
        listed = ", ".join(literal(c, data_type) for c in coefficients)
        lines.append(f"  if constexpr (is<F, {data_type}>) {{  // error {error * 2 ** PRECISION[data_type]:.2g} u")
        lines += wrapped(f"return polynomial(x, {{{listed}}});", "    ", "        ")
        lines.append("  }")
    return [*lines, "}"]


def header() -> str:
    lines = [
        "// This header holds the maths library's constants and polynomials. scripts/fit_coefficients.py writes it.",
        "// A constant with the suffixes _hi, _lo and _lowest is the sum of those parts. Beside a polynomial stands",
        "// the relative error that it adds to its function, in units of u = 2^-24 for float32 and 2^-53 for float64.",
        "",
        "namespace pw::math {",
        "",
    ]
    for name, (value, parts) in CONSTANTS.items():
        lines += constant_lines(name, value, parts)
    lines += ["", *table_lines()]
    with decimal.localcontext(prec=120):
        for name, (meaning, fits) in POLYNOMIALS.items():
            lines += ["", *polynomial_lines(name, meaning, fits)]
    return "\n".join([*lines, "", "}  // namespace pw::math", ""])


if __name__ == "__main__":
    HEADER.write_text(header(), encoding="utf-8")

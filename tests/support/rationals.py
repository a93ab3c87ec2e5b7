"""The exact modes and the conversions as the contract words them, on Python numbers and exact fractions.

It shares no code with pwgraph and does no arithmetic in NumPy.
"""

import math
import operator
from fractions import Fraction

INF, NAN = math.inf, math.nan

# Digits, the exponent of the smallest subnormal number, and the largest number
FORMATS = {
    "float8_e4m3fn": (4, -9, 448),
    "float8_e5m2": (3, -16, 57344),
    "float16": (11, -24, 65504),
    "bfloat16": (8, -133, 2**128 - 2**120),
    "float32": (24, -149, 2**128 - 2**104),
    "float64": (53, -1074, 2**1024 - 2**971),
}


def is_negative(x):
    return math.copysign(1, x) < 0


def _step_exponent(numerator, denominator, name):
    """The spacing of a type's numbers at a positive fraction is two to this power."""
    digits, least, _ = FORMATS[name]
    return max(((numerator << -least) // denominator).bit_length() - digits, 0) + least


def rounded(value, name):
    """To the nearest number of a floating type, ties to even."""
    if isinstance(value, float) and not math.isfinite(value):
        return NAN if name == "float8_e4m3fn" else value
    if value == 0:
        return float(value)
    numerator, denominator = abs(value).as_integer_ratio()
    exponent, largest = _step_exponent(numerator, denominator, name), FORMATS[name][2]
    numerator, denominator = numerator << max(-exponent, 0), denominator << max(exponent, 0)
    steps, rest = divmod(numerator, denominator)
    steps += 2 * rest + steps % 2 > denominator
    if exponent > 0 and steps << exponent > largest:
        size = float(largest) if name.startswith("float8") else INF
    else:
        size = math.ldexp(steps, exponent)
    return -size if value < 0 else size


def limits(name):
    bits = int(name.partition("int")[2])
    return (0, 2**bits - 1) if name.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def converted(value, name):
    if name == "bool":
        return value != 0
    if name in FORMATS:
        return rounded(value, name)
    lowest, highest = limits(name)
    if isinstance(value, float):
        return 0 if math.isnan(value) else int(min(max(value, lowest), highest))
    return (value - lowest) % (highest - lowest + 1) + lowest


def _toward_zero(a, b):
    (p, q), (r, s) = a.as_integer_ratio(), b.as_integer_ratio()
    return abs(p * s) // abs(q * r) * (1 if (a < 0) == (b < 0) else -1)


def _select(key):
    return lambda a, b: NAN if a != a or b != b else key(a, b, key=lambda x: (x, not is_negative(x)))


def _shared():
    return {
        "IDENTITY": lambda x: x,
        "NEG": operator.neg,
        "ABS": abs,
        "SIGN": lambda x: x if x != x else (x > 0) - (x < 0),
        "MIN": _select(min),
        "MAX": _select(max),
        "SIGNBIT": lambda x: x == x and is_negative(x),
        "ISNAN": math.isnan,
        "ISINF": math.isinf,
        "ISFINITE": math.isfinite,
        "CMP_EQ": operator.eq,
        "CMP_NEQ": operator.ne,
        "CMP_GT": operator.gt,
        "CMP_GE": operator.ge,
        "CMP_LT": operator.lt,
        "CMP_LE": operator.le,
        "LOGICAL_AND": lambda a, b: a != 0 and b != 0,
        "LOGICAL_OR": lambda a, b: a != 0 or b != 0,
        "LOGICAL_XOR": lambda a, b: (a != 0) != (b != 0),
        "LOGICAL_NOT": lambda x: x == 0,
        "BINARY_SELECT": lambda x, y, mask: x if mask != 0 else y,
        "RELU_FWD": lambda x: _select(max)(x, 0),
        "RELU_BWD": lambda gradient, x: gradient if x > 0 else 0,
    }


def integer_modes(name):
    """Their results are still to be wrapped, or on bool to be tested against zero."""
    bits = 1 if name == "bool" else int(name.partition("int")[2])
    return (
        _shared()
        | dict.fromkeys(["FLOOR", "CEIL", "TRUNC", "ROUND"], lambda x: x)
        | {
            "ADD": operator.add,
            "SUB": operator.sub,
            "MUL": operator.mul,
            "ADD_SQUARE": lambda a, b: a + b * b,
            "DIV": lambda a, b: b and _toward_zero(a, b),
            "MOD": lambda a, b: b and a - _toward_zero(a, b) * b,
            "FLOOR_MOD": lambda a, b: b and a % b,
            "FLOOR_DIV": lambda a, b: b and a // b,
            "POW": lambda a, b: pow(a, abs(b), 2**bits) if b >= 0 or abs(a) == 1 else 0,
            "BITWISE_AND": operator.and_,
            "BITWISE_OR": operator.or_,
            "BITWISE_XOR": operator.xor,
            "BITWISE_INVERT": lambda x: not x if name == "bool" else ~x,
            "BITWISE_LEFT_SHIFT": lambda a, b: a << b if 0 <= b < bits else 0,
            "BITWISE_RIGHT_SHIFT": lambda a, b: a >> (b if 0 <= b < bits else bits),
        }
    )


class Arithmetic:
    """Correctly rounded operations of one floating type. Python's own floats settle zeros, infinities and NaN."""

    def __init__(self, name):
        self.name = name

    def _apply(self, function, a, b):
        regular = all(math.isfinite(x) and x != 0 for x in (a, b))
        return rounded(function(Fraction(a), Fraction(b)) if regular else function(a, b), self.name)

    def add(self, a, b):
        return self._apply(operator.add, a, b)

    def sub(self, a, b):
        return self._apply(operator.sub, a, b)

    def mul(self, a, b):
        return self._apply(operator.mul, a, b)

    def div(self, a, b):
        return a * math.copysign(INF, b) if b == 0 else self._apply(operator.truediv, a, b)

    def sqrt(self, x):
        if not 0 < x < INF:
            return NAN if x < 0 else x
        return rounded(Fraction(math.isqrt(int(Fraction(x) * 4**700)), 2**700), self.name)

    def mod(self, a, b):
        if not math.isfinite(a) or b == 0 or b != b:
            return NAN
        return a if abs(a) < abs(b) else math.copysign(Fraction(a) - _toward_zero(a, b) * Fraction(b), a)

    def _adds_divisor(self, a, b):
        return is_negative(a) != is_negative(b) and self.mod(a, b) != 0

    def floor_mod(self, a, b):
        return self.add(self.mod(a, b), b) if self._adds_divisor(a, b) else math.copysign(self.mod(a, b), b)

    def floor_div(self, a, b):
        if b == 0:
            return self.div(a, b)
        quotient = self.sub(self.div(self.sub(a, self.mod(a, b)), b), float(self._adds_divisor(a, b)))
        if not math.isfinite(quotient):
            return quotient
        return math.ceil(Fraction(quotient) - Fraction(1, 2)) or math.copysign(0, self.div(a, b))

    def relu(self, x, negative_slope=0.0, lower_clip=0.0, upper_clip=INF):
        if negative_slope == 0:
            x = _select(max)(x, lower_clip)
        elif x < lower_clip:
            x = self.add(lower_clip, self.mul(negative_slope, self.sub(x, lower_clip)))
        return upper_clip if x > upper_clip else x

    def relu_backward(self, gradient, x, negative_slope=0.0, lower_clip=0.0, upper_clip=None):
        if x <= lower_clip:
            return self.mul(gradient, negative_slope)
        return 0.0 if upper_clip is not None and x >= upper_clip else gradient


def _whole(function):
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x


def _next_after(x, toward, name):
    if x != x or toward != toward or x == toward:
        return NAN if x != x else toward
    if math.isinf(x):
        return math.copysign(FORMATS[name][2], x)
    size, away = abs(Fraction(x)), x == 0 or (toward > x) == (x > 0)
    beside = size if away else size * (1 - Fraction(1, 2**60))
    size += (1 if away else -1) * Fraction(2) ** _step_exponent(*beside.as_integer_ratio(), name)
    return math.copysign(rounded(size, name), x or toward)


def float_modes(name):
    """Their results are still to be rounded to the type: 16-bit floats are worked in float32."""
    wide = Arithmetic("float64" if name == "float64" else "float32")
    return _shared() | {
        "ADD": wide.add,
        "SUB": wide.sub,
        "MUL": wide.mul,
        "ADD_SQUARE": lambda a, b: wide.add(a, rounded(wide.mul(b, b), name)),
        "DIV": wide.div,
        "RECIPROCAL": lambda x: wide.div(1.0, x),
        "SQRT": wide.sqrt,
        "MOD": wide.mod,
        "FLOOR_MOD": wide.floor_mod,
        "FLOOR_DIV": wide.floor_div,
        "FLOOR": _whole(math.floor),
        "CEIL": _whole(math.ceil),
        "TRUNC": _whole(math.trunc),
        "ROUND": _whole(round),
        "COPYSIGN": lambda size, sign: math.copysign(size, 1 if sign != sign else sign),
        "NEXTAFTER": lambda x, toward: _next_after(x, toward, name),
        "RELU_FWD with attributes": wide.relu,
        "RELU_BWD with attributes": wide.relu_backward,
    }


def exact_mode(variant, name):
    """A function of one element of each operand."""
    if name not in FORMATS:
        mode = integer_modes(name)[variant.mode.name]
        return lambda *operands: converted(mode(*operands), name)
    mode = float_modes(name)[variant.mode.name + " with attributes" * bool(variant.attributes)]
    attributes = {
        key: rounded(value, "float64" if name == "float64" else "float32") for key, value in variant.attributes
    }
    return lambda *operands: rounded(mode(*operands, **attributes), name)

"""The right answers, from Python's own floats, integers and fractions. No audited library judges itself or another.

Rounding a float64 sum, product, quotient or root again, to a type of under half its digits, gives the correctly
rounded result, so one definition serves every floating type.
"""

import math
from fractions import Fraction


def div(a: float, b: float) -> float:
    if b == 0:
        return math.nan if a == 0 or math.isnan(a) else math.copysign(math.inf, a) * math.copysign(1, b)
    return a / b


def mod(a: float, b: float) -> float:
    if isinstance(a, int):
        return abs(a) % abs(b) * (-1 if a < 0 else 1)
    return math.nan if b == 0 or math.isinf(a) else math.fmod(a, b)


def floor_mod(a: float, b: float) -> float:
    return a % b if b else math.nan


def floor_div(a: float, b: float) -> float:
    if isinstance(a, int):
        return a // b
    return math.copysign(Fraction(a) // Fraction(b), math.copysign(1, a) * math.copysign(1, b))


def sqrt(a: float) -> float:
    return math.nan if a < 0 else math.sqrt(a)

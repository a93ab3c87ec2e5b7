"""Rows whose sums are hard to round, and their true sums and means in rational arithmetic."""

import math
from fractions import Fraction

import numpy as np

from tests.support.rationals import rounded
from tests.support.values import as_type, dtype, finfo


def _true_result(row, name, is_mean):
    if not row:
        return math.nan if is_mean else 0.0
    if not all(map(math.isfinite, row)):
        return sum(x for x in row if not math.isfinite(x))
    if all(x == 0 and math.copysign(1, x) < 0 for x in row):
        return -0.0
    units = sum((a << 1074) // b for a, b in (x.as_integer_ratio() for x in row))
    return rounded(Fraction(units, (len(row) if is_mean else 1) << 1074), name)


def true_sums(rows, is_mean=False):
    """Return the sum or the mean of each row. Integers give float64."""
    is_integer = rows.dtype.kind in "iub"
    name = "float64" if is_integer else rows.dtype.name
    listed = (rows if is_integer else rows.astype(np.float64)).tolist()
    return as_type([_true_result(row, name, is_mean) for row in listed], name)


def hard_rows(name, length, seed=0):
    """Return rows of a length from 8 up, each shuffled."""
    info, random = finfo(name), np.random.default_rng(seed)
    tiny, largest, half_ulp = float(info.smallest_subnormal), float(info.max), float(info.eps) / 2
    big = 2.0 ** (info.maxexp - 2)

    def wide(count):
        exponents = random.integers(info.minexp - info.nmant, info.maxexp - 1, count)
        return np.ldexp(random.uniform(-1, 1, count), exponents).astype(dtype(name)).astype(np.float64)

    def cancelling(*rest):
        half = wide((length - len(rest)) // 2)
        return [*rest, *half, *-half]

    def padded(*values):
        return list(values)

    rows = []
    for fill in (padded, cancelling):
        for sign in (1, -1):
            for first in (big, big * (1 + 2 * half_ulp)):  # A tie rounds down from one, and up from the other.
                rows += [fill(sign * first, sign * big * half_ulp, nudge) for nudge in (0, tiny, -tiny)]
        rows += [fill(), fill(tiny), fill(-tiny), fill(3 * tiny), fill(largest, largest, -largest)]
        rows += [fill(largest, 2 * big * half_ulp, nudge) for nudge in (0, -tiny)]  # At the threshold of overflow
        rows += [fill(*specials) for specials in ([math.inf], [-math.inf, largest], [math.inf, -math.inf], [math.nan])]
    rows += [[-0.0] * length, [-0.0] * (length - 1), [largest] * length, [-tiny] * length, [0.1] * length]
    # The mean of these is a tie, or one subnormal from it.
    rows += [[1.0] * (length // 2) + [1 + 2 * half_ulp] * (length // 2) + [nudge] * (length % 2) for nudge in (0, tiny)]
    rows += [wide(length) for _ in range(4)] + [random.standard_normal(length) for _ in range(4)]
    rows += [random.integers(-99, 99, length)]
    full = np.array([[*row, *[0.0] * (length - len(row))] for row in rows])
    return as_type(random.permuted(full, axis=1), name)

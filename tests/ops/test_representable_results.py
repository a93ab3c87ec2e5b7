"""POW, EXP2, LOG2, LOG10, CBRT and HYPOT are exact wherever the true result is representable.

The 16-bit floats are computed in a wider type, so their case follows.
"""

import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from pwgraph import Graph
from tests.support.bits import assert_each, assert_same_bits
from tests.support.targets import ONE_PER_BACKEND, on
from tests.support.values import as_type, finfo

SAMPLES = 2000


def exponents(name):
    """Return every k for which the type holds 2^k."""
    limits = finfo(name)
    return range(limits.minexp - limits.nmant, limits.maxexp)


def powers(name, rng):
    """Yield cases of (r^q)^(p/q) = r^p for a power of two q, and of (-r)^p, where r is an odd number times 2^k."""
    digits, span = finfo(name).nmant + 1, exponents(name)
    for _ in range(3 * SAMPLES):
        q, p = 2 ** int(rng.integers(0, 6)), int(2 ** rng.uniform(0, 5.5))
        odd = int(2 ** (rng.uniform(0.5, 1) * digits / max(p, q))) | 1
        root = odd * Fraction(2) ** (int(rng.choice(span)) // max(p, q) - odd.bit_length() + 1)
        yield root**q, Fraction(p, q), root**p
        yield -root, p, (-root) ** p
    for k in span:
        yield 2, k, Fraction(2) ** k
        yield Fraction(1, 16), Fraction(-k, 4), Fraction(2) ** k
        yield Fraction(2) ** k, -1, Fraction(2) ** -k


def cubes(name, rng):
    for _ in range(SAMPLES):
        whole = int(rng.integers(1, 2 ** ((finfo(name).nmant + 1) / 3))) * int(rng.choice([-1, 1]))
        root = whole * Fraction(2) ** (int(rng.choice(exponents(name))) // 3)
        yield root**3, root


def pythagorean_triples(name, rng):
    for _ in range(SAMPLES):
        m, n = map(int, 2 ** rng.uniform(0, finfo(name).nmant / 2, 2))
        scale = Fraction(2) ** int(rng.choice([rng.choice(exponents(name)), exponents(name)[0], 0]))
        yield (m * m - n * n) * scale, 2 * m * n * scale, (m * m + n * n) * scale


# Each function yields rows of operands and their true result. Only those that the type holds are kept.
CASES = {
    "POW": powers,
    "EXP2": lambda name, rng: ((k, Fraction(2) ** k) for k in exponents(name)),
    "LOG2": lambda name, rng: ((Fraction(2) ** k, k) for k in exponents(name)),
    "LOG10": lambda name, rng: ((10**k, k) for k in range(23)),
    "CBRT": cubes,
    "HYPOT": pythagorean_triples,
}


@cache
def columns(mode, name):
    """Return the cases that the type holds exactly, as one array for each operand and one for the result."""
    largest = math.floor(float(finfo(name).max))
    cases = CASES[mode](name, np.random.default_rng(6))
    rows = [row for row in cases if all(abs(value) <= largest and float(value) == value for value in row)]
    table = np.array(rows, np.float64)
    return as_type(table[(as_type(table, name).astype(np.float64) == table).all(axis=1)], name).T.copy()


@pytest.mark.parametrize("name", ["float32", "float64"])
@on(ONE_PER_BACKEND)
def test_a_representable_result_is_exact(target, name):
    def check(mode):
        *operands, expected = columns(mode, name)
        assert expected.size >= (11 if mode == "LOG10" else 250)
        graph = Graph()
        graph.pointwise(mode, *(graph.tensor() for _ in operands))
        assert_same_bits(target.result(graph, *operands), expected, *operands)

    assert_each(check, CASES)

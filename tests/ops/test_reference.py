"""The `numpy` backend, which the others are compared with, is itself held to exact arithmetic and to C99."""

import math

import numpy as np
import pytest

from pwgraph import Graph
from tests.support import rationals
from tests.support.bits import assert_each, assert_same_bits
from tests.support.modes import exact_in, graph_of, traced
from tests.support.targets import REFERENCE
from tests.support.values import FLOAT8S, FLOATS, TYPES, as_type, is_float, pairs, to_convert

INF, NAN, PI = math.inf, math.nan, math.pi


def numbers(array):
    return (as_type(array, "float64") if is_float(array.dtype.name) else array).tolist()


def array_of(values, name):
    return as_type(np.array(values, np.float64), name) if is_float(name) else np.array(values, name)


@pytest.mark.parametrize("name", [name for name in TYPES if name not in FLOAT8S])
def test_exact_modes_against_rationals(name):
    a, b = pairs(name, count=250)
    operands = a, b, np.roll(b, 7)
    results = REFERENCE.run(graph_of(exact_in(name), compute_data_type=name), *operands)

    def check(variant):
        step = 7 if variant.arity == 1 or variant.attributes else 1  # each edge comes many times over
        picked = [x[::step] for x in operands[: variant.arity]]
        expected = list(map(rationals.exact_mode(variant, name), *map(numbers, picked)))
        expected = array_of(expected, "bool" if variant.record.rule.boolean else name)
        assert_same_bits(results[str(variant)][::step], expected, *picked)

    assert_each(check, exact_in(name))


@pytest.mark.parametrize("source", TYPES)
def test_conversions_against_rationals(source):
    values = to_convert(source, 200, np.random.default_rng(0))

    def check(name):
        expected = array_of([rationals.converted(value, name) for value in numbers(values)], name)
        assert_same_bits(REFERENCE.result(traced(lambda g, x: g.cast(x, name)), values), expected, values)

    assert_each(check, TYPES)


@pytest.mark.parametrize("name", FLOAT8S)
def test_8_bit_floats_compute_in_float32(name):
    a, b = pairs(name, count=250)
    graph = graph_of(exact_in(name))
    narrow, wide = REFERENCE.run(graph, a, b, b), REFERENCE.run(graph, *(as_type(x, "float32") for x in (a, b, b)))
    assert_each(lambda key: assert_same_bits(narrow[key], wide[key], a, b), wide)


AT_ZEROS_AND_INFINITIES = {  # at +0, -0, +inf and -inf
    "exp": (1, 1, INF, 0.0),
    "expm1": (0.0, -0.0, INF, -1),
    "log": (-INF, -INF, INF, NAN),
    "log2": (-INF, -INF, INF, NAN),
    "log10": (-INF, -INF, INF, NAN),
    "log1p": (0.0, -0.0, INF, NAN),
    "rsqrt": (INF, -INF, 0.0, NAN),
    "erf": (0.0, -0.0, 1, -1),
    "sin": (0.0, -0.0, NAN, NAN),
    "cos": (1, 1, NAN, NAN),
    "tan": (0.0, -0.0, NAN, NAN),
    "asin": (0.0, -0.0, NAN, NAN),
    "acos": (PI / 2, PI / 2, NAN, NAN),
    "atan": (0.0, -0.0, PI / 2, -PI / 2),
    "sinh": (0.0, -0.0, INF, -INF),
    "cosh": (1, 1, INF, INF),
    "tanh": (0.0, -0.0, 1, -1),
    "asinh": (0.0, -0.0, INF, -INF),
    "acosh": (NAN, NAN, INF, NAN),
    "atanh": (0.0, -0.0, NAN, NAN),
    "sigmoid": (0.5, 0.5, 1, 0.0),
    "elu": (0.0, -0.0, INF, -1),
    "softplus": (math.log(2), math.log(2), INF, 0.0),
    "swish": (0.0, -0.0, INF, -0.0),
    "gelu": (0.0, -0.0, INF, -0.0),
    "gelu_approx_tanh": (0.0, -0.0, INF, -0.0),
}
SLOPES_AT_ZERO_AND_INFINITIES = {
    "tanh": (1, 0, 0),
    "sigmoid": (0.25, 0, 0),
    "elu": (1, 1, 0),
    "softplus": (0.5, 1, 0),
    "swish": (0.5, 1, 0),
    "gelu": (0.5, 1, 0),
    "gelu_approx_tanh": (0.5, 1, 0),
}
OF_TWO_OPERANDS = {
    "pow": [
        *[(NAN, 0, 1), (1, NAN, 1), (-1, INF, 1), (-1, -INF, 1), (0, 0, 1), (-2, 0.5, NAN), (NAN, 1, NAN)],
        *[(-0.0, -3, -INF), (-0.0, -2, INF), (-0.0, 3, -0.0), (-0.0, 0.5, 0.0), (0, -INF, INF)],
        *[(0.5, INF, 0), (0.5, -INF, INF), (-2, INF, INF), (2, -INF, 0)],
        *[(-INF, -3, -0.0), (-INF, -2, 0), (-INF, 3, -INF), (-INF, 0.5, INF), (INF, -1, 0)],
    ],
    "atan2": [
        *[(0, -0.0, PI), (-0.0, -0.0, -PI), (0, 0, 0), (-0.0, 0, -0.0), (-0.0, -1, -PI), (-1, 0, -PI / 2)],
        *[(1, -INF, PI), (-1, INF, -0.0), (INF, 1, PI / 2), (INF, -INF, 3 * PI / 4), (-INF, INF, -PI / 4)],
    ],
    "hypot": [(INF, NAN, INF), (NAN, -INF, INF), (-3, -0.0, 3), (-0.0, -0.0, 0), (NAN, 1, NAN)],
    "logaddexp": [(-INF, -INF, -INF), (INF, INF, INF), (INF, -INF, INF), (-INF, 2, 2), (NAN, INF, NAN)],
}


def evaluated(function, name, *operands):
    graph = Graph()
    graph.pointwise(function, *(as_type(x, name) for x in operands))
    return graph.execute(backend="numpy")


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("function", AT_ZEROS_AND_INFINITIES)
def test_special_values_of_one_operand(function, name):
    actual = evaluated(function, name, [0.0, -0.0, INF, -INF, NAN])
    assert_same_bits(actual, as_type([*AT_ZEROS_AND_INFINITIES[function], NAN], name))


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("function", OF_TWO_OPERANDS)
def test_special_values_of_two_operands(function, name):
    a, b, expected = as_type(OF_TWO_OPERANDS[function], name).T
    assert_same_bits(evaluated(function, name, a, b), expected, a, b)


@pytest.mark.parametrize("function", SLOPES_AT_ZERO_AND_INFINITIES)
def test_limits_of_the_derivatives(function):
    actual = evaluated(f"{function}_backward", "float64", [2], [0, INF, -INF, NAN])
    np.testing.assert_array_equal(actual / 2, [*SLOPES_AT_ZERO_AND_INFINITIES[function], NAN])

"""Python numbers, fixed with the graph or passed with each call, and 0-d host arrays."""

import math
import operator

import numpy as np
import pytest

from pwgraph import GraphError
from tests.support.bits import assert_same_bits, assert_same_outputs
from tests.support.modes import traced
from tests.support.targets import ALL, CPU, GPU_TORCH, ONE_PER_BACKEND, REFERENCE, on
from tests.support.values import FLOATS, INTEGERS, any_size, as_type, edges, is_float, maker, pairs

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def division_family(name):
    return lambda g, a, b: (g.mod(a, b), a % b, a // b, g.div(a, b, compute_data_type=name))


def dividends_for(name, divisor):
    """The hard pairs' dividends, and numbers at and next to this divisor's multiples."""
    a = pairs(name, count=256)[0]
    with np.errstate(all="ignore"):
        multiples = a // divisor * divisor
    bits = multiples.view(f"u{a.itemsize}")
    return np.concatenate([a, multiples, (bits - 1).view(a.dtype), (bits + 1).view(a.dtype)])


@pytest.mark.parametrize("name", [*INTEGERS, *FLOATS])
@on(ONE_PER_BACKEND)
def test_a_divisor_passed_with_each_call(target, name):
    graph = traced(division_family(name))
    for divisor in np.concatenate([edges(name), any_size(name, 20, np.random.default_rng(0))]):
        a = dividends_for(name, divisor)
        expected = REFERENCE.run(graph, a, np.full(a.shape, divisor))
        number = float(divisor) if is_float(name) else int(divisor)
        assert_same_outputs(target.run(graph, a, number), expected, a, number)


CONSTANTS = {
    "int8": [0, -1, 7, -128],
    "int32": [0, 1, -1, 8, -7, 2**31 - 1, -(2**31)],
    "uint32": [0, 7, 2**31, 2**32 - 1],
    "int64": [0, 1, -1, -8, 7, 1_000_000_007, -(2**40) - 1, 2**63 - 1, -(2**63)],
    "uint64": [0, 1, 7, 2**32, 2**63, 2**63 + 1, 2**64 - 1],
    "bfloat16": [0.1, -3, 2.0**-130],
    "float16": [0.1, -3, 2.0**-24],
    "float32": [0.0, -0.0, 1.0, -0.25, 180, 2 * math.pi, 1e-45, 3e38, -math.inf, math.nan],
    "float64": [1.0, -0.1, 49, 5e-324, 1.7e308, math.inf],
}


@pytest.mark.parametrize("name", CONSTANTS)
@on(ONE_PER_BACKEND)
def test_a_constant_divisor(target, name):
    family, numbers = division_family(name), CONSTANTS[name]
    divisors = as_type(numbers, name) if is_float(name) else np.array(numbers, name)
    a = np.concatenate([dividends_for(name, divisor) for divisor in divisors])
    actual = target.run(traced(lambda g, a: [result for number in numbers for result in family(g, a, number)]), a)
    expected = [x for d in divisors for x in REFERENCE.run(traced(family), a, np.full(a.shape, d)).values()]
    assert_same_outputs(actual, dict(zip(actual, expected, strict=True)), a)


@pytest.mark.parametrize("name", ["int64", "float32"])
@on([CPU, GPU_TORCH])
def test_a_number_as_the_dividend(target, name):
    b, graph = pairs(name, count=256)[1], traced(division_family(name))
    for number in (0, -1, 360, -(2**63)):
        assert_same_outputs(target.run(graph, number, b), REFERENCE.run(graph, np.full_like(b, number), b), b)


@on(ONE_PER_BACKEND)
def test_constants_leave_no_room_for_algebra(target):
    def identities(g, a):
        return a + 0.0, a + -0.0, a - 0.0, 0.0 - a, a * 0, a * 1, a / 1, a - a, a / a, a == a, a + 1e8 - 1e8, a * 3 / 3

    a = pairs("float32")[0]
    with np.errstate(all="ignore"):
        for actual, expected in zip(target.run(traced(identities), a).values(), identities(None, a), strict=True):
            assert_same_bits(actual, expected, a)


@on(ALL)
def test_host_scalars_accompany_any_array(target):
    a = maker("float32")(1031)
    function = traced(lambda g, a, b: a % b).compile(target.backend)
    for b in (2.5, 3, True, np.float32(-1.5), np.array(0.7, np.float32), np.float64(0.1), np.array(0.1)):
        assert_same_bits(function(target.put(a), b), a % b)


@on(ALL)
def test_a_node_of_numbers_is_worked_out_in_float64(target):
    a = maker("float16")(1031)
    graph = traced(lambda g, a, rate: a * ((1 - rate) * 1000))
    for rate in (0.999, 0.9999):
        assert_same_bits(target.result(graph, a, rate), a * ((1 - rate) * 1000))


@pytest.mark.parametrize(
    ("name", "beyond"),
    [("int8", [128, 300, -129]), ("uint64", [-1, 2**64]), ("int64", [2**63, -(10**30)]), ("float16", [1e5, -70000])],
)
@on(ONE_PER_BACKEND)
def test_a_comparison_takes_a_large_number_by_value(target, name, beyond):
    def comparisons(g, a, n):
        return [compare(a, n) for compare in COMPARISONS] + [g.cmp_lt(n, a), g.cmp_ge(n, a)]

    def expected(n):
        values = a.tolist()
        return [[compare(x, n) for x in values] for compare in (*COMPARISONS, operator.gt, operator.le)]

    a = edges(name)
    for number in (*beyond, 3, a[-2].item()):
        assert [x.tolist() for x in target.run(traced(comparisons), a, number).values()] == expected(number)
    fixed = traced(lambda g, a: comparisons(g, a, beyond[0]))
    assert [x.tolist() for x in target.run(fixed, a).values()] == expected(beyond[0])


@on(ALL)
def test_a_number_that_does_not_fit_is_refused_on_any_call(target):
    function = traced(lambda g, a, n: a + n).compile(target.backend)
    a, out = target.put(np.int8([1, 2, 3])), target.put(np.zeros(3, np.int8))
    function(a, 10, out=out)
    with pytest.raises(GraphError, match=r"300 does not fit int8.*compute_data_type"):
        function(a, 300, out=out)
    assert_same_bits(out, np.int8([11, 12, 13]))


def test_python_numbers_alone_are_compared_by_value():
    assert REFERENCE.result(traced(lambda g, a: g.cmp_lt(a, 2**70)), 1).item() is True
    assert REFERENCE.result(traced(lambda g, a: g.cmp_eq(a, 2**70)), 2**70 + 1).item() is False

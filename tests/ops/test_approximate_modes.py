"""Approximate modes keep their bounds over their whole domain, wherever an element lies."""

from functools import cache

import numpy as np
import pytest

from pwgraph import Graph
from tests.support.bits import assert_each, assert_same_bits, assert_same_outputs
from tests.support.bounds import ACTIVATION_ULPS, assert_within_bounds, in_float64, max_ulp
from tests.support.modes import APPROXIMATE, graph_of
from tests.support.targets import ALL, CPU, GPU_TORCH, ONE_PER_BACKEND, REFERENCE, on
from tests.support.truth import true_values
from tests.support.values import FLOAT16S, FLOATS, as_type, edges, every_value, ordinary, random_bits

UNARY = [variant for variant in APPROXIMATE if variant.arity == 1]
BINARY = [variant for variant in APPROXIMATE if variant.arity == 2]
INF, NAN, PI = np.inf, np.nan, np.pi


def spread(name, count, rng):
    """Every exponent, the everyday range, the neighbourhood of 1, and the tails where exponentials leave the range."""
    signs = rng.choice([-1, 1], count)
    sizes = [rng.uniform(0, top, count) for top in (1, 6, 16, 45, 110, 760)]
    sizes += [1 + signs[::-1] * 2.0 ** rng.uniform(-30, 0, count), 2.0 ** rng.uniform(-40, 40, count)]
    sizes += [rng.choice([87.3, 88.7, 89.4, 103.9, 708.4, 709.7, 710.4, 745.1], count) + rng.uniform(-1, 1, count)]
    sizes += [np.rint(2.0 ** rng.uniform(0, 24, count)) * PI / 2]
    parts = [as_type(size * signs, name) for size in sizes]
    return np.concatenate([*parts, random_bits(name, count, rng), ordinary(name, count, rng)])


def operands_of(name, count):
    rng = np.random.default_rng(3)
    a, b, hard = spread(name, count, rng), spread(name, count, rng), edges(name)
    return np.concatenate([a, hard, rng.choice(a, hard.size)]), np.concatenate([rng.permutation(b), hard[::-1], hard])


def run_all(target, a, b, **settings):
    return target.run(graph_of(UNARY, **settings), a) | target.run(graph_of(BINARY, **settings), a, b)


@cache
def regular_operands_and_truth(name):
    a, b = operands_of(name, 40 if name in FLOAT16S else 100)
    with np.errstate(all="ignore"):
        regular = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    operands = a[regular], b[regular]
    return operands, {variant: true_values(variant, operands) for variant in APPROXIMATE}


@pytest.mark.parametrize("name", FLOATS)
@on(ALL)
def test_bounds_against_mpmath(target, name):
    operands, truth = regular_operands_and_truth(name)
    results = run_all(target, *operands)
    assert_each(lambda v: assert_within_bounds(v, results[str(v)], truth[v][0], operands, truth[v][1]), APPROXIMATE)


def scales_exactly(variant):
    """Whether `beta * x` is the same number in float32 and float64."""
    return all(abs(np.frexp(value)[0]) == 0.5 for _, value in variant.attributes)


@pytest.mark.parametrize("name", [*FLOAT16S, "float32"])
@on([CPU, GPU_TORCH])
def test_bounds_densely_against_float64(target, name):
    operands = operands_of(name, 6000)
    results = run_all(target, *operands)
    variants = filter(scales_exactly, APPROXIMATE)
    assert_each(lambda v: assert_within_bounds(v, results[str(v)], in_float64(v, *operands), operands), variants)


@pytest.mark.parametrize("name", FLOAT16S)
@on([CPU, GPU_TORCH])
@pytest.mark.slow
def test_16_bit_operands_computed_in_float32_keep_its_bounds(target, name):
    operands = operands_of(name, 1000)
    results = run_all(target, *operands, compute_data_type="float32")
    with np.errstate(invalid="ignore"):
        wide = tuple(x.astype(np.float32) for x in operands)
    variants = filter(scales_exactly, APPROXIMATE)
    assert_each(lambda v: assert_within_bounds(v, results[str(v)], in_float64(v, *wide), wide), variants)


def assert_same_bits_in_every_lane(target, graph, name):
    """A GPU computes some lanes and looks up others, so each value comes eight times in a row."""
    x = every_value(name)
    expected = {key: np.repeat(result, 8) for key, result in REFERENCE.run(graph, x).items()}
    assert_same_outputs(target.run(graph, np.repeat(x, 8)), expected, np.repeat(x, 8))


@pytest.mark.parametrize("name", FLOAT16S)
@on([CPU, GPU_TORCH])
def test_16_bit_functions_of_one_operand_have_the_same_bits_everywhere(target, name):
    assert_same_bits_in_every_lane(target, graph_of(UNARY), name)


@pytest.mark.parametrize("compute", [None, "float32"])
@on([GPU_TORCH])
def test_float16_functions_keep_their_bits_under_fast_math(target, compute):
    graph = graph_of(UNARY, io_data_type="float16", compute_data_type=compute, fast_math=True)
    assert_same_bits_in_every_lane(target, graph, "float16")


@pytest.mark.parametrize("fast_math", [False, True])
@on([GPU_TORCH])
def test_float16_activations_keep_their_bits_at_any_attribute(target, fast_math):
    graph = Graph(fast_math=fast_math)
    x = graph.tensor()
    for size in (1e-30, 3e-5, 0.013, 0.7, 1.702, 19.3, 7e4, 1e30):
        for value in (size, -size):
            graph.pointwise("ELU_FWD", x, elu_alpha=value)
            graph.pointwise("SWISH_FWD", x, swish_beta=value)
            graph.pointwise("SOFTPLUS_FWD", x, softplus_beta=value)
    assert_same_bits_in_every_lane(target, graph, "float16")


@pytest.mark.parametrize("name", FLOAT16S)
@on([CPU, GPU_TORCH])
@pytest.mark.slow
def test_16_bit_results_computed_in_float32_round_twice_as_the_reference_does(target, name):
    assert_same_bits_in_every_lane(target, graph_of(UNARY, io_data_type=name, compute_data_type="float32"), name)


@pytest.mark.parametrize("name", FLOATS)
@on(ALL)
def test_zeros_infinities_and_nan(target, name):
    values = as_type([INF, 0.0, -0.0, INF, -INF, NAN, 1, -1, 0.5, -0.5, 2, -2, 3, -3], name)
    values.view(f"u{values.itemsize}")[0] += 1  # a signalling NaN
    a, b = np.repeat(values, values.size), np.tile(values, values.size)
    results = run_all(target, a, b)

    def check(variant):
        actual, truth = results[str(variant)], in_float64(variant, a, b)
        special = np.any([~np.isfinite(x) | (x == 0) for x in (a, b)[: variant.arity]], axis=0)
        assert_within_bounds(variant, actual[special], truth[special], (a[special], b[special]))
        if variant.mode.name not in ACTIVATION_ULPS:
            fixed = (truth == 0) | ~np.isfinite(truth) | (special & (np.abs(truth) == 1))
            assert_same_bits(actual[fixed], as_type(truth[fixed], name), a[fixed], b[fixed])

    with np.errstate(all="ignore"):
        assert_each(check, APPROXIMATE)


@pytest.mark.parametrize("name", FLOATS)
@on(ONE_PER_BACKEND)
def test_a_result_does_not_depend_on_position_or_neighbours(target, name):
    a, b = operands_of(name, 200)
    whole = run_all(target, a, b)
    order = np.random.default_rng(4).permutation(a.size)
    for picked in (order, order[:1], order[1:8], order[8:75], np.full(33, order[75])):
        part = run_all(target, a[picked], b[picked])
        assert_same_outputs(part, {key: result[picked] for key, result in whole.items()}, a[picked], b[picked])


@pytest.mark.parametrize("name", ["float32", "float64"])
@on(ONE_PER_BACKEND)
def test_a_result_does_not_depend_on_layout(target, name):
    a, b = (x[: 45 * 53].reshape(45, 53) for x in operands_of(name, 200))
    strided_a, transposed_b = np.repeat(a, 2, axis=1)[:, ::2], np.asfortranarray(b)
    flat = {key: result.reshape(a.shape) for key, result in run_all(target, a.ravel(), b.ravel()).items()}
    assert_same_outputs(run_all(target, strided_a, transposed_b), flat, a, b)


@on(ONE_PER_BACKEND)
def test_fast_math_stays_near_on_everyday_values(target):
    rng = np.random.default_rng(5)
    a, b = rng.uniform(-1.4, 1.4, 4001).astype(np.float32), rng.uniform(-4, 4, 4001).astype(np.float32)
    results = run_all(target, a, b, fast_math=True)
    assert_each(lambda v: np.testing.assert_allclose(results[str(v)], in_float64(v, a, b), 1e-3, 1e-3), APPROXIMATE)


@pytest.mark.parametrize("variant", APPROXIMATE, ids=str)
def test_records_state_the_contracts_bounds(variant):
    assert variant.record.accuracy.max_ulp == max_ulp(variant.mode.name)

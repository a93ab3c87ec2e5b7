"""Exact modes give the reference's bits on every target."""

from functools import cache

import numpy as np
import pytest

from pwgraph import Graph
from tests.support.bits import assert_same_bits, assert_same_outputs
from tests.support.modes import exact_in, graph_of, traced
from tests.support.targets import ALL, COMPILED, CPU, GPU_TORCH, ONE_PER_BACKEND, REFERENCE, on
from tests.support.values import FLOATS, TYPES, any_size, edges, ordinary, pairs


@cache
def operands_and_expected(name):
    a, b = pairs(name)
    operands = a, b, np.roll(b, 7)
    return operands, REFERENCE.run(graph_of(exact_in(name), compute_data_type=name), *operands)


@pytest.mark.parametrize("name", TYPES)
@on(COMPILED)
def test_every_exact_mode(target, name):
    operands, expected = operands_and_expected(name)
    actual = target.run(graph_of(exact_in(name), compute_data_type=name), *operands)
    assert_same_outputs(actual, expected, *operands)


@pytest.mark.parametrize("name", FLOATS)
@on(ONE_PER_BACKEND)
def test_fast_math_changes_no_exact_mode(target, name):
    operands, expected = operands_and_expected(name)
    actual = target.run(graph_of(exact_in(name), compute_data_type=name, fast_math=True), *operands)
    assert_same_outputs(actual, expected, *operands)


@pytest.mark.parametrize("name", [*FLOATS, "int32", "int64"])
@on([CPU, GPU_TORCH])
def test_floor_mod_alone_whatever_its_neighbours(target, name):
    """A kernel may choose a path for a whole block, so hard pairs come both in runs and scattered among easy ones."""
    a, b = pairs(name, count=1 << 16)
    shuffled = np.random.default_rng(1).permutation(a.size)
    a, b = np.concatenate([a, a[shuffled]]), np.concatenate([b, b[shuffled]])
    graph = traced(lambda g, a, b: a % b)
    assert_same_bits(target.result(graph, a, b), REFERENCE.result(graph, a, b), a, b)


def chain(g, a, b, c):
    product = a * b
    return product + c, c - product, (product + c) / b % c, g.sqrt(abs(a)) * a + b // c, a * a - b * b, a / 3 + b


@pytest.mark.parametrize("name", FLOATS)
@on(ALL)
def test_fusing_changes_no_bit(target, name):
    a, b = pairs(name)
    c = np.roll(a, 11)
    with np.errstate(all="ignore"):
        expected = chain(np, a, b, c)
    for actual, wanted in zip(target.run(traced(chain), a, b, c).values(), expected, strict=True):
        assert_same_bits(actual, wanted, a, b, c)


@pytest.mark.parametrize(
    "names",
    [
        ("float32", "int64"),
        ("float16", "bfloat16"),
        ("int8", "uint8"),
        ("uint32", "int16"),
        ("bool", "float64"),
        ("float8_e4m3fn", "float16"),
    ],
    ids="-".join,
)
@on([CPU, GPU_TORCH])
def test_operands_of_two_types(target, names):
    rng = np.random.default_rng(2)
    a, b = (
        np.concatenate([rng.choice(edges(name), 2001), any_size(name, 2000, rng), ordinary(name, 2000, rng)])
        for name in names
    )
    graph = traced(lambda g, a, b: (a + b, a % b, b // a, a / b, a < b, g.logical_and(a, b), g.binary_select(a, b, b)))
    assert_same_outputs(target.run(graph, a, b), REFERENCE.run(graph, a, b), a, b)


@on(ALL)
def test_each_node_rounds_to_the_declared_types(target):
    a, b = pairs("float16")
    graph = Graph(io_data_type="float16", intermediate_data_type="bfloat16", compute_data_type="float32")
    x, y = graph.tensor(), graph.tensor()
    x * y + x
    with np.errstate(all="ignore"):
        wide = a.astype(np.float32)
        expected = ((wide * b).astype("bfloat16").astype(np.float32) + wide).astype(a.dtype)
    assert_same_bits(target.result(graph, a, b), expected, a, b)

"""On Dask arrays, the chunks change no bit of a reduction."""

import dask.array as da
import numpy as np
import pytest

from pwgraph import Graph, GraphError, NotSupportedError
from tests.support.bits import assert_same_bits
from tests.support.hard_sums import hard_rows, true_sums

CHUNKS = [-1, (7, -1), (-1, 10), (11, 3), ((0, 4, 0, 1000), (30, 0, 1000))]


def chunked(array, chunks):
    if chunks == CHUNKS[-1]:
        chunks = tuple((*sizes[:-1], size - sum(sizes[:-1])) for sizes, size in zip(chunks, array.shape, strict=True))
    return da.from_array(array, chunks)


def function_of(build):
    g = Graph()
    build(g, g.tensor())
    return g.compile("numpy")


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize("name", ["bfloat16", "float64"])
def test_hard_sums(name, chunks):
    rows = hard_rows(name, 61)
    function = function_of(lambda g, x: (g.reduction(x, "add", 1), g.reduction(x, "avg", -1, True)))
    sums, means = function(chunked(rows, chunks))
    assert (sums.shape, sums.dtype, means.shape) == ((len(rows),), rows.dtype, (len(rows), 1))
    assert_same_bits(sums.compute(), true_sums(rows))
    assert_same_bits(means.compute(), true_sums(rows, is_mean=True)[:, None])


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize("name", ["float32", "int16"])
def test_work_before_between_and_after_reductions(name, chunks):
    def build(g, x):
        shifted = x - g.reduction(x, "max", 0) + g.gen_index(x, 1)
        return shifted / g.reduction(shifted, "norm1", 1, True), g.reduction(x, "avg"), g.reduction(x, "min") * 2

    values, function = (np.random.default_rng(0).standard_normal((20, 45)) * 99).astype(name), function_of(build)
    for lazy, expected in zip(function(chunked(values, chunks)), function(values), strict=True):
        assert_same_bits(np.asarray(lazy.compute()), expected)


def test_a_product_of_floats_needs_whole_rows():
    values, function = np.linspace(0.5, 1.5, 24).reshape(4, 6), function_of(lambda g, x: g.reduction(x, "mul", 1))
    assert_same_bits(function(da.from_array(values, (2, -1))).compute(), function(values))
    with pytest.raises(NotSupportedError, match="Rechunk"):
        function(da.from_array(values, 2))


def test_rows_of_unknown_length():
    values = da.arange(20.0, chunks=6)
    assert function_of(lambda g, x: g.reduction(x, "avg"))(values[values > 9]).compute() == 14.5
    greatest = function_of(lambda g, x: g.reduction(x, "max"))
    assert greatest(values[values < 9]).compute() == 8
    with pytest.raises(GraphError, match="no elements"):
        greatest(values[values > 99]).compute()


def test_errors_come_before_anything_is_computed():
    with pytest.raises(GraphError, match="no elements"):
        function_of(lambda g, x: g.reduction(x, "max"))(da.ones(0))
    with pytest.raises(NotSupportedError, match="masked"):
        function_of(lambda g, x: g.reduction(x, "add"))(da.ma.masked_array(da.ones(3), mask=True))

"""Graphs with more nodes, arrays or numbers than one kernel holds."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from pwgraph import Graph
from pwgraph._codegen.layout import gpu_layout
from pwgraph._codegen.render import Dialect, render
from tests.support.bits import assert_same_bits
from tests.support.kernels import kernels_of
from tests.support.modes import traced
from tests.support.targets import ALL, CPU, GPU_CUPY, GPU_TORCH, ONE_PER_BACKEND, on
from tests.support.values import maker


def long_chain(g, a, b):
    """An early result and both inputs are read again at the very end."""
    x = early = a * b
    for _ in range(160):
        x = x * 3 + b
    return x - early + a


@on(ALL)
def test_a_long_chain(target):
    new = maker("int32")
    a, b = new(33, 20), new(20)
    assert_same_bits(target.result(traced(long_chain), a, b), long_chain(None, a, b))


@on([CPU, GPU_TORCH, GPU_CUPY])
def test_a_long_chain_in_place(target):
    new = maker("int32")
    a, b = new(33, 20), new(20)
    x = target.put(a)
    traced(long_chain).compile(target.backend)(x, target.put(b), out=x)
    assert_same_bits(x, long_chain(None, a, b))


@on([CPU, GPU_TORCH])
def test_explain_counts_the_kernels(target):
    a = target.put(maker("int32")(5))
    assert any(note.endswith(" kernels") for note in traced(long_chain).compile(target.backend).explain(a, a).notes)


def weighted_sum(values):
    total = values[0]
    for value in values[1:]:
        total = total * 3 + value
    return total


@on(ONE_PER_BACKEND)
def test_many_inputs(target):
    new, graph = maker("int32"), Graph()
    arrays = [new(5, 4, 3, 2).T if index % 2 else new(2, 3, 4, 5) for index in range(140)]
    weighted_sum([graph.tensor() for _ in arrays])
    assert_same_bits(target.result(graph, *arrays), weighted_sum(arrays))


@on(ONE_PER_BACKEND)
def test_many_numbers(target):
    graph, values = Graph(), [maker("int32")(77), *range(600)]
    weighted_sum([graph.tensor() for _ in values])
    assert_same_bits(target.result(graph, *values), weighted_sum(values))


@on(ONE_PER_BACKEND)
def test_many_outputs_that_feed_each_other(target):
    def steps(g, a):
        results = [a + a]
        while len(results) < 130:
            results.append(results[-1] + a)
        return results

    a = maker("float32")(301)
    for actual, expected in zip(target.run(traced(steps), a).values(), steps(None, a), strict=True):
        assert_same_bits(actual, expected)


@on(ONE_PER_BACKEND)
def test_an_index_and_narrow_values_cross_a_cut(target):
    def crossing(index, a, b):
        mask, half = a > b, a * b
        return mask, half, long_chain(None, index, index)

    def outputs(g, a, b):
        index = g.gen_index(b, 0)
        mask, half, late = crossing(index, a, b)
        return g.binary_select(g.cast(half, "float64"), g.cast(late + index, "float64"), mask)

    new, index = maker("float16"), np.arange(20)
    a, b = new(7, 20), new(20)
    mask, half, late = crossing(index, a, b)
    assert_same_bits(target.result(traced(outputs), a, b), np.where(mask, half, late + index))


@pytest.mark.parametrize("rank", [6, 12, 20])
@pytest.mark.parametrize("kind", ["indices", "tables"])
def test_a_kernels_arguments_stay_within_the_4_kib_that_every_gpu_takes(kind, rank):
    graph = Graph()
    for index in range(60):
        x = as_strided(np.zeros(256, np.float16), (2,) * rank, range(2, 2 * rank + 1, 2))  # no two axes merge
        for _ in range(1 if kind == "indices" else rank // 2 + 2):
            x = graph.gen_index(x, index % rank) if kind == "indices" else graph.swish(x, 1.7)
    for kernel in kernels_of(graph):
        layout = gpu_layout(kernel)
        kernel = render(kernel.ir, layout.kind, Dialect.CUDA)
        assert 8 * (kernel.word_arguments + len(layout.words()) + len(kernel.fixed)) <= 4096

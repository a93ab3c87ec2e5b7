"""Which nodes share a kernel, and that any mix of reductions and pointwise nodes gives the definition's bits."""

import random

import numpy as np
import pytest

from pwgraph import Graph
from tests.support.bits import assert_same_bits, assert_same_outputs
from tests.support.targets import CPU, GPU_TORCH, REFERENCE, on

SIZES = (5, 5, 70)
"""Two are equal, so a reduction's result also broadcasts along an axis that it did not come from."""


def random_graph(seed):
    choose, g = random.Random(seed), Graph()
    shapes = [SIZES, (5, 1, 70), (70,), (5, 1)]
    values = {g.tensor(list(shape)): shape for shape in shapes}
    while len(values) < 13:
        a, b = choose.choices(list(values), weights=range(1, len(values) + 1), k=2)
        kind, rank = choose.random(), len(values[a])
        if kind < 0.4:
            axes = choose.sample(range(rank), choose.randint(min(rank, 1), min(rank, 2)))
            result = g.reduction(a, choose.choice(["add", "avg", "max"]), axes, choose.random() < 0.6)
        elif kind < 0.5 and rank:
            result = g.cast(g.gen_index(a, choose.randrange(rank)), "float32") - a
        elif all(1 in pair or pair[0] == pair[1] for pair in zip(values[a][::-1], values[b][::-1], strict=False)):
            result = choose.choice([g.add, g.sub, g.min])(a, b * 0.75)
        else:
            continue
        values[result] = tuple(result.get_dim())
    return g, [np.random.default_rng(seed).standard_normal(shape).astype("f4") for shape in shapes]


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs(target, seed):
    graph, inputs = random_graph(seed)
    if target is not REFERENCE:
        assert_same_outputs(target.run(graph, *inputs), REFERENCE.run(graph, *inputs))
    else:
        assert [x.shape for x in target.run(graph, *inputs).values()] == [
            graph._frozen().dims()[value] for value in graph._frozen().program.outputs
        ]


def test_few_long_rows_are_cut_into_chunks_with_a_kernel_for_each_pass(target):
    g = Graph()
    x = g.tensor()
    centred = x - g.reduction(x, "avg", -1, True)
    centred / g.reduction(centred, "norm2", -1, True)
    values = np.random.default_rng(0).standard_normal((2, 70_001)).astype("f4")
    assert_same_outputs(target.run(g, values), REFERENCE.run(g, values))
    kernels = g.explain({"input_0": target.put(values)}, backend=target.backend).kernels
    assert len(kernels) == (1 if target is REFERENCE else 3)


@pytest.mark.needs("cpu")
def test_a_long_chain_of_reductions_is_cut_into_kernels_of_bounded_size():
    def chain(steps):
        g = Graph()
        x = g.tensor()
        for _ in range(steps):
            x = x - g.reduction(x, "max", -1, True) * 0.5
        return g

    values = np.random.default_rng(0).integers(0, 99, (3, 40)).astype("f8")
    short, long = (chain(steps).explain({"input_0": values}, backend="cpu") for steps in (60, 240))
    assert len(long.source) < 5 * len(short.source)
    assert_same_outputs(CPU.run(chain(14), values), REFERENCE.run(chain(14), values))


@pytest.mark.needs("cpu")
def test_more_inputs_than_one_kernel_takes():
    g = Graph()
    g.reduction(sum(g.tensor() for _ in range(60)), "max", 0)
    inputs = list(np.random.default_rng(0).integers(0, 99, (60, 4, 3), "i4"))
    assert_same_outputs(CPU.run(g, *inputs), REFERENCE.run(g, *inputs))


@pytest.mark.needs("cpu")
def test_a_new_batch_size_needs_no_new_kernel():
    g = Graph()
    x = g.tensor()
    x / g.reduction(x, "norm2", -1, True)
    sources = {g.explain({"input_0": np.ones((rows, 512), "f4")}, backend="cpu").source for rows in range(2, 3000, 37)}
    assert len(sources) == 1


@on([CPU, GPU_TORCH])
def test_more_than_two_to_the_31_elements(target):
    g = Graph()
    g.reduction(g.tensor() * g.tensor(), "add")
    column, row = np.arange(1, 32_770, dtype="f4")[:, None], np.resize(np.float32([1, 2, 4]), 65_537)
    expected = np.float32(sum(map(int, column[:, 0])) * sum(map(int, row)))
    assert_same_bits(target.result(g, column, row), np.asarray(expected))

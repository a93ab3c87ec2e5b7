"""NumPy's and torch's functions add nodes to a graph, under the graph's own type rules."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pwgraph import Graph, GraphError
from tests.support.bits import assert_same_bits

X = np.float32([-2.5, -0.0, 0.5, 3, np.nan])

SAME_GRAPH = {
    "ufunc": (lambda x: np.exp(x), lambda g, x: g.exp(x)),
    "torch function": (lambda x: F.silu(x), lambda g, x: g.swish(x)),
    "method": (lambda x: x.sigmoid(), lambda g, x: g.sigmoid(x)),
    "where": (lambda x: np.where(x > 0, x, 7), lambda g, x: g.binary_select(x, 7, g.cmp_gt(x, 0))),
    "astype": (lambda x: x.astype(np.int8), lambda g, x: g.cast(x, "int8")),
    "round": (lambda x: np.round(x), lambda g, x: g.round(x)),
    "a half is no square root": (lambda x: np.power(x, 0.5), lambda g, x: g.pow(x, 0.5)),
    "array on the left": (lambda x: X % x, lambda g, x: g.floor_mod(X, x)),
    "array left of a comparison": (lambda x: np.less(X, x), lambda g, x: g.cmp_gt(x, X)),
    "scalar on the left": (lambda x: np.float32(2) - x, lambda g, x: g.sub(np.float32(2), x)),
}


@pytest.mark.parametrize("name", SAME_GRAPH)
def test_a_spelling_builds_the_graph_that_the_methods_do(name):
    spelt, built = SAME_GRAPH[name]
    first, second = Graph(), Graph()
    spelt(first.tensor())
    built(second, second.tensor())
    assert first.to_json() == second.to_json()


def test_the_types_are_the_graphs():
    g = Graph()
    np.exp(g.tensor())
    assert g.compile()(np.int8([1])).dtype == np.float64  # NumPy gives float16.


def test_a_formula_that_depends_on_the_dtype_needs_it_declared():
    g = Graph()
    with pytest.raises(GraphError, match="Declare the inputs' data_type"):
        np.nan_to_num(g.tensor())
    g = Graph()
    np.clip(np.nan_to_num(g.tensor(data_type="float32")), -1, 1)
    assert_same_bits(g.compile()(X), np.clip(np.nan_to_num(X), -1, 1))


def test_a_numpy_scalar_left_of_a_comparison_is_saved():
    g = Graph()
    _ = np.float32(0.5) < g.tensor(name="x")
    assert_same_bits(Graph.from_json(g.to_json()).execute({"x": X}), X > 0.5)


@pytest.mark.parametrize("operator", ["+", "-", "/", "//", "%", "**", "<", "=="])
def test_a_torch_tensor_on_the_left_is_bound(operator):
    g, left = Graph(), torch.tensor([-7.0, 2.0])
    eval(f"left {operator} x", {"left": left, "x": g.tensor()})
    assert_same_bits(g.compile()(2.0), eval(f"left {operator} 2.0"))


@pytest.mark.parametrize("operator", ["+", "-", "*", "/", "//", "%", "**"])
def test_a_masked_array_on_the_left_is_bound(operator):
    g, left = Graph(), np.ma.array([-7.0, 2.0], mask=[False, True])
    eval(f"left {operator} x", {"left": left, "x": g.tensor()})
    assert g.compile()(2.0).tolist() == [eval(f"(-7.0) {operator} 2.0"), None]


def test_nothing_is_written_in_place():
    g, array, tensor = Graph(), np.ones(2), torch.ones(2)
    x = g.tensor()
    with pytest.raises(GraphError, match="write nothing in place"):
        np.exp(x, out=array)
    total = tensor
    total += x
    assert_same_bits(g.compile()(2.0), tensor + 2)
    assert tensor.tolist() == array.tolist() == [1, 1]

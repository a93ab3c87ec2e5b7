"""The IR carries dtypes and symbolic shapes, and nothing in it but ops decides a result."""

import numpy as np
import pytest
import torch

from pwgraph import DataType, Graph, GraphError, fuse
from pwgraph._ir import Builder, Sizes, ValueType
from pwgraph._ir.gradient import pullback
from pwgraph._ir.printer import node_lines
from pwgraph._ops import ops

F16, F32 = DataType.FLOAT16, DataType.FLOAT32


def test_the_builder_inserts_casts_merges_equal_nodes_and_drops_dead_ones():
    builder = Builder()
    x, y = builder.input(ValueType(F16, 2)), builder.input(ValueType(F32, 1))
    builder.apply(ops.EXP, [y], F32)
    total = builder.apply(ops.ADD, [x, y], F32)
    assert builder.apply(ops.ADD, [x, y], F32) == total
    ir = builder.finish([x, y], [builder.apply(ops.CMP_LT, [total, y], F32)])
    assert node_lines(ir, Sizes(ir, [(4, 1), (3,)]).shape) == [
        "v0: float16[4, 1] = input()",
        "v1: float32[3] = input()",
        "v2: float32[4, 1] = cast(v0)",
        "v3: float32[4, 3] = add(v2, v1)",
        "v4: bool[4, 3] = cmp_lt(v3, v1)",
    ]
    assert Sizes(ir, [(1, 7), (1,)]).outputs == [(1, 7)]
    with pytest.raises(GraphError, match="add: cannot broadcast") as caught:
        Sizes(ir, [(4, 2), (3,)])
    assert caught.value._node == 3


def test_no_gradient_passes_stop_gradient():
    builder = Builder()
    x, y = builder.input(ValueType(F32, 1)), builder.input(ValueType(F32, 1))
    product = builder.apply(ops.MUL, [builder.forward(ops.STOP_GRADIENT, x), y], F32)
    found = pullback(builder.finish([x, y], [product]), [True, True], [True], [[True], [True]])
    assert found.gradients == {0: None, 1: 0}


@pytest.mark.parametrize("name", ["", "<unrecorded>", "<detached>"])
def test_a_name_changes_no_gradient(name):
    g = Graph()
    g.identity(g.mul(g.tensor(), g.tensor(), name=name), name=name)
    x, y = torch.tensor([2.0], requires_grad=True), torch.tensor([3.0], requires_grad=True)
    assert torch.autograd.grad(g.compile()(x, y).sum(), [x, y]) == (3, 2)


def test_a_new_shape_builds_no_ir():
    g = Graph("new shapes")
    g.tensor() % g.tensor()
    f = g.compile("numpy")
    for size in range(1, 6):
        f(np.ones(size), np.ones(size))
    assert f._executable.specialize.cache_info().misses == f._executable.lower.cache_info().misses == 1


@pytest.mark.needs("cpu")
def test_a_costly_value_is_computed_over_its_own_shape():
    f = fuse(lambda x, column: x * np.tanh(np.exp(column)), backend="cpu")
    x, column = np.random.default_rng(0).normal(size=(512, 256)), np.linspace(-3, 3, 512)[:, None]
    assert f.explain(x, column).kernels == ("over [512, 1]: v2, v3", "over [512, 256]: v4")
    in_one_loop = f(x, np.broadcast_to(column, x.shape).copy())
    assert f(x, column).tobytes() == in_one_loop.tobytes()

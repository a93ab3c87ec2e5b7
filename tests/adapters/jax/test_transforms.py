"""JAX's transforms, alone and nested. torch's transforms of the same function give the bits to expect."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import pwgraph
from pwgraph import NotSupportedError
from pwgraph._runtime import transforms
from tests.support.bits import assert_same_bits

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((4, 3), np.float32), RANDOM.standard_normal(3, np.float32)
TORCH = SimpleNamespace(**vars(torch.func), jit=lambda f: f, checkpoint=lambda f: f)


def scaled(x, w):
    return x * w / ((x * x).mean(-1, keepdims=True) + 0.3)


def total(f):
    return lambda *arrays: pwgraph.fuse(lambda y: y.sum(), backend=f.backend)(f(*arrays))


def fused(function, backend):
    f = pwgraph.fuse(function, backend=backend)
    f.backend = backend
    return f


def assert_same_trees(actual, expected):
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert isinstance(ours, jax.Array)
        assert_same_bits(np.asarray(ours), np.asarray(theirs))


def assert_close_trees(actual, expected):
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        "t.grad(total(f), (0, 1))(x, w)",
        "t.grad(t.checkpoint(total(f)), 1)(x, w)",
        "t.jvp(f, (x, w), (x, w))",
        "t.jvp(lambda w: f(x, w), (w,), (w,))",
        "t.vmap(f, (1, 0), 1)(x, w)",
        "t.vmap(t.vmap(f, (None, 0)), (0, None))(x, x)",
        "t.vmap(t.grad(total(f), 1), (0, None))(x, w)",
        "t.vjp(t.vmap(f, (0, None)), x, w)[1](x)",
        "t.jacfwd(t.jacrev(total(f), 1), 0)(x, w)",
        "t.jacrev(t.jacrev(total(f), 0), 1)(x, w)",
        "t.jacrev(t.jacfwd(total(f), 1), 0)(x, w)",
    ],
)
def test_a_transform_has_the_bits_that_it_has_in_torch(expression, backend):
    def run(t, backend):
        return eval(f"lambda x, w: {expression}", {"t": t, "f": fused(scaled, backend), "total": total})

    expected = run(TORCH, "numpy")(torch.from_numpy(X), torch.from_numpy(W))
    for wrap in [jax.jit] if "jac" in expression else [jax.jit, lambda f: f]:
        assert_same_trees(wrap(run(jax, backend))(jnp.asarray(X), jnp.asarray(W)), expected)


def test_loops_and_branches(backend):
    def run(f, x, w):
        last, each = jax.lax.scan(lambda carry, row: (f(row, carry), f(carry, row)), w, x)
        return jax.lax.cond(w[0] > 0, f, lambda x, w: f(x, -w), each, last).sum()

    def derived(f):
        return jax.jit(jax.vmap(jax.value_and_grad(lambda x, w: run(f, x, w), (0, 1)), (None, 0)))(X, X)

    assert_close_trees(derived(fused(scaled, backend)), derived(scaled))


def test_tangents_that_have_been_batched_can_be_transposed(backend):
    def derived(f):
        g = jax.custom_jvp(f)
        g.defjvp(lambda primals, tangents: jax.jvp(f, primals, tangents))
        return jax.jit(jax.grad(lambda x, w: jax.vmap(g, (0, None))(x, w).sum(), (0, 1)))(X, W)

    assert_close_trees(derived(lambda x, w: fused(scaled, backend)(x, w)), derived(scaled))
    with pytest.raises(NotSupportedError, match="not known to be linear"):
        jax.linear_transpose(lambda x: fused(scaled, backend)(x, W), X)(X)


def test_integers_have_no_derivatives(backend):
    def parts(x, n, unused):
        return x > 0, x * n, n * 2, (n * 1.5).astype("float32")

    def derived(f):
        arrays, nothing = (W, np.int32([1, 2, 3]), W), np.zeros(3, jax.dtypes.float0)
        return jax.jvp(f, arrays, (W, nothing, W))[1], jax.vjp(f, *arrays)[1]((nothing, W, nothing, W))

    for ours, theirs in zip(*(jax.tree.leaves(derived(f)) for f in (fused(parts, backend), parts)), strict=True):
        assert ours.dtype == theirs.dtype and (ours.dtype == jax.dtypes.float0 or np.array_equal(ours, theirs))
    assert_same_trees(jax.grad(total(fused(pwgraph.floor, backend)))(W), np.zeros_like(W))


def test_an_output_without_the_batch_and_an_empty_batch(backend):
    def both(x, w):
        return x * w, w + 1

    for x in (X, X[:0]):
        assert_same_trees(jax.vmap(fused(both, backend), (0, None), (0, None))(x, jnp.asarray(W)), both(x, W))


def test_a_graph_with_declared_shapes(backend):
    g = pwgraph.Graph()
    g.floor_mod(g.tensor(name="x", dim=[3], data_type="float32"), 0.3)
    f = g.compile(backend)
    assert_same_trees(jax.jit(jax.vmap(f))(X), X % np.float32(0.3))
    for transform in (jax.jit, jax.vmap, jax.grad):
        with pytest.raises(pwgraph.GraphError, match=r"declared with dim \(3,\)"):
            transform(f)(X.T)


def test_a_graph_that_is_built_on_tracers(backend):
    def built(x):
        g = pwgraph.Graph()
        g.mul(g.abs(x), x)
        return g.execute(backend=backend)

    with jax.checking_leaks():
        assert_same_trees(jax.jit(jax.vmap(jax.grad(built)))(W), 2 * abs(W))


def test_a_repeated_step_derives_and_compiles_nothing(backend, monkeypatch):
    f, x = fused(lambda x, k: (x * x * k).sum(), backend), jnp.asarray(W)
    for k in range(12):
        jax.grad(f)(x, float(k))
    with monkeypatch.context() as patch:
        for name in ("pullback", "pushforward"):
            patch.setattr(transforms, name, None)
        patch.setattr("pwgraph._adapters.jax.primitive.call_kernels", None)
        found = {k: jax.grad(f)(x, k) for k in (1.0, 16.0, 32.0)}
    for k, gradient in found.items():
        assert_same_trees(gradient, 2 * W * k)


@pytest.mark.needs("cpu")
def test_a_training_step_has_the_bits_of_torchs(device):
    @pwgraph.fuse
    def loss(w, x):
        return ((pwgraph.tanh(x * w) - 0.25) ** 2).mean()

    update = pwgraph.fuse(lambda w, gradient, rate: w - rate * gradient)

    def step(t):
        return t.jit(lambda w, x, rate: update(w, t.grad(loss)(w, x), rate))

    ours, theirs, jitted = jnp.asarray(W), torch.from_numpy(W), step(jax)
    for rate in (0.5, 0.3, 0.1):
        ours, theirs = jitted(ours, X, rate), step(TORCH)(theirs, torch.from_numpy(X), rate)
    assert_same_trees(ours, theirs)
    assert not np.array_equal(ours, W)


@pytest.mark.parametrize(
    "function", [lambda x, b: abs(x) * b, lambda x, b: x.clip(0, b), lambda x, b: x.clip(min=0) * b]
)
def test_gradients_at_kinks_are_those_of_jax(function, backend):
    def gradients(f):
        return jax.grad(lambda x, b: f(x, b).sum(), (0, 1))(jnp.float32([0, 2, -1, 1, 3]), jnp.float32([2]))

    for got, expected in zip(gradients(pwgraph.fuse(function, backend=backend)), gradients(function), strict=True):
        assert got.tolist() == expected.tolist()

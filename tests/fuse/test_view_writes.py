"""Views together with writes, torch's modes and other libraries' arrays. Each program is called three times."""

import contextlib

import dask.array as da
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch

import pwgraph
from pwgraph import GraphError
from tests.fuse.support import described, function_with_body

fuse = pwgraph.fuse(backend="numpy")


def function_of(statements, parameters="x"):
    scope = {"np": np, "torch": torch, "no_grad": torch.no_grad, "contextlib": contextlib}
    return function_with_body(parameters, statements.replace("; ", "\n "), **scope)


@pytest.mark.parametrize(
    "statements",
    [
        "with no_grad(): m = x[1:].max(); return x[1:] * m + x[0]",
        "with no_grad(): v = x[1:]; return v * 3 + x[:3]",
        "with no_grad(): v = x.view(2, 2); return v * x.view(2, 2)",
        "with no_grad(): v, w = x[...], (x * 2).squeeze(); return v * w * x",
        "y = x * 2; with no_grad(): v = y.contiguous(); return v * 3 + x",
        "with no_grad(): x[1:] *= 2; return x[1:] * 3 + x[:3]",
        "x.data[0] = 0; return x * 3",
        "x.detach()[1:] += 1; return x[:2] * 3",
        "b[:2] = x[:2]; return x * (2 if b.requires_grad else 3)",
        "b[:2] = x[:2] * 2; b[2:] = x[2:] * 3; return x * 1",
        "return x.view(torch.float32) * x",
        "v = b.view(2, 2).t().to(memory_format=torch.contiguous_format); v += 1; return x * b",
        "v = b[:]; b.data = b + 2; return v + x",
    ],
)
def test_gradients(statements):
    function = function_of(statements, "x, b")
    fused = fuse(function)

    def outcome(each):
        leaf, buffer = torch.arange(1.0, 5.0, requires_grad=True), torch.zeros(4)
        result = each(x := leaf * 1, buffer)
        return described([result, x, buffer, *torch.autograd.grad(result.sum() + (buffer * 5).sum(), leaf)])

    assert [outcome(fused) for _ in range(3)] == [outcome(function)] * 3


def test_a_write_to_a_view_under_torch_func():
    function = function_of("x[0] *= 2; return x[1] * w", "x, w")
    found = [torch.func.grad(lambda a, f=f: f(a * 1, a).sum())(torch.ones(2, 3)) for f in (fuse(function), function)]
    assert torch.equal(*found)


@pytest.mark.parametrize(
    ("statements", "make"),
    [
        ("s = x[()]; x += 1; return s + 0", lambda: np.array(1.0)),
        ("a = x[:]; a += 1; return x + 0", lambda: pd.Series([1.0, 2.0])),
        ("a, b = x.astype('f8', copy=False), x.squeeze(); a += 1; b += 1; return a", lambda: pd.Series([1.0, 2.0])),
        ("a = np.real(x); x += 1; return a", lambda: pd.Series([1.0, 2.0])),
        ("return np.isclose(x, [1, 3]) + np.average(x, 0, [1, 3])", lambda: np.ones(2)),
        ("y = x.T.copy(); y.reshape(-1)[1] = 99; return y", lambda: np.ones((2, 3))),
        ("x[0] = x[1:] * 2; x[1] = [x[0, 0], 7, x.sum()]; return x", lambda: np.ones((2, 3))),
        ("x[:] = [2**60 + 1, 0.5]; return x", lambda: np.ones(2, np.int64)),
        ("return np.float64(x) * 2", lambda: np.ma.array([1, 2], mask=[True, False], dtype="f4")),
        ("return np.float32(x) + np.ones(2, dtype=np.float32)", lambda: np.ones(2)),
        ("y = x * 2; with contextlib.suppress(AttributeError): y.name = 'y'; return y", lambda: np.ones(2)),
        ("y = x * 2; for _ in range(300): y = y.reshape(-1, 2).reshape(-1); y[1] = 0; return y", lambda: np.ones(4)),
    ],
)
def test_values(statements, make):
    function = function_of(statements)
    fused = fuse(function)

    def outcome(each):
        result = each(x := make())
        return described([np.ma.filled(each, 0) if np.ma.isMA(each) else np.asarray(each) for each in (result, x)])

    assert [outcome(fused) for _ in range(3)] == [outcome(function)] * 3


@pytest.mark.parametrize(
    "statement",
    [
        *("y[1:] = x[:-1]", "y[0] = 9", "y[1:] += 1", "v = y[1:]; v += 1"),
        *(
            f"{x}[0] = 9"
            for x in ("y.real", "y.conj()", "y.view()", "y.astype(y.dtype)", "(+y)", "y.reshape(4)", "y[:]")
        ),
    ],
)
def test_assignment_to_a_dask_result(statement):
    function, x = function_of(f"y = x * 2; {statement}; return y"), da.arange(4.0, chunks=3)
    assert described(fuse(function)(x).compute()) == described(function(x).compute())


@pytest.mark.parametrize(
    ("statements", "x", "message"),
    [
        ("x[0] = 7; return x[1] + 0", torch.arange(5.0).unfold(0, 3, 1), "overlaps itself"),
        ("b = x[1:].view('i4'); x[...] = 0; return b + 0", np.ones(3, "f4"), "another type or class"),
        ("x.data = x * 2; v = x[1:]; x.data = x * 3; return v + 0", torch.ones(3), r"\.data of a view"),
        ("y = x * 2; y[0] = 1; return y", jnp.ones(2), "JAX array's items"),
        ("return np.concatenate([x, 1.0], axis=None)", np.ones(2, "f4"), "bare Python number"),
        ("x.shape = (1, 2)", np.ones(2), r"array's \.shape"),
        ("return x.reshape(np.array([1, 2]))", np.ones(2), "must be Python integers"),
    ],
)
def test_refusals(statements, x, message):
    before = np.asarray(x).copy()
    with pytest.raises(GraphError, match=message):
        fuse(function_of(statements))(x)
    assert np.array_equal(x, before)

"""Indexing by a boolean mask."""

import numpy as np
import pytest
import torch

import pwgraph
from pwgraph import GraphError
from tests.fuse.support import described, function_with_body

X = np.float32([[-2, 0, 3], [4, -5, 6]])
ROWS = np.array([True, False])


def function_of(statements):
    text = f"y, m = x * 2, x > t; {statements}; return y, x"
    return function_with_body("x, t", text, ROWS=ROWS, COLUMNS=np.array([True, False, True]))


@pytest.mark.parametrize("convert", [np.array, torch.tensor], ids=["numpy", "torch"])
@pytest.mark.parametrize(
    "statements",
    [
        "y[m] = x[m] ** 2 + t",
        "y[x > t] = x[x > t] / 4; y[~m] -= 1",
        "x[m] *= y[m]",
        "part = x[m]; part += 1; y[m] = part; y[m] += x.max()",
        "y[x[:, 0] > t] = x[x[:, 0] > t] * x[0]",
        "y[..., m[0]] = -x[..., m[0]]",
        "y[m[:, 0], 1] = x[m[:, 0], 2]",
        "y[m[:, 0]] = x[0]",
        "y[x[:, 0] > 0] = x[x[:, 0] > 0] * x[0, 2]",
        "y[1, m[0]] = x[0][m[0]]",
        "y[ROWS] = x[ROWS] + 1; y[:, COLUMNS] += 2",
        "y = y[m].sum()",
        "y = (-abs(y) * 0)[m].sum()",
    ],
)
def test_a_selection_gives_the_plain_functions_results(statements, convert):
    function = function_of(statements)
    fused = pwgraph.fuse(function, backend="numpy")
    for threshold in (0.0, 3.5, 3.5, 9.0):
        ours, theirs = fused(convert(X), threshold), function(convert(X), threshold)
        if "* 0" in statements:  # The libraries start a sum from +0.0.
            assert np.signbit(np.asarray(ours[0])) == (threshold < 9)
        else:
            assert described(ours) == described(theirs)


def test_elements_that_are_left_out_reach_no_gradient():
    def f(x, weight):
        y, m = torch.zeros_like(x), x > 0
        y[m] = torch.log(x[m]) * weight + torch.sqrt(x[m])
        return y + (1 / x[m] * weight).sum()

    found = []
    for each in (f, pwgraph.fuse(f, backend="numpy")):
        inputs = torch.tensor(X, requires_grad=True), torch.tensor(2.0, requires_grad=True)
        first = torch.autograd.grad(each(*inputs).sum(), inputs, create_graph=True)
        found.append([*first, *torch.autograd.grad(first[0].sum(), inputs)])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("y = x[m]", "returning x"),
        ("y = x[m].mean()", "this reduction of x"),
        ("y = x[m].var()", r"of x\[mask\] cannot be fused"),
        ("y = y * len(x[m])", "the shape of x"),
        ("y = x[m][0]", r"x\[mask\] cannot be fused"),
        ("y[m] = x[x > t + 1]", "same mask"),
        ("y[m] = x[m] + x[0]", "same mask"),
        ("y[m] = x[0]", "same mask"),
        ("y[0] = x[m]", "a write to a whole array"),
        ("y[m[0]] = 0", r"expected a mask of shape \(2,\), got \(3,\)"),
        ("y[0, None, m[0]] = 0", "this index cannot be fused"),
    ],
)
def test_what_depends_on_the_number_of_selected_elements_is_refused(statements, message):
    with pytest.raises(GraphError, match=message):
        pwgraph.fuse(function_of(statements), backend="numpy")(X.copy(), 0.0)


def test_masks_that_were_equal_are_compared_again():
    def f(x, first, second):
        y = x * 0
        y[x > first] = x[x > second]
        return y

    fused = pwgraph.fuse(f, backend="numpy")
    assert described(fused(X, 1.0, 1.0)) == described(f(X, 1.0, 1.0))
    with pytest.raises(GraphError, match="same mask"):
        fused(X, 1.0, 4.0)


def test_the_mask_of_an_index_does_not_reach_the_array():
    def clear(x, y):
        x[y > 0] = 0
        return x

    fused = pwgraph.fuse(clear, backend="numpy")
    for mask in ([0, 0, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0]):
        x, y = np.ma.array([1.0, 2.0, 3.0]), np.ma.array([1.0, 1.0, -1.0], mask=mask)
        assert fused(x, y).tolist() == clear(np.ma.array([1.0, 2.0, 3.0]), y).tolist() == [0, 0, 3]

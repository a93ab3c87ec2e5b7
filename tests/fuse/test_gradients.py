"""Gradients pass through a fused function where they pass through the plain one, and nowhere else."""

import functools

import pytest
import torch

import pwgraph
from pwgraph import GraphError

fuse = functools.partial(pwgraph.fuse, backend="numpy")


def constant_scale(x, y):
    with torch.no_grad():
        scale = x * 2 + y.clone()
    return scale * x


def clamped_leaf(x, y):
    with torch.no_grad():
        x.clamp_(0, 1)
    return x * y


def clamped_result(x, y):
    z = x * y
    z.data.clamp_(0, 1)
    return z * x


def written_after_detach(x, y):
    z = x + y
    alias = z.detach()
    z += 1
    return alias * x


@torch.no_grad()
def step(x, y):
    x -= 0.5 * y
    return y * 2


def step_through_data(x, y):
    x.data -= 0.5 * y.data
    y.data = y.data * 2
    return torch.ones_like(x.data, device=x.device)


def ties(x, y):
    return torch.fmax(x, y) + 3 * torch.fmin(x, y)


def outcome(function):
    x, y = torch.tensor([[-3, 0.5, 2], [1, 0.5, -4]]).unbind()
    x, y = x.clone().requires_grad_(), y.clone().requires_grad_()
    result = function(x, y)
    if result.requires_grad:
        result.sum().backward()
    return [None if t is None else (t.tolist(), t.requires_grad, t.is_leaf) for t in (result, x, y, x.grad, y.grad)]


@pytest.mark.parametrize(
    "function", [constant_scale, clamped_leaf, clamped_result, written_after_detach, step, step_through_data, ties]
)
@pytest.mark.parametrize("first_mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_gradients_are_the_plain_function_s(function, first_mode):
    ours = fuse(function)
    with first_mode():
        ours(torch.ones(3), torch.ones(3))
    assert outcome(ours) == outcome(function)


def test_a_custom_backward_is_not_dropped():
    class Rounded(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

        @staticmethod
        def backward(ctx, gradient):
            return gradient

    with pytest.raises(GraphError, match="its own backward"):
        fuse(lambda x: Rounded.apply(x) * 2)(torch.ones(3, requires_grad=True))


def test_a_result_that_no_gradient_reaches_requires_none():
    @fuse
    def step(x, mean, count):
        square = x * x
        count += 1
        return square, 0.5 * mean + square.detach()

    x, mean, count = torch.ones(2, requires_grad=True), torch.zeros(2), torch.zeros(2)
    for _ in range(2):
        square, mean = step(x, mean, count)
        square.sum().backward()
        assert not mean.requires_grad and not count.requires_grad
    assert (x.grad.tolist(), mean.tolist()) == ([4, 4], [1.5, 1.5])


def unrecorded_sum(x, y):
    total = y * 2
    with torch.no_grad():
        total += x
    return total


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: torch.zeros_like(x),
        lambda x, y: (x > 0).float(),
        lambda x, y: torch.where(x > 0, y, 0),
        lambda x, y: x.long() * y,
        unrecorded_sum,
    ],
)
def test_no_gradient_passes_through_a_shape_a_condition_or_an_integer(function):
    x, y = torch.ones(2, requires_grad=True), torch.full((2,), 3.0)
    result, doubled = fuse(lambda x, y: (function(x, y), x * 2))(x, y)
    assert (result.tolist(), result.requires_grad, doubled.requires_grad) == (function(x, y).tolist(), False, True)


@pytest.mark.parametrize("asked", ["x[1:]", "x[1:].view(-1)[0]", "x.detach()[1:]", "x[1:].data", "y", "y * 2", "x * 2"])
def test_requires_grad_while_gradients_are_off(asked):
    scope = {"torch": torch}
    exec(f"def body(x):\n y = x * 2\n with torch.no_grad(): x + 1; return y, ({asked}).requires_grad", scope)
    for x in (torch.ones(3, requires_grad=True), torch.ones(3)):
        assert fuse(scope["body"])(x)[1] is scope["body"](x)[1]

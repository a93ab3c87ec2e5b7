"""A backward pass from some of a call's results reaches only what they depend on."""

import functools
import itertools
from unittest import mock

import pytest
import torch

import pwgraph
from pwgraph._adapters.torch.gradients import Backward

fuse = functools.partial(pwgraph.fuse, backend="numpy")


def leaves(count):
    return [torch.tensor([1.0, n + 2], dtype=torch.float64, requires_grad=True) for n in range(count)]


def independent(a, b, c):
    return a * 2, b * b, c > 0


def nested(a, b, c):
    total = a + b
    return total * 2, total * c, c.detach() * 2


def overlapping(a, b, c):
    return a * b, b * c, c * c * 3


@pytest.mark.parametrize("body", [independent, nested, overlapping])
@pytest.mark.parametrize("used", [(0,), (1,), (0, 1), (1, 2), (0, 1, 2)])
def test_the_same_hooks_get_the_same_gradients(body, used):
    def run(function):
        inputs, seen = leaves(3), []
        for n, x in enumerate(inputs):
            x.register_hook(lambda gradient, n=n: seen.append((n, gradient.tolist())))
        results = function(*inputs)
        for _ in range(2):
            sum((results[n] * (n + 1)).sum() for n in used).backward(retain_graph=True)
        return sorted(seen), [x.requires_grad for x in results]

    assert run(fuse(body)) == run(body)


def test_a_freed_graph_of_another_result_is_not_entered():
    a, w = leaves(2)
    b = w.exp()
    b.sum().backward()
    first, _ = fuse(lambda a, b: (a * 2, b * 3))(a, b)
    first.sum().backward()
    assert a.grad.tolist() == [2, 2]


def test_independent_results_have_backward_passes_of_their_own():
    a, b, c = leaves(3)
    for result in fuse(independent)(a, b, c)[:2]:
        result.sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([2, 2], [2, 6])


def test_nested_results_need_one_backward_graph():
    first, second, _ = fuse(nested)(*leaves(3))
    with mock.patch.object(Backward, "run", autospec=True, side_effect=Backward.run) as run:
        (first + second).sum().backward()
    assert run.call_count == 1


def test_a_gradient_that_was_not_asked_for_is_not_used_later():
    def run(function):
        inputs = leaves(3)
        results = function(*inputs)[:2]
        for scale, wanted in enumerate(itertools.product(inputs, repeat=2)):
            seeds = [torch.full_like(x, scale) for x in results]
            yield [x.tolist() for x in torch.autograd.grad(results, wanted, seeds, retain_graph=True)]

    assert list(run(fuse(nested))) == list(run(nested))


@pytest.mark.parametrize("body", [nested, overlapping])
def test_second_derivatives(body):
    assert torch.autograd.gradgradcheck(lambda *inputs: fuse(body)(*inputs)[:2], leaves(3))


def test_a_result_may_be_written():
    def run(function):
        inputs = leaves(3)
        function(*inputs)[1].mul_(3).sum().backward()
        return [x.grad.tolist() for x in inputs]

    assert run(fuse(nested)) == run(nested)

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


@pytest.mark.parametrize("body", [nested, overlapping])
@pytest.mark.parametrize("count", [1, 2])
def test_a_gradient_that_was_not_asked_for_is_not_used_later(body, count):
    def run(function):
        inputs = leaves(3)
        results = function(*inputs)[2 - count : 2]
        seeds = list(map(torch.ones_like, results))
        for wanted in itertools.product(inputs, repeat=2):
            torch._foreach_add_(seeds, 1)
            found = torch.autograd.grad(results, wanted, seeds, retain_graph=True, materialize_grads=True)
            yield [x.tolist() for x in found]

    assert list(run(fuse(body))) == list(run(body))


@pytest.mark.parametrize("body", [nested, overlapping])
def test_second_derivatives(body):
    assert torch.autograd.gradgradcheck(lambda *inputs: fuse(body)(*inputs)[:2], leaves(3))


def test_a_result_may_be_written():
    def run(function):
        inputs = leaves(3)
        function(*inputs)[1].mul_(3).sum().backward()
        return [x.grad.tolist() for x in inputs]

    assert run(fuse(nested)) == run(nested)


def test_a_result_saves_only_what_it_is_computed_from():
    packed = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: packed.append(x) or x, lambda x: x):
        fuse(lambda inputs: [x * x for x in inputs])(leaves(8))
    assert len(packed) == 8


def test_a_later_pass_may_record_the_gradient_that_an_earlier_one_skipped():
    a, b, c = leaves(3)
    result, seed = fuse(nested)(a, b, c)[1], torch.ones_like(a)
    torch.autograd.grad(result, a, seed, retain_graph=True)
    assert torch.autograd.grad(result, c, seed, create_graph=True)[0].requires_grad


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize("body", [nested, overlapping, lambda a, b, c: (a * b, b * c, a * c)])
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_hook_may_step_a_parameter_once_its_gradient_is_complete(body, create_graph):
    def run(function):
        inputs = leaves(3)
        for x in inputs:
            x.register_post_accumulate_grad_hook(lambda x: torch.optim.SGD([x], lr=0.5).step())
        sum(function(*inputs)).sum().backward(create_graph=create_graph)
        return [x.tolist() for x in inputs]

    assert run(fuse(body)) == run(body)


def test_a_running_mean_may_be_updated_before_the_backward_pass():
    [x], mean = leaves(1), torch.zeros(2, dtype=torch.float64)
    loss, new = fuse(lambda x, mean: (x * x, mean + x.detach()))(x, mean)
    mean.copy_(new)
    loss.sum().backward()
    assert x.grad.tolist() == [2, 4]

"""A fused function within a training step: beside autograd's own forms of gradient, checkpoints and optimisers."""

import functools

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import pwgraph
from tests.fuse.support import described

fuse = functools.partial(pwgraph.fuse, backend="numpy")


def square(x):
    return x * x


def descend_and_clear(p):
    p.data.sub_(p.grad, alpha=0.5)
    p.grad.zero_()


def scale_and_descend(p):
    p.grad.mul_(0.5)
    p.data -= p.grad


def count_and_descend(p):
    p.state["step"] += 1
    p.data -= p.state["step"]


@pytest.mark.parametrize("step", [descend_and_clear, scale_and_descend, count_and_descend])
def test_foreach_changes_what_an_argument_holds_once(step):
    def train(apply):
        parameters = [torch.ones(size, requires_grad=True) for size in (1, 2)]
        for p in parameters:
            p.state = {"step": 0}
        for _ in range(3):
            for p in parameters:
                p.grad = torch.full_like(p, 4.0)
            apply(parameters)
        return described([(p, p.grad, p.state) for p in parameters])

    assert train(fuse(step).foreach) == train(lambda parameters: [step(p) for p in parameters])


def test_the_first_call_saves_as_many_tensors_as_a_checkpoint_recomputes():
    def gradients(decorate):
        x, scale = (torch.tensor([1.0, 2.0], requires_grad=True) for _ in range(2))
        layer = decorate(lambda x: x * scale.square())
        return torch.autograd.grad(checkpoint(layer, x, use_reentrant=False).sum(), (x, scale))

    assert described(gradients(fuse)) == described(gradients(lambda function: function))


@pytest.mark.parametrize(
    "consumer",
    [
        lambda y: functional.embedding(torch.tensor([1, 1]), y, sparse=True),
        lambda y: torch.gather(y, 0, torch.tensor([[1, 0]]), sparse_grad=True),
        torch.sgn,
    ],
)
def test_a_gradient_without_dense_memory_is_made_dense(consumer):
    def gradients(function):
        x = torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
        found = [torch.autograd.grad(y.sum(), x)[0] for y in (function(x), consumer(function(x)))]
        found.append(torch.func.grad(lambda x: consumer(function(x)).sum())(x.detach()))
        return [torch.empty(2, 2).copy_(gradient.to_dense()) for gradient in found]

    assert described(gradients(fuse(square))) == described(gradients(square))


def test_a_tangent_without_memory_is_taken_as_zeros():
    _, tangent = torch.func.jvp(lambda x: fuse(square)(x.sgn()), (torch.ones(2),), (torch.ones(2),))
    assert described(tangent) == described(torch.zeros(2))


def test_autograds_own_batching_is_refused_with_advice_that_works():
    fused, x = fuse(square), torch.tensor([1.0, 2.0])
    with pytest.raises(pwgraph.Error, match="jacrev"):
        torch.autograd.functional.jacobian(fused, x, vectorize=True)
    assert torch.func.jacrev(fused)(x).tolist() == [[2, 0], [0, 4]]


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_a_pad_follows_autocast_on_a_cpu(mode, axes):
    def pad(x):
        return functional.pad(x, (1, 1) * axes, mode)

    fused, x = fuse(pad), torch.arange(2.0 ** (axes + 1)).half().reshape([2] * (axes + 1))
    for enabled in (False, True):
        with torch.autocast("cpu", torch.float16, enabled):
            assert described(fused(x)) == described(pad(x))


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_a_pad_is_fused_while_autocast_is_on_for_gpus(mode):
    def pad(x):
        return functional.pad(x, (1, 2), mode)

    x = torch.arange(4.0).half().reshape(1, 4)
    torch.set_autocast_enabled("cuda", True)  # `torch.autocast` does nothing on a machine without a GPU.
    try:
        assert described(fuse(pad)(x)) == described(pad(x))
    finally:
        torch.set_autocast_enabled("cuda", False)


def test_a_failure_on_the_dtype_that_compiled_code_saw_is_a_refusal():
    @fuse
    def step(p):
        p += 1
        for _, dtype in torch.optim.Optimizer._group_tensors_by_device_and_dtype([[p]]):
            p += torch.finfo(dtype).eps

    p = torch.zeros(2)
    with pytest.raises(pwgraph.GraphError, match="cannot take the stand-in"):
        step(p)
    assert p.tolist() == [0, 0]

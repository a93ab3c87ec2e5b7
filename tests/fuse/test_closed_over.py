"""A fused function follows the functions, tensors and modules that it closes over."""

import functools
import math
import weakref

import numpy as np
import pytest
import torch
from torch.nn.utils import prune

import pwgraph
from tests.fuse.support import described, function_with_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")


def test_math_works_below_a_decorator_in_a_generator_and_from_a_closure():
    root = math.sqrt

    @fuse
    @torch.no_grad()
    def update(p, count):
        p -= root(count) + sum(math.log2(count * k) for k in (1, 2))

    p = torch.nn.Parameter(torch.zeros(1))
    update(p, 4)
    update(p, 16)
    assert p.tolist() == [-20]


@pytest.mark.parametrize("first_mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_closed_over_parameters_are_never_frozen(first_mode):
    weight = torch.nn.Parameter(torch.ones(2))
    doubled, x = weight * 2, torch.ones(2)
    viewing = fuse(lambda x: x * weight[:, None])
    shifting = fuse(lambda x: x * (1 + weight))
    with first_mode():
        shifting(x)
        assert fuse(lambda x: x * doubled)(x).tolist() == [2, 2]
        viewing(x)
    with torch.no_grad():
        weight += 1
    assert (shifting(x).tolist(), torch.autograd.grad(shifting(x).sum(), weight)[0].tolist()) == ([3, 3], [1, 1])
    result = viewing(x)
    assert result.tolist() == [[2, 2], [2, 2]]
    assert torch.autograd.grad(result.sum(), weight)[0].tolist() == [2, 2]


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(2))
        self.register_buffer("shift", torch.ones(2))

    def forward(self, x):
        return x * self.weight[None] + 2 * self.shift if self.training else x * self.weight


class FusedGate(Gate):
    forward = fuse(Gate.forward, static="self")


class ClosingGate(Gate):
    def __init__(self):
        super().__init__()
        self.forward = fuse(lambda x: Gate.forward(self, x))


@pytest.mark.parametrize("kind", [FusedGate, ClosingGate])
def test_a_module_is_followed_through_rebinding_modes_and_types(kind):
    def history(module):
        x, call = torch.tensor([2.0, 3]), torch.func.functional_call
        yield call(module, {"weight": x * 5, "shift": x}, x)
        yield module(x)
        yield torch.func.grad(lambda given: call(module, given, x).square().sum())({"weight": x})["weight"]
        yield module.eval()(x)
        module.train().load_state_dict({"weight": x + 1, "shift": -x}, assign=True)
        yield module(x)
        yield module.double()(x)

    torch.testing.assert_close(list(history(kind())), list(history(Gate())), rtol=0, atol=0)


class Norm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.calls, self.lazy = 0, torch.nn.LazyLinear(1)
        for name in ("mean", "variance", "scale", "count", "unused"):
            self.register_buffer(name, torch.ones(2))

    def forward(self, x, how):
        self.calls += 1
        if how == "counting":
            self.count += 1
            return x * self.count
        if how == "item":
            return x * self.variance[0].item() + self.mean
        return torch.sub(x, self.mean[None]) * self.scale.data.double() / (self.variance + self.mean.shape[0])


@pytest.mark.parametrize("how", ["computed", "item", "counting"])
def test_what_is_computed_from_buffers_follows_their_changes(how):
    def history(forward):
        module = Norm()
        for name in ("unused", "mean", "variance", "scale"):
            getattr(module, name).mul_(2)
            yield forward(module, torch.tensor([5.0, 7]), how)

    ours = fuse(Norm.forward, static="self")
    torch.testing.assert_close(list(history(ours)), list(history(Norm.forward)), rtol=0, atol=0)


def test_a_tensor_that_is_replaced_is_not_kept_alive():
    ours, module, x = fuse(Norm.forward, static="self"), Norm(), torch.ones(2)
    ours(module, x, "computed")
    unused = weakref.ref(module.unused)
    module.unused = torch.zeros(2)
    module.mean -= 3
    assert (ours(module, x, "computed").tolist(), module.calls, unused()) == ([[1, 1]], 2, None)


def test_a_pruned_module_is_followed():
    module, x = FusedGate().eval(), torch.tensor([2.0, 3])
    prune.custom_from_mask(module, "weight", torch.tensor([0, 1]))
    assert module(x).tolist() == [0, 3]
    module.weight_orig.data += 1
    assert module(x).tolist() == [0, 6]


def test_closed_over_tensors_alone_are_left_to_torch():
    steps, weight = torch.arange(3), torch.nn.Parameter(torch.ones(2))
    torch.testing.assert_close(fuse(lambda k: steps * k)(0.5), steps * 0.5)
    assert torch.autograd.grad(fuse(lambda k: (weight + 1) * k)(2.0).sum(), weight)[0].tolist() == [2, 2]


@pytest.mark.parametrize(
    "view",
    [
        *(
            "w.expand_as(x)",
            "w.type_as(x)",
            "w.to(x)",
            "w.view_as(x[0])",
            "w.reshape_as(x[0])[None]",
            "w.type_as(x > 0)",
        ),
        *("torch.broadcast_tensors(w, x)[0]", "w.expand_as(x).detach()", "w.expand_as(x).clone()"),
        "np.broadcast_arrays(w, x)[0]",
    ],
)
def test_a_view_that_is_taken_with_an_argument_sees_a_later_write(view):
    def run(wrap):
        make = np.array if "np." in view else torch.tensor
        body = f"v = {view}; before = v * x; w[:] += 1; after = v * x; w[:] *= 2; return before, after, v + 0"
        function = wrap(function_with_body("x", body, w=make([0.0, 2.0]), torch=torch, np=np))
        return described([function(make([[1.0, 2.0], [3.0, 4.0]])) for _ in range(2)])

    assert run(fuse) == run(lambda plain: plain)


def test_such_a_view_passes_its_gradient_on():
    w, calls = torch.ones(2, requires_grad=True), []

    def plain(x):
        calls.append(1)
        return torch.nn.functional.silu(w.expand_as(x)) * 0 + w.type_as(x) * x

    for function in (plain, fuse(plain)):
        assert torch.autograd.grad(function(torch.ones(3, 2)).sum(), w)[0].tolist() == [3, 3]

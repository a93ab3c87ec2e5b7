"""A fused torch module takes the plain one's place in a parent."""

import collections.abc
import copy
import functools
import pickle

import pytest
import torch

import pwgraph
from tests.fuse.support import described

fuse = functools.partial(pwgraph.fuse, backend="numpy")


class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
        self.register_buffer("offset", torch.ones(2))

    def forward(self, x):
        return x * self.weight * (2 if self.training else 1) + self.offset


def parents():
    return [torch.nn.Sequential(wrap(Scale())) for wrap in (lambda module: module, fuse)]


def test_a_parent_trains_converts_and_saves_it():
    found = []
    for parent in parents():
        optimiser = torch.optim.SGD(parent.parameters(), 0.5)
        parent(torch.ones(2)).sum().backward()
        optimiser.step()
        parent.eval().double()
        parent[0].offset = torch.zeros(2).double()
        parent[0].register_forward_hook(lambda module, args, result: result + 1)
        found.append(described([dict(parent.state_dict()), parent(torch.ones(2).double()), parent[0].training]))
    assert found[1] == found[0]


def test_it_loads_the_plain_state_and_takes_other_parameters():
    plain, fused = parents()
    plain[0].weight.data += 1
    fused.load_state_dict(plain.state_dict())
    assert described(fused(torch.ones(2))) == described(plain(torch.ones(2)))
    assert torch.func.functional_call(fused, {"0.weight": torch.zeros(2)}, torch.ones(2)).tolist() == [1, 1]


def test_it_has_the_plain_ones_class_methods_and_hooks():
    plain, seen = torch.nn.Sequential(Scale(), torch.nn.ReLU()), []
    fused = fuse(plain)
    fused.register_buffer("extra", torch.ones(1))
    fused.register_forward_hook(lambda module, args, result: seen.append({fused: "found"}[module]))
    assert isinstance(fused, torch.nn.Sequential) and len(fused) == 2 and plain.extra is fused.extra
    assert fused.train() is fused
    assert fused.forward(torch.ones(2)).tolist() == fused(torch.ones(2)).tolist() == [3, 5]
    assert seen == ["found"]


def test_it_follows_a_change_of_its_class(monkeypatch):
    fused = fuse(Scale())
    torch.nn.utils.parametrize.register_parametrization(fused, "weight", torch.nn.Hardtanh())
    assert fused(torch.ones(2)).tolist() == [3, 3]
    torch.nn.utils.parametrize.remove_parametrizations(fused, "weight", leave_parametrized=False)
    assert fused(torch.ones(2)).tolist() == [3, 5]
    monkeypatch.setattr(Scale, "forward", lambda self, x: -x)
    assert fused(torch.ones(2)).tolist() == [-1, -1]


def test_it_is_still_a_fused_function():
    plain, out = Scale().requires_grad_(False), torch.empty(2)
    fused = fuse(plain)
    assert fused.__wrapped__ is plain and fused.explain(out).backend == "numpy"
    assert fused(torch.ones(2), out=out) is out and out.tolist() == [3, 5]
    assert [y.tolist() for y in fused.foreach([torch.zeros(2), torch.ones(2)])] == [[1, 1], [3, 5]]


def test_a_parameter_of_forward_named_out_is_its_own():
    class Residual(torch.nn.Module):
        def forward(self, x, out):
            return x + out

    out = torch.ones(1)
    assert (fuse(Residual())(torch.ones(1), out=out).item(), out.item()) == (2, 1)


def test_it_has_only_the_special_methods_of_the_plain_one():
    layers = fuse(torch.nn.Sequential(Scale()))
    assert layers[0] in layers and len(layers + layers) == 2
    assert not isinstance(fuse(Scale()), collections.abc.Iterable)


def test_a_method_of_it_follows_a_copy():
    fused = fuse(Scale())
    other, forward = pickle.loads(pickle.dumps((fused, fused.forward)))
    other.weight.data.zero_()
    assert forward(torch.ones(2)).tolist() == [1, 1]


def test_a_shallow_copy_has_a_mode_of_its_own():
    fused = fuse(Scale())
    other = copy.copy(fused).eval()
    assert (fused.training, other.training, other.__wrapped__.training) == (True, False, False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_parameters_of_its_own(duplicate):
    _, fused = parents()
    other = duplicate(fused)
    next(other.parameters()).data.zero_()
    assert isinstance(other[0], pwgraph.FusedFunction)
    assert (fused(torch.ones(2)).tolist(), other(torch.ones(2)).tolist()) == ([3, 5], [1, 1])


@pytest.mark.parametrize("outer", [fuse, functools.partial(torch.compile, backend="aot_eager")])
def test_it_follows_its_state_within_a_fused_or_compiled_parent(outer):
    plain, fused = parents()
    model = outer(fused)
    for is_training in (True, False):
        plain.train(is_training)
        model.train(is_training)
        assert described(model(torch.ones(2))) == described(plain(torch.ones(2)))


@pytest.mark.parametrize("is_root", [False, True])
def test_it_stays_fused_under_torch_compile(is_root):
    class Wrap(torch.nn.Module):
        def forward(self, x):
            return x // 0

    fused = fuse(Wrap())
    model = torch.compile(fused if is_root else torch.nn.Sequential(fused), backend="aot_eager")
    assert model(torch.ones(2, dtype=torch.int32)).tolist() == [0, 0]  # torch itself would raise.


@pytest.mark.parametrize("plain", [lambda x, t: (x - t) * x, lambda x, t: (x - t * 2.0) * x])
def test_a_tensor_from_inference_mode_can_meet_one_that_requires_grad(plain):
    with torch.inference_mode():
        target = torch.ones(2)
    x = torch.tensor([1.0, 3.0], requires_grad=True)
    gradients = [torch.autograd.grad(function(x, target).sum(), x) for function in (plain, fuse(plain))]
    assert described(gradients[1]) == described(gradients[0])


@pytest.mark.usefixtures("_fresh_dynamo")
def test_a_compiled_module_in_a_body_is_refused_before_any_write():
    compiled, x = torch.compile(torch.nn.ReLU(), backend="eager"), torch.ones(2)
    for function in (lambda x: compiled(x.add_(1)), compiled):
        with pytest.raises(pwgraph.GraphError, match=r"under torch\.compile"):
            fuse(function)(x)
    assert x.tolist() == [1, 1]

"""Inference mode, function modes and torch.compile are followed in a fused function."""

import functools

import pytest
import torch
from torch.autograd import forward_ad

import pwgraph
from tests.fuse.support import function_with_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")


@pytest.mark.parametrize("grad", [True, False])
def test_a_result_from_outside_inference_mode_is_an_ordinary_tensor(grad):
    def plain(x):
        with torch.inference_mode(False), torch.set_grad_enabled(grad):
            return x * 2

    x = torch.ones(2)
    with torch.inference_mode():
        assert not fuse(plain)(x).is_inference() and fuse(lambda x: x * 2)(x).is_inference()


def test_inference_mode_in_the_body_stops_a_tangent():
    def plain(x):
        with torch.inference_mode():
            y = x * 2
        return y + x

    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.ones(1), torch.ones(1))
        assert forward_ad.unpack_dual(fuse(plain)(x)).tangent == forward_ad.unpack_dual(plain(x)).tangent == 1


def test_a_function_mode_that_changes_values_is_followed_on_every_call():
    class Cosines(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return (torch.cos if function is torch.sin else function)(*args, **kwargs or {})

    fused, x = fuse(lambda x: torch.sin(x)), torch.zeros(1)
    for _ in range(2):
        assert fused(x) == 0
        with torch.device("cpu"):
            assert fused(x) == 0
        with Cosines():
            assert fused(x) == 1


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("read", ["self.table[self.at]", "self.at.item()", "torch.arange(8.0)[self.at :][:1]"])
def test_a_buffer_that_is_used_as_a_number(read, compiles):
    class Schedule(torch.nn.Module):
        forward = fuse(function_with_body("self, x", f"return x * {read}", torch=torch))

    module = Schedule()
    module.register_buffer("table", torch.arange(8.0))
    module.register_buffer("at", torch.tensor(1))
    torch.compiler.reset()
    run = torch.compile(module, backend="aot_eager") if compiles else module
    for expected in (1, 2, 3):
        assert run(torch.ones(1)) == expected
        module.at += 1

"""Tools that record torch's ops see a call on plain tensors too, or it is refused."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from pwgraph import GraphError, NotSupportedError
from tests.support.modes import traced


@pytest.fixture
def warm():
    function, x = traced(lambda g, a: a % 3.0).compile("numpy"), torch.arange(8.0)
    for _ in range(3):
        function(x)
    return function, x


def test_make_fx_records_the_call(warm):
    function, x = warm
    assert torch.equal(make_fx(lambda t: function(t))(x)(x + 1), (x + 1) % 3)


def test_a_fake_mode_gets_a_fake_result(warm):
    function, x = warm
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        assert function(x).fake_mode is mode


@pytest.mark.filterwarnings("ignore")
def test_jit_trace_is_refused(warm):
    function, x = warm
    with pytest.raises(NotSupportedError, match=r"torch\.export"):
        torch.jit.trace(lambda t: function(t), x)


def test_one_out_for_two_outputs_is_refused_under_autograd():
    out = torch.zeros(4)
    with pytest.raises(GraphError, match="overlaps"):
        traced(lambda g, a: (a + 1, a * 2)).compile("numpy")(torch.ones(4, requires_grad=True), out=(out, out))

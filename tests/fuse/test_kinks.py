"""For torch's spellings, the gradients at kinks, at the ends of a domain and at NaN are the installed torch's."""

import itertools
from math import nan

import pytest
import torch
import torch.nn.functional as F

import pwgraph

POINTS = [-3.0, -1.0, -0.0, 0.0, 0.5, 1.0, 2.0, 3.0, 6.0, 20.0, nan]
UNARY = (
    "abs neg sign floor ceil trunc round frac exp expm1 exp2 log log1p log2 log10 sqrt rsqrt reciprocal square sin "
    "cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid relu logit deg2rad nan_to_num erfc erfinv"
)
ACTIVATIONS = (
    "relu relu6 gelu silu elu selu celu softplus leaky_relu hardtanh hardsigmoid hardswish mish logsigmoid softsign "
    "tanhshrink"
)
BINARY = "maximum minimum fmax fmin atan2 hypot copysign nextafter logaddexp pow remainder fmod div clamp_min clamp_max"
EXPRESSIONS = [
    *(f"torch.{name}(x)" for name in UNARY.split()),
    *(f"F.{name}(x)" for name in ACTIVATIONS.split()),
    *(f"torch.{name}(x, y)" for name in BINARY.split()),
    *(f"x ** {exponent}" for exponent in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.5)),
    *["2 ** x", "0 ** x", "torch.logit(x, 0.25)", "F.gelu(x, approximate='tanh')", "F.leaky_relu(x, -0.5)"],
    *["x.clamp(0, 1)", "x.clamp(min=1)", "x.clamp(max=1)", "x.clamp(1, 1)", "x.clamp(2, 1)", "x.clamp_min(1)"],
    *["x.clamp(y, z)", "x.clamp(min=y)", "x.clamp(max=y)", "torch.lerp(x, y, z)", "torch.where(x > 0, y, z)"],
]
AT_A_POLE = ("torch.rsqrt(x)", "torch.fmod(x, y)")
"""At a division by zero, these gradients need only be non-finite like torch's."""


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_gradient_is_torchs(expression):
    function = eval(f"lambda x, y, z: {expression}", {"torch": torch, "F": F})
    points = torch.tensor(list(itertools.product(POINTS, repeat=3)), dtype=torch.float64)
    # Strided operands take torch's scalar loops, which agree with its GPU kernels at NaN. Its vector loops may not.
    inputs = [column.requires_grad_() for column in points.unbind(1)]
    results = [f(*inputs) for f in (pwgraph.fuse(function, backend="numpy"), function)]
    if "nextafter" in expression and torch.__version__ < "2.12":
        pytest.skip("torch 2.11 has no derivative for nextafter")
    ours, theirs = (torch.stack(torch.autograd.grad(x.sum(), inputs, materialize_grads=True), 1) for x in results)
    agree = torch.isclose(ours, theirs, rtol=1e-6, atol=1e-12, equal_nan=True)
    if expression in AT_A_POLE:
        agree |= (points == 0) & ~ours.isfinite() & ~theirs.isfinite()
    wrong = ~agree.all(1)
    assert not wrong.any(), [x[wrong][::121].tolist() for x in (points, ours, theirs)]


def test_the_huber_loss_with_an_infinite_delta_has_the_gradient_of_a_square():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    loss = pwgraph.fuse(lambda x, y: torch.nn.functional.huber_loss(x, y, delta=float("inf")), backend="numpy")
    loss(x, torch.zeros(2)).backward()
    assert x.grad.tolist() == [0.5, 1]

"""Functions written the way people write them, against their undecorated selves."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pwgraph
from tests.fuse.support import kernels_of
from tests.support.bits import assert_same_bits

LIBRARIES = pytest.mark.parametrize("convert", [np.array, torch.tensor], ids=["numpy", "torch"])


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def test_tanh_gelu():
    def gelu(x):
        return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))

    x = torch.tensor(normal(100), requires_grad=True)
    ours, plain = pwgraph.fuse(gelu)(x), gelu(x)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, plain)))


def adam_numpy(p, g, m, v, step, lr=1e-3, b1=0.9, b2=0.999, eps=1e-8):
    m[...] = b1 * m + (1 - b1) * g
    v *= b2
    v += (1 - b2) * g**2
    p -= lr / (1 - b1**step) * m / (np.sqrt(v) / (1 - b2**step) ** 0.5 + eps)


def adam_torch(p, g, m, v, step, lr, betas, eps=1e-8, weight_decay=0.0):
    b1, b2 = betas
    if weight_decay != 0:
        p.mul_(1 - lr * weight_decay)
    m.lerp_(g, 1 - b1)
    v.mul_(b2).addcmul_(g, g, value=1 - b2)
    p.addcdiv_(m, (v.sqrt() / math.sqrt(1 - b2**step)).add_(eps), value=-lr / (1 - b1**step))


def test_adam_in_numpy_keeps_every_bit():
    fused = pwgraph.fuse(adam_numpy)
    ours, plain = ([normal(50), normal(50, seed=1), np.zeros(50, "f4"), np.zeros(50, "f4")] for _ in range(2))
    for step in range(1, 6):
        assert fused(*ours, step, lr=0.1 / step, b2=0.99) is None
        adam_numpy(*plain, step, lr=0.1 / step, b2=0.99)
    for a, b in zip(ours, plain, strict=True):
        assert_same_bits(a, b)
    assert kernels_of(fused) == 1


@pytest.mark.parametrize("compiled", [False, True])
def test_adam_in_torch_follows_the_optimizer(compiled):
    ours, theirs = (torch.nn.Parameter(torch.tensor(normal(50))) for _ in range(2))
    optimizer, m, v = torch.optim.AdamW([theirs], 0.1, weight_decay=0.5), torch.zeros(50), torch.zeros(50)
    fused = pwgraph.fuse(adam_torch, backend="numpy")
    call = torch.compile(lambda *a, **k: fused(*a, **k), fullgraph=True, backend="aot_eager") if compiled else fused
    for step in range(1, 4):
        theirs.grad = torch.tensor(normal(50, seed=step))
        optimizer.step()
        with torch.no_grad():
            call(ours, theirs.grad, m, v, step, 0.1, (0.9, 0.999), weight_decay=0.5)
    torch.testing.assert_close(ours, theirs)
    assert compiled or kernels_of(fused) == 1


@LIBRARIES
def test_minimum_image_distances(convert):
    def squared_distances(p, box):
        total = 0
        for axis in range(3):
            d = p[:, None, axis] - p[None, :, axis]
            total = total + (d - box * (d / box).round()) ** 2
        return total

    p = convert(normal(9, 3) * 5)
    assert_same_bits(pwgraph.fuse(squared_distances, backend="numpy")(p, 4.2), squared_distances(p, 4.2))


@pytest.mark.parametrize(
    ("convert", "dtype"), [(np.array, "i8"), (np.array, "u4"), (torch.tensor, "i4"), (torch.tensor, "i8")]
)
def test_spatial_hash(convert, dtype):
    def cell(p, size):
        x, y, z = p[..., 0], p[..., 1], p[..., 2]
        return (x * 73856093 ^ y * 2654435761 ^ z * 805459861) % size

    p, fused = convert((normal(40, 3) * 1000).astype("i8").astype(dtype)), pwgraph.fuse(cell, backend="numpy")
    for size in (1009, 2**19):
        assert_same_bits(fused(p, size), cell(p, size))


@LIBRARIES
def test_longitude_wrapping(convert):
    def wrap(longitude):
        return (longitude + 180) % 360 - 180

    x = convert(normal(100) * 1000)
    assert_same_bits(pwgraph.fuse(wrap)(x), wrap(x))


def swiglu_by_chunks(x):
    gate, value = x.chunk(2, dim=-1)
    return F.silu(gate) * value


def swiglu_by_shape(x):
    half = x.shape[-1] // 2
    return F.silu(x[..., :half]) * x[..., half:]


@pytest.mark.parametrize("swiglu", [swiglu_by_chunks, swiglu_by_shape])
def test_swiglu_with_gradients_at_any_size(swiglu):
    fused = pwgraph.fuse(swiglu, backend="numpy")
    whole = torch.compile(lambda x: fused(x), fullgraph=True, backend="aot_eager", dynamic=True)
    for width in (4, 10):
        x = torch.tensor(normal(3, width), requires_grad=True)
        for ours in (fused(x), whole(x)):
            torch.testing.assert_close(ours, swiglu(x))
            torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, swiglu(x))))


def test_straight_through_quantizer():
    def quantize(x, scale):
        y = torch.clamp(x / scale, -2, 2)
        return (y + (y.round() - y).detach()) * scale.detach()

    inputs = torch.tensor([-3.0, -1.0, 0.3, 1.0], requires_grad=True), torch.tensor(0.5, requires_grad=True)
    results = pwgraph.fuse(quantize, backend="numpy")(*inputs), quantize(*inputs)
    assert_same_bits(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in results))


def test_in_place_activation_in_a_model_and_under_torch_func():
    def act(x, bias):
        x += bias
        return F.relu(x, inplace=True)

    def loss(act, w, bias):
        return act(w * 2, bias).square().sum()

    fused, inputs = pwgraph.fuse(act, backend="numpy"), (torch.tensor(normal(4, 3)), torch.tensor(normal(3)))
    expected = torch.func.grad(loss, (1, 2))(act, *inputs)
    torch.testing.assert_close(torch.func.grad(loss, (1, 2))(fused, *inputs), expected)
    for run in (loss, torch.compile(loss, fullgraph=True, backend="aot_eager")):
        leaves = [x.clone().requires_grad_() for x in inputs]
        torch.testing.assert_close(torch.autograd.grad(run(fused, *leaves), leaves), expected)
    torch.testing.assert_close(
        torch.func.vmap(fused, (0, None))(inputs[0] * 1, inputs[1]), act(inputs[0] * 1, inputs[1])
    )

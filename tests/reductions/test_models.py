"""The functions of models, as models spell them: how many kernels they take, and that all backends agree."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pwgraph as pw
from tests.support.bits import assert_same_bits, to_numpy
from tests.support.targets import REFERENCE


def llama_norm(x, weight, _):
    wide = x.to(torch.float32)
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


MODELS = {
    "rms_norm": llama_norm,
    "layer_norm": lambda x, weight, _: F.layer_norm(x, weight.shape, weight, weight * 2),
    "softmax": lambda x, weight, _: torch.softmax(x * weight, -1),
    "cross_entropy": lambda x, weight, classes: F.cross_entropy(x * weight, classes, reduction="none"),
}


def step(model, backend, device="cpu", rows=slice(None)):
    """Return the result and the gradients of the input and of the weight."""
    generator = torch.Generator().manual_seed(0)
    x, weight = torch.randn(20, 200, generator=generator)[rows], torch.randn(200, generator=generator)
    x, weight = (each.to(device).requires_grad_() for each in (x, weight))
    result = pw.fuse(MODELS[model], backend=backend)(x, weight, torch.arange(20, device=device)[rows])
    return [each.detach() for each in (result, *torch.autograd.grad(result, (x, weight), result.detach() + 1))]


@pytest.mark.needs("cpu")
@pytest.mark.parametrize("model", MODELS)
def test_each_is_one_kernel(model):
    fused, x = pw.fuse(MODELS[model], backend="cpu"), torch.ones(64, 512)
    arguments = x, torch.ones(512), torch.zeros(64, dtype=torch.int64)
    assert len(fused.explain(*arguments).kernels) == 1


@pytest.mark.parametrize("model", MODELS)
def test_results_and_gradients(target, model):
    found = step(model, target.backend, target.device)
    for actual, expected in zip(found, step(model, "numpy"), strict=True):
        if model == "layer_norm":  # It has no approximate function.
            assert_same_bits(actual, expected)
        else:
            np.testing.assert_allclose(to_numpy(actual), expected.numpy(), rtol=2e-5, atol=2e-5)
    if target is REFERENCE or model == "softmax":
        alone = step(model, target.backend, target.device, slice(7, 8))
        for row, batch in zip(alone[:2], found, strict=False):
            assert_same_bits(row, batch[7:8])


@pytest.mark.needs("cupy")
@pytest.mark.parametrize("model", MODELS)
def test_a_gpu_gives_the_bits_of_a_cpu(model):
    for pair in zip(step(model, "cupy", "cuda"), step(model, "cpu"), strict=True):
        assert_same_bits(*pair)


@pytest.mark.needs("cupy")
def test_a_cuda_graph_replays_a_sum_in_chunks():
    x, graph = torch.zeros(1 << 22, device="cuda"), torch.cuda.CUDAGraph()
    pw.sum(x)
    with torch.cuda.graph(graph):
        total = pw.sum(x)
    for values, expected in (([1, 2, 3], 6), ([2.0**90, 5, -(2.0**90)], 5)):
        x[:3] = torch.tensor(values)
        graph.replay()
        assert total.item() == expected


@pytest.mark.needs("cpu")
def test_pairs_are_never_stored():
    def distances(p):
        d = p[:, None] - p[None]
        return (d * d).sum(-1)

    points = np.random.default_rng(0).integers(0, 9, (50, 3)).astype("f4")
    assert len(pw.fuse(distances, backend="cpu").explain(points).kernels) == 1
    assert_same_bits(pw.fuse(distances, backend="cpu")(points), distances(points))


def test_under_torch_compile():
    fused = pw.fuse(lambda x: x.softmax(-1) * x.sum(0), backend="numpy")
    compiled = torch.compile(lambda x: fused(x * 2), backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in ((3, 5), (4, 7)):
        x = torch.randn(shape, requires_grad=True)
        found, expected = compiled(x), fused(x * 2)
        assert_same_bits(found.detach(), expected.detach())
        assert_same_bits(*(torch.autograd.grad(y, x, torch.ones(shape))[0] for y in (found, expected)))


def test_the_gradient_of_an_empty_batch(target):
    weight, x = torch.ones(4, device=target.device, requires_grad=True), torch.ones(0, 4, device=target.device)
    pw.fuse(lambda x, weight: torch.relu(x + weight), backend=target.backend)(x, weight).sum().backward()
    assert weight.grad.tolist() == [0] * 4

"""Training, capture and other libraries' arrays on a GPU."""

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pwgraph
from tests.support.bits import assert_same_bits

pytestmark = pytest.mark.needs("cupy")
DELAY = 200_000_000
"""Clock cycles for which a stream is kept busy, so that work on a wrong stream would overtake it."""


def bias_gelu(x, bias):
    return F.gelu(x + bias)


def swish_times(x, y):
    return F.silu(x) * y


def normal(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to("cuda", dtype)


def both_passes(function, inputs, gradient):
    result = function(*inputs)
    return result.detach(), *torch.autograd.grad(result, inputs, gradient)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("function", "shape"), [(bias_gelu, (96,)), (swish_times, (8, 96))])
def test_both_passes_agree_with_eager(function, shape, dtype):
    inputs = normal(8, 96, dtype=dtype).requires_grad_(), normal(*shape, dtype=dtype, seed=1).requires_grad_()
    gradient, tolerance = normal(8, 96, dtype=dtype, seed=2), 1e-5 if dtype is torch.float32 else 2e-2
    ours, eager = (both_passes(f, inputs, gradient) for f in (pwgraph.fuse(function), function))
    torch.testing.assert_close(ours, eager, rtol=tolerance, atol=tolerance)


def test_gradcheck_with_a_host_scalar():
    f = pwgraph.fuse(lambda x, k: torch.tanh(x * k))
    inputs = normal(5, dtype=torch.float64).requires_grad_(), torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(f, inputs)
    assert torch.autograd.gradgradcheck(f, inputs)


def test_the_forward_pass_allocates_only_its_result():
    f, x, y = pwgraph.fuse(swish_times), normal(256, 256).requires_grad_(), normal(256, 256, seed=1).requires_grad_()
    f(x, y)
    before = torch.cuda.memory_stats()["allocated_bytes.all.allocated"]
    result = f(x, y)
    assert torch.cuda.memory_stats()["allocated_bytes.all.allocated"] - before < 2 * result.nbytes


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("expression", ["x + k", "k - x", "x * k", "x % k", "x > k"])
def test_scalars_keep_the_precision_of_torchs_gpu_kernels(expression, dtype):
    function, x = eval(f"lambda x, k: {expression}"), normal(4096, dtype=dtype)
    assert torch.equal(pwgraph.fuse(function)(x, 0.1234567), function(x, 0.1234567))


def test_torch_compile_and_vmap():
    f, gradient = pwgraph.fuse(bias_gelu), normal(8, 96, seed=2)
    inputs = normal(8, 96).requires_grad_(), normal(96, seed=1).requires_grad_()
    whole = torch.compile(lambda x, bias: f(x, bias), fullgraph=True)
    torch.testing.assert_close(both_passes(whole, inputs, gradient), both_passes(f, inputs, gradient))
    assert_same_bits(torch.func.vmap(f, (0, None))(*inputs), f(*inputs))


def test_cuda_graph_capture_of_both_passes_and_an_update():
    f = pwgraph.fuse(swish_times)
    update = pwgraph.fuse(lambda total, step, rate: total.add_(step * rate))
    inputs = normal(64, 64).requires_grad_(), normal(64, 64, seed=1).requires_grad_()
    gradient, total = normal(64, 64, seed=2), torch.zeros(64, 64, device="cuda")

    def step():
        results = both_passes(f, inputs, gradient)
        update(total, results[1], 0.5)
        return results

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        captured = step()
    inputs[0].detach().copy_(normal(64, 64, seed=3))
    total.zero_()
    graph.replay()
    for replayed, fresh in zip(captured, both_passes(f, inputs, gradient), strict=True):
        assert_same_bits(replayed, fresh)
    assert torch.equal(total, captured[1] * 0.5)


def test_both_passes_run_on_a_side_stream():
    f, x, side = (
        pwgraph.fuse(lambda x: x * x),
        torch.zeros(4096, device="cuda", requires_grad=True),
        torch.cuda.Stream(),
    )
    ones = torch.ones(4096, device="cuda")
    both_passes(f, (x,), ones)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(DELAY)
        x.detach().fill_(3)
        results = both_passes(f, (x,), ones)
    torch.cuda.synchronize()
    assert [result.unique().tolist() for result in results] == [[9], [6]]


def test_channels_last():
    x = normal(2, 8, 4, 4).contiguous(memory_format=torch.channels_last).requires_grad_()
    for result in both_passes(pwgraph.fuse(lambda x: bias_gelu(x, 1.0)), (x,), torch.ones_like(x)):
        assert result.stride() == x.stride()


def test_a_write_moves_the_version_counter():
    x = normal(8).requires_grad_()
    y = x.sin()
    with torch.no_grad():
        pwgraph.fuse(lambda x: x.mul_(2))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_jax(dtype):
    import jax

    values = np.array([-7, 7, 5], dtype)
    x = jax.numpy.asarray(values)
    result = pwgraph.floor_mod(x, 3)
    assert isinstance(result, jax.Array) and result.device == x.device
    assert_same_bits(np.asarray(result), values % 3)


def test_dask_on_cupy_chunks():
    import cupy
    import dask.array as da

    values = np.arange(35, dtype=np.float32).reshape(5, 7) - 17
    x = da.from_array(cupy.asarray(values), (2, 3), asarray=False)
    g = pwgraph.Graph()
    g.floor_mod(x, 3) + g.gen_index(x, 1)
    lazy = g.execute()
    assert isinstance(lazy._meta, cupy.ndarray)
    assert_same_bits(lazy.compute(scheduler="threads"), values % 3 + np.arange(7, dtype=np.float32))

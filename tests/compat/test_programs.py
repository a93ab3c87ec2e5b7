"""Programs written for cuDNN run unchanged."""

import importlib

import pytest
import torch

import pwgraph.compat as cudnn
from tests.compat.programs import PROGRAMS, data
from tests.support.bits import assert_same_bits

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.needs("cupy"))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_what_torch_gives(program, device):
    assert_same_bits(*program(cudnn, device))


@pytest.mark.needs("cudnn-raw")
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_what_it_gives_under_cudnn(program):
    assert_same_bits(program(cudnn, "cuda")[0], program(importlib.import_module("cudnn"), "cuda")[0])


@pytest.mark.parametrize("device", DEVICES)
def test_rotary_embedding_writes_interleaved_slices_in_place(device):
    x, cos, sin = data(device, 4, 8, 64), data(device, 8, 32, seed=1), data(device, 8, 32, seed=2)
    even, odd = x[..., ::2], x[..., 1::2]
    expected = torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)
    graph = cudnn.pygraph(io_data_type=torch.float32)
    e, o, c, s = map(graph.tensor_like, (even, odd, cos, sin))
    first = graph.sub(graph.mul(e, c), graph.mul(o, s)).set_output(True)
    second = graph.add(graph.mul(o, c), graph.mul(e, s)).set_output(True).set_stride(odd.stride())
    graph.execute({e: x, o: odd, c: cos, s: sin, first: even, second: odd.data_ptr()})
    assert_same_bits(x, expected)


@pytest.mark.needs("cupy")
@pytest.mark.parametrize("with_handle", [False, True])
def test_work_goes_on_the_handles_stream_or_else_the_current_one(with_handle):
    x, out = data("cuda", 1, 8, 64), torch.zeros(1, 8, 64, device="cuda")
    graph, handle = cudnn.pygraph(io_data_type=torch.float32), cudnn.create_handle() if with_handle else None
    pack = {graph.neg(x).set_output(True): out}
    graph.execute(pack, None, handle)
    captured, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(captured, stream=stream), torch.cuda.stream(torch.cuda.Stream() if handle else stream):
        if handle:
            cudnn.set_stream(handle, stream.cuda_stream)
        graph.execute(pack, None, handle)
    x.add_(1)
    captured.replay()
    assert_same_bits(out, -x)

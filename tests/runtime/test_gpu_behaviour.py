"""On a GPU, work runs on the caller's stream, in the caller's memory, and without waiting."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pwgraph import Graph, GraphError, NotSupportedError
from tests.support.bits import assert_same_bits
from tests.support.modes import traced
from tests.support.targets import GPU_CUPY, GPU_TORCH, ON_GPU, Target, on
from tests.support.values import maker

pytestmark = pytest.mark.needs("cupy")

FLOOR_MOD = traced(lambda g, a, b: a % b)
A, B = maker("float32")(4099), np.full(4099, -2.5, np.float32)


def occupy(torch):
    """Keeps torch's current stream busy for far longer than a call takes."""
    torch.cuda._sleep(2_000_000_000)


@pytest.fixture
def torch():
    return GPU_TORCH.module


@pytest.fixture
def cupy():
    return GPU_CUPY.module


@on(ON_GPU)
def test_auto_stays_on_the_device_and_in_the_library(target):
    a, b = target.put(A), target.put(B)
    result = FLOOR_MOD.execute({"a": a, "b": b})
    assert target.holds(result) and FLOOR_MOD.explain({"a": a, "b": b}).backend == "cupy"
    assert_same_bits(result, A % B)


def test_a_call_queues_behind_torchs_current_stream_and_does_not_wait(torch):
    function, stream = FLOOR_MOD.compile("cupy"), torch.cuda.Stream()
    source, a, b = (GPU_TORCH.put(x) for x in (A, np.zeros_like(A), B))
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        function(a, b)
        occupy(torch)
        a.copy_(source)
        result = function(a, b)
        assert not stream.query()
    stream.synchronize()
    assert_same_bits(result, A % B)


def test_a_call_queues_behind_cupys_current_stream_and_does_not_wait(torch, cupy):
    function, stream = FLOOR_MOD.compile("cupy"), cupy.cuda.Stream(non_blocking=True)
    source, a, b = (GPU_CUPY.put(x) for x in (A, np.zeros_like(A), B))
    with stream:
        function(a, b)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            occupy(torch)
        a.data.copy_from_device_async(source.data, a.nbytes, stream)
        result = function(a, b)
        assert not stream.done
    stream.synchronize()
    assert_same_bits(result, A % B)


def test_arrays_of_both_libraries_wait_for_both_streams(torch, cupy):
    function, stream = FLOOR_MOD.compile("cupy"), torch.cuda.Stream()
    a, source, b = GPU_CUPY.put(A), GPU_TORCH.put(B), GPU_TORCH.put(np.ones_like(B))
    function(a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), cupy.cuda.Stream(non_blocking=True):
        occupy(torch)
        b.copy_(source)
        result = function(a, b)
        assert GPU_CUPY.holds(result)
        assert_same_bits(result, A % B)


def test_a_call_can_be_captured_in_a_cuda_graph(torch):
    """Capture fails on any synchronisation, and misses work that goes to another stream."""
    function = traced(lambda g, a, b, shift: (a + shift) % b).compile("cupy")
    a, b = GPU_TORCH.put(np.zeros_like(A)), GPU_TORCH.put(B)
    function(a, b, 1.0)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        result = function(a, b, 0.5)
    a.copy_(GPU_TORCH.put(A))
    captured.replay()
    assert_same_bits(result, (A + 0.5) % B)


@on(ON_GPU)
def test_only_the_result_is_allocated_and_by_the_callers_library(target, torch, cupy):
    def in_use():
        return {"torch": torch.cuda.memory_allocated(), "cupy": cupy.get_default_memory_pool().used_bytes()}

    a = target.put(np.ones(1 << 16, np.float32))
    function = traced(lambda g, a: (a + 1) % 3 * a).compile("cupy")
    function(a)
    gc.collect()
    before = in_use()
    result = function(a)
    assert in_use() == before | {target.library: before[target.library] + 4 * len(a)}
    function(a, out=result)
    del result
    assert in_use() == before


@on(ON_GPU)
def test_mixed_devices_are_refused(target):
    function, on_gpu, out = FLOOR_MOD.compile(), target.put(A), np.zeros_like(A)
    with pytest.raises(GraphError, match=r"'a' is on cuda:\d+, but input 'b' is on cpu"):
        function(on_gpu, B)
    with pytest.raises(GraphError, match=r"'a' is on cuda:\d+, but the out for 'output_0' is on cpu"):
        function(on_gpu, on_gpu, out=out)
    assert not out.any()


@on([Target(backend, gpu.library, "cuda") for backend in ("numpy", "cpu") for gpu in ON_GPU])
def test_a_host_backend_asked_for_by_name_copies_there_and_back(target):
    a, b = maker("float32")(33, 20).T, np.full(33, 0.75, np.float32)
    assert_same_bits(target.result(FLOOR_MOD, a, b), a % b)
    out = target.put(np.zeros((20, 66), np.float32)[:, ::2])
    assert FLOOR_MOD.compile(target.backend)(target.put(a), target.put(b), out=out) is out
    assert_same_bits(out, a % b)


@on(ON_GPU)
def test_running_out_of_memory_leaves_the_next_call_working(target, torch):
    function = FLOOR_MOD.compile("cupy")
    column = target.put(np.ones((1 << 21, 1), np.float32))
    with pytest.raises((MemoryError, torch.OutOfMemoryError)):
        function(column, column.T)
    assert_same_bits(function(target.put(A), target.put(B)), A % B)


@pytest.mark.needs("cupy")
def test_threads_that_make_the_first_call_together_share_one_table():
    x = np.linspace(-4, 4, 5000).astype(np.float16)
    graph, on_gpu = traced(lambda g, a: g.swish(a, 1.2345)), GPU_TORCH.put(x)
    run = graph.compile("cupy")
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(run, [on_gpu] * 8))
    for result in (*results, run(on_gpu)):
        assert_same_bits(result, graph.compile("numpy")(x))


def test_a_replay_of_a_cupy_capture_writes_no_array_that_was_made_later():
    import cupy

    g, stream = Graph(), cupy.cuda.Stream(non_blocking=True)
    x = g.tensor()
    x - g.reduction(x, "add", 0) - g.reduction(x, "max", 1, True)  # One of the two is stored between kernels.
    function = g.compile("cupy")
    with stream:
        values = cupy.ones((64, 128), "f4")
        function(values)
        stream.begin_capture()
        result = function(values)
        captured = stream.end_capture()
        later = [cupy.full(size, 7, "f4") for size in (64, 128) for _ in range(8)]
        captured.launch(stream)
        assert all(bool((each == 7).all()) for each in later) and bool((result == -64).all())


def test_a_cupy_operand_in_a_capture_of_torchs_is_refused():
    import cupy
    import torch

    g = Graph()
    g.tensor() + g.tensor()
    function, operands = g.compile("cupy"), (torch.ones(8, device="cuda"), cupy.ones(8, "f4"))
    function(*operands)
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(NotSupportedError, match="capture"):
        function(*operands)

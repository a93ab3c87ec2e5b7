"""The cuDNN backends on a real GPU."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pwgraph
from pwgraph import Graph, NotSupportedError, PointwiseMode
from pwgraph._backends.cudnn import installation
from pwgraph._runtime import executable_for
from tests.backends.cudnn.cases import EVERYDAY, GRAPHS, LAYOUTS
from tests.backends.cudnn.scenarios import SCENARIOS
from tests.support import layouts
from tests.support.bits import assert_same_bits, assert_same_outputs, to_numpy
from tests.support.bounds import assert_within_bounds, in_float64
from tests.support.modes import VARIANTS, graph_of, traced
from tests.support.targets import REFERENCE, Target, buffer_of
from tests.support.values import maker, pairs

CUDNN = Target("cudnn", "cupy", "cuda")
CUDNN_TORCH = Target("cudnn", "torch", "cuda")
RAW = Target("cudnn-raw", "cupy", "cuda")
NAMED = [variant for variant in VARIANTS if variant.record.cudnn is not None]
MOD = traced(lambda g, a, b: g.mod(a, b))

needs_cudnn = pytest.mark.needs("cudnn")


@needs_cudnn
@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_floor_mod_is_exact(name):
    a, b = pairs(name, 2**16)
    graph = traced(lambda g, a, b: a % b)
    assert graph.compile("cudnn,cupy").explain(CUDNN.put(a), CUDNN.put(b)).backend == "cudnn"
    assert_same_bits(CUDNN.result(graph, a, b), REFERENCE.result(graph, a, b), a, b)


@needs_cudnn
@pytest.mark.parametrize("size", [1, 2, 7])
def test_floor_mod_of_a_few_elements(size):
    a, b = np.float32([-7, 7, -0.0, 6, -5.5, 1e30, -1e-10]), np.float32([3, -3, 3, -3, np.inf, -0.1, 1])
    assert_same_bits(CUDNN.result(traced(lambda g, a, b: a % b), a[:size], b[:size]), a[:size] % b[:size])


@pytest.mark.needs("cupy")
@pytest.mark.parametrize("name", SCENARIOS)
def test_auto_never_changes_a_bit_and_says_why(name):
    scenario, report = SCENARIOS[name], pwgraph.probe()
    graph = scenario.graph(CUDNN.put)
    assert_same_bits(graph.execute(), scenario.graph().execute(backend="numpy"))
    explanation = graph.explain()
    if not report.supports("cudnn"):
        assert (explanation.backend, explanation.passed_over["cudnn"]) == ("cupy", report.reason("cudnn"))
    elif "sm_90" in report.to_dict(modes=False)["backends"]["cudnn"]["versions"]["GPU"]:
        assert explanation.backend == ("cupy" if scenario.passed_over else "cudnn")
        assert (scenario.passed_over or "") in explanation.passed_over.get("cudnn", "")


@pytest.mark.needs("cupy")
def test_a_list_of_backends_falls_back_to_the_raw_kernel():
    graph, reason = SCENARIOS["floor_mod"].graph(CUDNN.put), pwgraph.probe().reason("cudnn")
    assert graph.explain(backend="cudnn,cupy").backend == ("cupy" if reason else "cudnn")
    assert_same_bits(graph.execute(backend="cudnn,cupy"), graph.execute(backend="numpy"))
    if reason:
        with pytest.raises(NotSupportedError) as caught:
            graph.execute(backend="cudnn")
        assert reason in str(caught.value)


@pytest.mark.parametrize(
    ("variant", "name"),
    [
        pytest.param(variant, name, id=f"{variant}-{name}", marks=pytest.mark.needs("cudnn", variant.mode, name))
        for variant in NAMED
        for name in ("float32", "bfloat16")
        if not variant.attributes and variant.mode is not PointwiseMode.FLOOR_MOD
    ],
)
def test_what_the_probe_passes_keeps_the_contract_on_other_inputs(variant, name):
    a, b = (x[: x.size // 64 * 64] for x in pairs(name))
    operands = (a, b, np.arange(a.size) % 3 == 0)[: variant.arity]
    graph = graph_of([variant])
    if variant.record.exact:
        assert_same_bits(CUDNN.result(graph, *operands), REFERENCE.result(graph, *operands), *operands)
    else:
        assert_within_bounds(variant, CUDNN.result(graph, *operands), in_float64(variant, *operands), operands)


@pytest.mark.parametrize(
    "variant",
    [
        pytest.param(variant, id=str(variant), marks=pytest.mark.needs("cudnn-raw", variant.mode))
        for variant in NAMED
        if len(variant.attributes) < 2
    ],
)
def test_each_mode_and_attribute_is_the_op_of_that_name(variant):
    """cuDNN's own numerics are loose, but another op, port or attribute would be far off."""
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-8, 8, 1024).astype(np.float32) for _ in range(2))
    operands = (a / 6 if variant.mode is PointwiseMode.TAN else a, b, a > 0)[: variant.arity]
    graph = graph_of([variant])
    np.testing.assert_allclose(RAW.result(graph, *operands), REFERENCE.result(graph, *operands), 1e-3, 1e-3)


@pytest.mark.needs("cudnn-raw", "ATAN2")
def test_only_what_the_frontend_cannot_name_goes_through_the_descriptor_api():
    x = RAW.put(np.ones(1024, np.float32))
    assert "descriptor API" in str(traced(lambda g, a, b: g.atan2(a, b)).compile("cudnn-raw").explain(x, x))
    assert "nvidia-cudnn-frontend" in str(MOD.compile("cudnn-raw").explain(x, x))


@needs_cudnn
@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(name):
    a, b = (x[: x.size // 64 * 64] for x in pairs("float32"))
    graph = traced(GRAPHS[name])
    assert_same_outputs(CUDNN.run(graph, a, b), REFERENCE.run(graph, a, b), a, b)


@needs_cudnn
@pytest.mark.parametrize(("name", "unary"), [("float32", False), ("float16", False), ("bfloat16", True)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_computed_rightly_or_refused(layout, name, unary):
    a, b = LAYOUTS[layout](maker(name, 1), maker(name, 2))
    graph = traced(lambda g, a, b: abs(a) - abs(b)) if unary else MOD
    try:
        result = CUDNN.result(graph, a, b)
    except NotSupportedError as error:
        if layout in EVERYDAY and not (unary and "is a broadcast column" in str(error)):
            raise
    else:
        assert_same_bits(result, REFERENCE.result(graph, a, b), a, b)


@needs_cudnn
@pytest.mark.parametrize("layout", ["row", "odd row", "column", "one element"])
def test_floor_mod_by_a_broadcast_divisor(layout):
    a, b = LAYOUTS[layout](maker("float16", 1), maker("float16", 2))
    graph = traced(lambda g, a, b: a % b)
    assert_same_bits(CUDNN.result(graph, a, b), REFERENCE.result(graph, a, b), a, b)


@needs_cudnn
@pytest.mark.parametrize("layout", [*layouts.OUTPUTS, "every other"])
def test_only_the_elements_of_an_out_are_written(layout):
    a, b = (maker("float32", seed)(*layouts.OUT_SHAPE) for seed in (1, 2))
    out = layouts.OUTPUTS.get(layout, lambda new: new(34, 96)[:, ::2])(maker("float32", 3))
    there, memory = CUDNN.mirror(out)
    try:
        MOD.compile("cudnn")(CUDNN.put(a), CUDNN.put(b), out=there)
    except NotSupportedError:
        assert layout not in ("dense", "padded rows", "every other")
    else:
        MOD.compile("numpy")(a, b, out=out)
    assert_same_bits(memory.view(np.float32), buffer_of(out)[0].view(np.float32))


@pytest.mark.needs("cudnn", "GEN_INDEX")
@pytest.mark.parametrize("axis", range(3))
def test_an_index(axis):
    graph = traced(lambda g, a: g.gen_index(a, axis=axis).set_data_type("float32"))
    a = np.zeros((4, 8, 16), np.float32)
    assert_same_bits(CUDNN.result(graph, a), REFERENCE.result(graph, a))


@needs_cudnn
def test_a_very_long_vector():
    import cupy

    a = cupy.arange(2**27 + 5, dtype=cupy.int32).view(cupy.float32)
    negated = traced(lambda g, a: -a).compile("cudnn")(a)
    assert bool((negated.view(cupy.uint32) == a.view(cupy.uint32) + 2**31).all())


@needs_cudnn
def test_a_number_that_changes_builds_nothing_new():
    from pwgraph._backends.cudnn import installation

    a, mod = maker("float32")(1024), MOD.compile("cudnn")
    mod(CUDNN.put(a), 1.0)
    built = installation.find()._plan.cache_info().misses
    for divisor in (3.0, -0.7, 1e30):
        assert_same_bits(mod(CUDNN.put(a), divisor), np.fmod(a, np.float32(divisor)))
    assert installation.find()._plan.cache_info().misses == built


@needs_cudnn
def test_host_arrays_are_copied_there_and_back():
    a, b = maker("float32", 1)(1024), maker("float32", 2)(1024)
    assert_same_bits(Target("cudnn", "numpy").result(MOD, a, b), REFERENCE.result(MOD, a, b))


@needs_cudnn
def test_outputs_may_be_the_inputs():
    a, b = maker("float32", 1)(1024), maker("float32", 2)(1024)
    x, y = CUDNN.put(a), CUDNN.put(b)
    traced(lambda g, a, b: (-b, abs(a))).compile("cudnn")(x, y, out=(x, y))
    assert_same_bits(x, -b)
    assert_same_bits(y, abs(a))
    MOD.compile("cudnn")(x, y, out=x)
    assert_same_bits(x, REFERENCE.result(MOD, -b, abs(a)))


@needs_cudnn
def test_work_goes_on_the_callers_stream():
    """A capture records only what is launched on its own stream."""
    import torch

    a, b = maker("float32", 1)(1024), maker("float32", 2)(1024)
    x, y, mod = CUDNN_TORCH.put(b), CUDNN_TORCH.put(b), MOD.compile("cudnn")
    mod(x, y)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        result = mod(x, y)
    x.copy_(CUDNN_TORCH.put(a))
    captured.replay()
    assert_same_bits(result, REFERENCE.result(MOD, a, b))


@needs_cudnn
@pytest.mark.parametrize("mode", ["MOD", "ATAN2"])
def test_a_captured_launch_outlives_the_caches(mode):
    """The frontend builds the first, and the descriptor API the second."""
    import torch

    a, b = (CUDNN_TORCH.put(maker("float32", seed)(1040)) for seed in (1, 2))
    function = traced(lambda g, a, b: g.pointwise(mode, a, b)).compile("cudnn-raw")
    expected = function(a, b)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        result = function(a, b)
    del function
    executable_for.cache_clear()
    installation.find()._plan.cache_clear()
    gc.collect()
    captured.replay()
    assert_same_bits(result, to_numpy(expected))


@needs_cudnn
def test_threads_with_streams_of_their_own():
    import cupy

    a, mod = maker("float32")(1024), MOD.compile("cudnn")
    x = CUDNN.put(a)

    def work(divisor):
        with cupy.cuda.Stream(non_blocking=True):
            return [to_numpy(mod(x, float(divisor))) for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        for divisor, results in enumerate(pool.map(work, range(1, 5)), 1):
            assert_same_bits(np.stack(results), np.tile(np.fmod(a, np.float32(divisor)), (20, 1)))


@needs_cudnn
def test_auto_leaves_cudnn_once_a_graph_has_met_several_shapes():
    def backend(size):
        graph = Graph("met often")
        graph.neg(CUDNN.put(np.ones(size, np.float32)))
        graph.execute()
        return graph.explain().backend

    assert [backend(size) for size in range(8, 56, 8)] == ["cudnn"] * 4 + ["cupy"] * 2

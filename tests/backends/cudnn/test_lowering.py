"""Blueprints, run by an interpreter on the host: their layouts, conversions and the FLOOR_MOD composite."""

import numpy as np
import pytest

from pwgraph import Graph, PointwiseMode
from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.frontend import gist
from pwgraph._backends.cudnn.layout import MAX_COLUMNS, arrange
from pwgraph._backends.cudnn.lowering import MAX_OPS, lower
from pwgraph._core.views import packed_strides
from pwgraph._ops import OPS
from tests.backends.cudnn.cases import EVERYDAY, GRAPHS, LAYOUTS
from tests.backends.cudnn.stand_ins import interpret, whole_kernel
from tests.support.bits import assert_same_bits
from tests.support.modes import VARIANTS, traced
from tests.support.values import edges, maker, pairs


def assert_lowers(graph, pack=None, composite=False):
    expected = graph.execute(pack, backend="numpy")
    actual = interpret(graph, pack, composite)
    for got, wanted in zip(actual, expected if isinstance(expected, tuple) else [expected], strict=True):
        assert_same_bits(got, wanted)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_computed_rightly_or_refused(layout):
    graph = Graph()
    graph.mod(*LAYOUTS[layout](maker("float32", 1), maker("float32", 2)))
    try:
        assert_lowers(graph)
    except Refusal:
        assert layout not in EVERYDAY


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(name):
    a, b = pairs("float32", 512)
    assert_lowers(traced(GRAPHS[name]), {"a": a, "b": b}, composite=True)


def test_every_mode_and_attribute_reaches_its_op():
    a, b = pairs("float32", 64)
    named = [variant for variant in VARIANTS if variant.record.cudnn is not None]
    assert len({variant.mode for variant in named} | {PointwiseMode.GEN_INDEX}) == 52
    for variant in named:
        graph = Graph()
        variant.add_to(graph, a, b, a > 0)
        [part] = lower(whole_kernel(graph)[0])
        assert part.blueprint.ops[-1].mode is OPS[variant.mode]
        assert_lowers(graph)


def test_exp2_is_a_power_of_two():
    graph = Graph()
    graph.exp2(np.float32([-149, -1, 0, 3, 128]))
    assert_lowers(graph)


def test_no_two_modes_share_a_number():
    numbers = [record.cudnn for record in OPS.values() if record.cudnn is not None]
    assert len(set(numbers)) == len(numbers)
    assert (OPS[PointwiseMode.FLOOR_MOD].cudnn, OPS[PointwiseMode.ATAN2].cudnn) == (24, 23)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_the_composite_has_the_bits_of_floor_mod(name):
    a, b = pairs(name, 20000)
    graph = traced(lambda g, a, b: a % b)
    ops = lower(whole_kernel(graph, {"a": a, "b": b})[0], composite=True)[0].blueprint.ops
    assert PointwiseMode.FLOOR_MOD not in {op.mode for op in ops}
    assert_lowers(graph, {"a": a, "b": b}, composite=True)
    for divisor in (3.0, -0.1, 0.0, -0.0, np.inf, -np.inf, np.nan):
        assert_lowers(graph, {"a": a, "b": divisor}, composite=True)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (1,)])
def test_the_composite_takes_a_broadcast_divisor(shape):
    hard = edges("float32")
    a = np.tile(hard, (hard.size, 1))
    b = hard[-3:-2].copy() if shape == (1,) else hard.reshape(shape)
    assert_lowers(traced(lambda g, a, b: a % b), {"a": a.T.copy() if shape == (-1,) else a, "b": b}, composite=True)


@pytest.mark.parametrize(("width", "reason"), [(1, "ABS is a broadcast column"), (4, "broadcast operand has gaps")])
def test_columns_that_cudnn_misreads_are_refused(width, reason):
    pack = {"a": np.ones((4, 8), np.float32), "b": np.ones((4, width), np.float32)[:, :1]}
    with pytest.raises(Refusal, match=reason):
        interpret(traced(lambda g, a, b: a + abs(b)), pack)


def test_a_constant_and_a_scalar_with_equal_fields_stay_apart():
    assert_lowers(traced(lambda g, a, b: (a - b) * 0.0), {"a": np.float32([1, 5]), "b": np.float32(3)})


@pytest.mark.parametrize("shape", [(5,), (1, 8), (4, 8), (3, 4, 8), (2, 1, 4, 8)])
def test_an_index_keeps_its_axis(shape):
    for axis in range(len(shape)):
        graph = Graph()
        graph.gen_index(np.zeros(shape, np.float32), axis=axis).set_data_type("float32")
        assert_lowers(graph)


def resized(*shapes):
    graph = Graph()
    graph.mod(*(np.zeros([2] * len(shape), np.float32) for shape in shapes))
    kernel = whole_kernel(graph)[0]
    sizes = (*shapes, np.broadcast_shapes(*shapes))
    *inputs, output = (kernel.inputs[0]._replace(shape=shape, strides=packed_strides(shape)) for shape in sizes)
    return kernel._replace(inputs=tuple(inputs), outputs=(output,))


@pytest.mark.parametrize("size", [2**27, 2**27 + 1, 10**9, 2**31 - 1])
def test_a_long_vector_is_folded(size):
    pieces = arrange(resized((size,), (size,)))
    assert sum(np.prod(piece.dims) for piece in pieces) == size
    assert all(piece.dims[2] <= MAX_COLUMNS for piece in pieces)


@pytest.mark.parametrize(
    ("shapes", "reason"),
    [
        (((2**31,), (1,)), r"2\^31"),
        (((2, 2**22), (2**22,)), "innermost axis"),
        (((1000, 8, 64), (8, 1)), "more than 256"),
    ],
)
def test_sizes_that_cudnn_cannot_launch_are_refused(shapes, reason):
    with pytest.raises(Refusal, match=reason):
        arrange(resized(*shapes))


def test_the_number_of_ops_is_capped():
    graph = Graph()
    x = graph.neg(np.zeros(4, np.float32))
    for _ in range(MAX_OPS - 1):
        x = -x
    assert len(lower(whole_kernel(graph)[0])[0].blueprint.ops) == MAX_OPS
    graph.neg(x)
    with pytest.raises(Refusal, match="too long to build"):
        lower(whole_kernel(graph)[0])


def test_a_refusal_is_cut_down_to_its_cause():
    message = (
        'No valid engine configs for _\n{"engineId":1}\nWarning: CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE; Reason: '
        "mathPrec != CUDNN_DATA_FLOAT\nWarning: CUDNN_STATUS_NOT_SUPPORTED; Reason: ptr->isSupported()"
    )
    assert gist(message) == "CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE: mathPrec != CUDNN_DATA_FLOAT"

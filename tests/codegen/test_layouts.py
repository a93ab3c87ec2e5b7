"""Every layout of inputs and outputs gives what NumPy gives."""

import numpy as np
import pytest

from pwgraph import Graph
from tests.support.bits import assert_same_bits, to_numpy
from tests.support.layouts import INPUTS, OUT_SHAPE, OUTPUTS, exists_in
from tests.support.modes import traced
from tests.support.targets import ALL, CPU, GPU_TORCH, ONE_PER_BACKEND, buffer_of, on
from tests.support.values import maker

FLOOR_MOD = traced(lambda g, a, b: a % b)


def floor_mod(a, b):
    with np.errstate(all="ignore"):
        return np.asarray(np.remainder(a, b))


def strides_of(array):
    """In bytes."""
    return array.strides if hasattr(array, "strides") else tuple(step * array.itemsize for step in array.stride())


def table(layouts, targets):
    rows = [t.param(layout, id=layout) for layout in layouts for t in targets if exists_in(t.library, layout)]
    return pytest.mark.parametrize(("target", "layout"), rows)


def assert_same_buffer(buffer, expected):
    """As elements, so that any NaN matches any other."""
    assert_same_bits(to_numpy(buffer).view(expected.dtype), buffer_of(expected)[0].view(expected.dtype))


@pytest.mark.parametrize(
    "names", [("int8", "int8"), ("bfloat16", "bfloat16"), ("float32", "float32"), ("float16", "float64")], ids="-".join
)
@table(INPUTS, ALL)
def test_input_layouts(target, layout, names):
    a, b = INPUTS[layout](maker(names[0], seed=0), maker(names[1], seed=1))
    assert_same_bits(target.result(FLOOR_MOD, a, b), floor_mod(a, b), a, b)


@pytest.mark.parametrize("name", ["int8", "float32"])
@table(OUTPUTS, ALL)
def test_out_is_written_and_its_gaps_are_not(target, layout, name):
    new = maker(name)
    a, b, expected = new(*OUT_SHAPE), new(*OUT_SHAPE), OUTPUTS[layout](new)
    out, buffer = target.mirror(expected)
    assert FLOOR_MOD.compile(target.backend)(target.put(a), target.put(b), out=out) is out
    expected[...] = floor_mod(a, b)
    assert_same_buffer(buffer, expected)


@table(OUTPUTS, ALL)
def test_in_place(target, layout):
    new = maker("float32")
    expected, b = OUTPUTS[layout](new), new(*OUT_SHAPE) * np.float32(2.0**-20)
    a, buffer = target.mirror(expected)
    traced(lambda g, a, b: (a + 1) % b + a).compile(target.backend)(a, target.put(b), out=a)
    expected += floor_mod(expected + 1, b)
    assert_same_buffer(buffer, expected)


@on(ALL)
def test_two_outputs_can_replace_each_others_inputs(target):
    new = maker("int32")
    a, b = new(1031), new(1031)
    x, y = target.put(a), target.put(b)
    traced(lambda g, a, b: (+b, a - b)).compile(target.backend)(x, y, out=(x, y))
    assert_same_bits(x, b)
    assert_same_bits(y, a - b)


SIZES = sorted({2**power + step for power in (1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13, 16, 19) for step in (-1, 0, 1)})


@pytest.mark.parametrize("name", ["int8", "bfloat16", "float32", "int64"])
@on([CPU, GPU_TORCH])
def test_lengths_around_vectors_blocks_and_threads(target, name):
    new, function = maker(name), FLOOR_MOD.compile(target.backend)
    for size in SIZES:
        a, b, expected = new(size), new(size), new(size + 128)[64:-64]
        out, buffer = target.mirror(expected)
        function(target.put(a), target.put(b), out=out)
        expected[...] = floor_mod(a, b)
        assert_same_buffer(buffer, expected)


SIDES = (2, 3, 16, 31, 32, 33, 64, 65, 129)
SHAPES = [(rows, columns) for rows in SIDES for columns in SIDES] + [(70001, 4), (3, 70001), (770, 515)]


@pytest.mark.parametrize(
    "second",
    [lambda new, m, n: new(n, m).T, lambda new, m, n: new(n), lambda new, m, n: new(m, 1)],
    ids=["transposed", "row", "column"],
)
@on([CPU, GPU_TORCH])
def test_sides_around_tiles(target, second):
    new = maker("float32")
    for shape in SHAPES:
        a, b = new(*shape), second(new, *shape)
        assert_same_bits(target.result(FLOOR_MOD, a, b), floor_mod(a, b), a, b)


@on(ALL)
def test_outputs_of_different_shapes(target):
    def outputs(g, row, column, nothing):
        small = row * 3
        return small, small + column, -column, nothing + row, column * 2 - small

    new = maker("float32")
    inputs = new(37), new(21, 1), new(0, 1)
    for actual, expected in zip(target.run(traced(outputs), *inputs).values(), outputs(None, *inputs), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("layout", ["both transposed", "channels last", "channels last with a bias"])
@on(ALL)
def test_a_result_is_laid_out_like_its_inputs(target, layout):
    a, b = INPUTS[layout](maker("float32"), maker("float32", seed=1))
    assert strides_of(FLOOR_MOD.compile(target.backend)(target.put(a), target.put(b))) == a.strides


@on(ALL)
def test_declared_strides_lay_out_a_result(target):
    a = maker("float32")(6, 10)
    graph = traced(lambda g, a: (-a).set_stride([1, 8]))
    result = graph.compile(target.backend)(target.put(a))
    assert_same_bits(result, -a)
    assert strides_of(result) == (4, 32)


@table(["dense", "batch transposed", "permuted", "channels last", "axes of one", "empty by broadcast"], ONE_PER_BACKEND)
def test_gen_index_follows_the_shape_not_the_memory(target, layout):
    a, b = INPUTS[layout](maker("int64"), maker("int64", seed=1))
    graph = traced(lambda g, a, b: [g.gen_index(a, axis) + a * b for axis in range(3)])
    for axis, actual in enumerate(target.run(graph, a, b).values()):
        assert_same_bits(actual, np.indices(a.shape)[axis] + a * b)


@on(ALL)
def test_gen_index_of_a_broadcast_operand(target):
    def outputs(g, full, row, column):
        return g.gen_index(row, 0) + full, g.gen_index(column, 0) * 100 + g.gen_index(column, 1) + full

    full = maker("int64")(4, 9, 35)
    by_row, by_column = target.run(traced(outputs), full, np.zeros(35, bool), np.zeros((9, 1))).values()
    assert_same_bits(by_row, np.arange(35) + full)
    assert_same_bits(by_column, np.arange(9)[:, None] * 100 + full)


@on(ALL)
def test_gen_index_alone_takes_its_declared_type(target):
    graph = Graph()
    x = graph.tensor()
    for name in ("int8", "float16", None):
        graph.gen_index(x, 1).set_data_type(name)
    results = graph.compile(target.backend)(target.put(np.zeros((3, 2500), np.float32)))
    for result, name in zip(results, ("int8", "float16", "int64"), strict=True):
        assert target.holds(result)
        assert_same_bits(to_numpy(result), np.indices((3, 2500))[1].astype(name))

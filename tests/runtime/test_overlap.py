"""An `out` that shares memory with an input, another output or itself gives the right answer, or a refusal."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from pwgraph import Graph, GraphError
from pwgraph._adapters.numpy import ADAPTER as NUMPY
from pwgraph._core.overlap import overlap_groups
from tests.support.bits import assert_same_bits
from tests.support.modes import traced
from tests.support.targets import ALL, CPU, REFERENCE, on
from tests.support.values import maker

COMBINE = traced(lambda g, a, b: a * 3 - b)
BOTH = traced(lambda g, a, b: (a * 3 - b, a + b))

# Views of one square array: two inputs and an out
WITH_INPUTS = {
    "both inputs": lambda x: (x, x, x),
    "shifted forward": lambda x: (x[:-1], x[:-1], x[1:]),
    "shifted back": lambda x: (x[1:], x[1:], x[:-1]),
    "between its inputs": lambda x: (x[:, :-2], x[:, 2:], x[:, 1:-1]),
    "its own transpose": lambda x: (x, x.T, x),
    "a row that is broadcast": lambda x: (x, x[0], x),
    "a column that is broadcast": lambda x: (x, x[:, :1], x),
    "an element that is broadcast": lambda x: (x, x[0, :1], x),
    "interleaved": lambda x: (x[:, ::3], x[:, 1::3], x[:, 2::3]),
    "side by side": lambda x: (x[:, :48], x[:, :48], x[:, 48:]),
    "another stride from the same start": lambda x: (x[:, :48], x[:, :48], x[:, ::2]),
}


@pytest.mark.parametrize("case", WITH_INPUTS)
@on(ALL)
def test_an_out_that_overlaps_an_input_gets_the_right_answer(target, case):
    expected = maker("int32")(96, 96)
    buffer = target.put(expected)
    *inputs, out = WITH_INPUTS[case](buffer)
    assert COMBINE.compile(target.backend)(*inputs, out=out) is out
    a, b, result = WITH_INPUTS[case](expected)
    result[...] = a * 3 - b
    assert_same_bits(buffer, expected)


@on(ALL)
def test_overlap_is_judged_on_every_call(target):
    """These calls differ only in their addresses."""
    f, expected = COMBINE.compile(target.backend), maker("int32")(9000)
    buffer = target.put(expected)
    for start in (4000, 0, 4, 4000, 3996, 4):
        f(buffer[:4000], buffer[:4000], out=buffer[start : start + 4000])
        expected[start : start + 4000] = expected[:4000] * 2
        assert_same_bits(buffer, expected)


@pytest.mark.parametrize("name", ["int32", "float64", "int8"])
@on(ALL)
def test_an_out_of_another_type_over_an_input(target, name):
    values = maker("float32")(4096).clip(-100, 100)
    buffer = target.put(np.concatenate([values, values]))
    out = buffer.view(getattr(target.module, name))[:4096]
    traced(lambda g, a: g.cast(a, name)).compile(target.backend)(buffer[:4096], out=out)
    assert_same_bits(out, values.astype(name))


@on(ALL)
def test_outs_that_share_no_element_run(target):
    new = maker("int32")
    a, b, buffer = new(500), new(500), target.put(new(500, 2))
    BOTH.compile(target.backend)(target.put(a), target.put(b), out=(buffer[:, 0], buffer[:, 1]))
    assert_same_bits(buffer, np.stack([a * 3 - b, a + b], axis=1))


@on(ALL)
def test_outs_that_overlap_each_other_are_refused(target):
    f, ones, buffer = BOTH.compile(target.backend), target.put(np.ones(8, np.int32)), target.put(np.zeros(12, np.int32))
    for second in (buffer[:8], buffer[4:]):
        with pytest.raises(GraphError, match="'output_1' overlaps the out for 'output_0'"):
            f(ones, ones, out=(buffer[:8], second))
    assert not buffer.any()


@pytest.mark.parametrize("strides", [(0, 4), (4, 4), (8, 4)])
@on(ALL)
def test_an_out_that_overlaps_itself_is_refused(target, strides):
    ones = target.put(np.ones((3, 3), np.int32))
    out, buffer = target.mirror(as_strided(np.zeros(16, np.int32), (3, 3), strides))
    with pytest.raises(GraphError, match="overlaps itself"):
        COMBINE.compile(target.backend)(ones, ones, out=out)
    assert not buffer.any()


@pytest.mark.parametrize("dtype", ["=i4", ">i4"])
def test_self_overlap_is_judged_exactly_for_any_strides_in_bytes(dtype):
    f, a = COMBINE.compile("numpy"), np.arange(6, dtype=np.int32).reshape(3, 2)
    for strides in itertools.product([-9, -5, -4, 0, 2, 4, 5, 8, 9, 12], repeat=2):
        out = np.ndarray(a.shape, dtype, np.zeros(128, np.uint8), 64, strides)
        starts = sorted(np.dot(index, strides) for index in np.ndindex(a.shape))
        if np.diff(starts).min() >= 4:
            assert f(a, a, out=out).tolist() == (a * 2).tolist()
        else:
            with pytest.raises(GraphError, match="overlaps itself"):
                f(a, a, out=out)


@on([REFERENCE, CPU])
def test_fields_of_one_packed_record_array(target):
    records = np.zeros(100, [("value", "f4"), ("negative", "?")])
    records["value"] = values = maker("float32")(100)
    f = traced(lambda g, a: (abs(a), a < 0)).compile(target.backend)
    f(records["value"], out=(records["value"], records["negative"]))
    assert records.tolist() == list(zip(np.abs(values).tolist(), (values < 0).tolist(), strict=True))


def random_view(rng, memory):
    def part(size):
        start = rng.integers(size)
        return slice(start, start + 1) if rng.random() < 0.5 else slice(None, None, rng.choice([1, -1, 2, 3]))

    whole = memory.view(rng.choice(["u1", "u2"]))[rng.choice([0, 0, 0, 1]) :][:120]
    block = whole.reshape((4, 5, 6) if rng.random() < 0.9 else (3, 40))
    return block[tuple(map(part, block.shape))]


def test_views_that_share_memory_are_never_grouped_apart():
    rng, memory, parted = np.random.default_rng(0), np.zeros(256, np.uint8), 0
    for _ in range(600):
        arrays = [random_view(rng, memory) for _ in range(4)]
        groups = list(overlap_groups([(i, NUMPY.address(x), NUMPY.describe(x).view) for i, x in enumerate(arrays)]))
        assert sorted(itertools.chain(*groups)) == [0, 1, 2, 3]
        for first, second in itertools.combinations(groups, 2):
            for i, j in itertools.product(first, second):
                assert not np.shares_memory(arrays[i], arrays[j])
                parted += np.may_share_memory(arrays[i], arrays[j])
    assert parted > 20


def test_many_columns_of_one_matrix_as_inputs_and_outs():
    g, matrix = Graph(), maker("int32")(70, 60)
    for _ in range(60):
        g.neg(g.tensor())
    f, columns = g.compile("numpy"), list(matrix.T)
    for shift in (0, 1, -1, 0):
        expected = np.roll(-matrix, -shift, axis=1)
        f(*columns[shift:], *columns[:shift], out=columns)
        assert_same_bits(matrix, expected)
    with pytest.raises(GraphError, match="'output_59' overlaps the out for 'output_58'"):
        f(*columns[::-1], out=[*columns[:-1], columns[-2]])
    assert_same_bits(matrix, expected)

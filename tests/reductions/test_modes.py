"""The nine modes of `Graph.reduction`: their values, dtypes, shapes and errors."""

import math
import re

import numpy as np
import pytest

from pwgraph import Graph, GraphError, NotSupportedError, ReductionMode, probe
from pwgraph._backends.cudnn.lowering import Refusal, check_vocabulary
from tests.support.bits import assert_same_bits, assert_same_outputs
from tests.support.hard_sums import true_sums
from tests.support.kernels import work_of
from tests.support.targets import REFERENCE
from tests.support.values import TYPES, as_type, edges

RANDOM = np.random.default_rng(0)


def graph_of(modes, axis=None, **options):
    g = Graph()
    x = g.tensor()
    for mode in modes:
        g.reduction(x, mode, axis, **options).set_name(str(mode))
    return g


def tree_product(values):
    """The left part has the largest power of two that is less than the count."""
    if len(values) == 1:
        return values[0]
    left = 1 << (len(values) - 1).bit_length() - 1
    return tree_product(values[:left]) * tree_product(values[left:])


def test_each_mode_is_its_formula(target):
    x = as_type(RANDOM.uniform(0.7, 1.3, (5, 600)) * RANDOM.choice([-1, 1], (5, 600)), "float32")
    x[1, 7] = 0
    expected = {
        "ADD": true_sums(x),
        "MUL": np.array([tree_product(row) for row in x]),
        "MIN": x.min(1),
        "MAX": x.max(1),
        "AMAX": abs(x).max(1),
        "AVG": true_sums(x, is_mean=True),
        "NORM1": true_sums(abs(x)),
        "NORM2": np.sqrt(true_sums(x * x)),
        "MUL_NO_ZEROS": np.array([tree_product(row) for row in np.where(x == 0, np.float32(1), x)]),
    }
    assert_same_outputs(target.run(graph_of(ReductionMode, 1), x), expected)


def test_a_product_takes_its_operands_in_row_major_order(target):
    x = as_type(RANDOM.uniform(0.7, 1.3, (23, 31)), "bfloat16").T
    expected = as_type(tree_product(as_type(x, "float32").ravel()), "bfloat16")
    assert_same_bits(target.result(graph_of(["mul"]), x), expected)
    wide = as_type(x, "float64")
    assert_same_bits(target.result(graph_of(["mul"]), wide), np.asarray(tree_product(wide.ravel())))


@pytest.mark.parametrize("name", ["float16", "float64"])
def test_a_nan_wins_and_negative_zero_is_the_lower_one(target, name):
    rows = np.full((6, 70), -0.0)
    rows[1, 69], rows[2], rows[3, 5], rows[4, 5], rows[5] = 0.0, 0.0, math.nan, -math.nan, -math.inf
    found = target.run(graph_of(["min", "max"], 1), as_type(rows, name))
    assert_same_bits(found["min"], as_type([-0.0, -0.0, 0.0, math.nan, math.nan, -math.inf], name))
    assert_same_bits(found["max"], as_type([-0.0, 0.0, 0.0, math.nan, math.nan, -math.inf], name))


@pytest.mark.parametrize("name", ["bool", "int8", "uint64", "float8_e4m3fn"])
def test_other_types_agree_with_the_definition(target, name):
    x, graph = RANDOM.choice(edges(name), (3, 41)), graph_of(ReductionMode, 1)
    assert_same_outputs(target.run(graph, x), REFERENCE.run(graph, x))


@pytest.mark.parametrize("name", TYPES)
def test_result_types(name):
    found = {mode: x.dtype.name for mode, x in REFERENCE.run(graph_of(ReductionMode), as_type([1, 1], name)).items()}
    own = "float32" if "float8" in name else name
    total = own if "float" in name else "uint64" if name.startswith("u") else "int64"
    expected = dict.fromkeys(ReductionMode.__members__, total) | {"MIN": own, "MAX": own}
    assert found == expected | dict.fromkeys(["AVG", "NORM2"], own if "float" in name else "float64")


def test_a_declared_compute_type_is_the_one_that_rounds_or_wraps():
    x = as_type([256, 1], "bfloat16")
    assert REFERENCE.result(graph_of(["add"]), x) == 256
    assert REFERENCE.result(graph_of(["add"], compute_data_type="float32"), x) == 257
    assert_same_bits(
        REFERENCE.result(graph_of(["add"], compute_data_type="int8"), np.int8([127, 1])), np.array(-128, "i1")
    )


@pytest.mark.parametrize(
    ("options", "dim", "axes", "keepdims"),
    [
        ({}, None, None, False),
        ({"keepdims": True}, None, None, True),
        ({"axis": (-1, 0)}, None, (0, 2), False),
        ({"axis": []}, None, (), False),
        ({}, [None, 1, 1], (1, 2), True),
        ({}, [], None, False),
    ],
)
def test_the_axes_are_named_or_follow_from_the_dims(options, dim, axes, keepdims):
    x, g = np.arange(24).reshape(2, 3, 4), Graph()
    result = g.reduction(x, "add", **options).set_dim(dim)
    expected = np.asarray(x.sum(axes, keepdims=keepdims))
    assert result.get_dim() == list(expected.shape)
    assert_same_bits(g.execute(backend="numpy"), expected)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"mode": "add", "axis": 2}, (2, 3), "reduction 'r': axis 2 is out of range for 2 axes"),
        ({"mode": "add", "axis": (1, -1)}, (2, 3), "name one axis twice"),
        ({"mode": "add", "axis": 1.0}, (2, 3), "axis: expected a whole number"),
        ({"mode": "max", "axis": 1}, (2, 0), "has no elements along the reduced axes"),
        ({"mode": "sum"}, (2,), "unknown reduction mode 'sum'"),
        ({"mode": "avg", "compute_data_type": "int32"}, (2,), "AVG needs a floating compute type"),
        ({"mode": "add", "axis": 1}, (3, 3), "has shape (2,), but the result has (3,)"),
    ],
)
def test_a_bad_call_writes_nothing(options, shape, message):
    g, out = Graph(), np.full(2, 7.0)
    with pytest.raises(GraphError, match=re.escape(message)):
        g.execute({g.reduction(np.ones(shape), name="r", **options): out})
    assert out.tolist() == [7, 7]


def test_operands_must_broadcast_along_the_reduced_axes_too():
    g = Graph()
    g.reduction(g.tensor(name="a") + g.tensor(name="b"), "add")
    with pytest.raises(GraphError, match="cannot broadcast 'a'"):
        g.compile()(np.ones(3), np.ones(4))


def test_an_out_may_overlap_an_input(target):
    g = Graph()
    x = g.tensor()
    x - g.reduction(x, "max", 1, True)
    g.reduction(x, "add", 0)
    values = RANDOM.integers(-9, 9, (40, 40)).astype("f4")
    for outs in (lambda given: (given, None), lambda given: (None, given[0])):
        given = target.put(values)
        shifted, total = g.compile(target.backend)(given, out=outs(given))
        assert_same_bits(shifted, values - values.max(1, keepdims=True))
        assert_same_bits(total, values.sum(0))


def test_cudnn_declines_and_says_why():
    g = Graph()
    g.reduction(np.ones(3, "f4"), "add", name="total")
    with pytest.raises(Refusal, match=r"reductions are not exact.*'total'"):
        check_vocabulary(work_of(g)[2].lowered.ir)


def test_arrays_that_skip_missing_values_are_refused():
    import pandas as pd
    import xarray as xr

    for array in (np.ma.masked_invalid([1, np.nan]), pd.Series([1, np.nan]), xr.DataArray([1, np.nan])):
        with pytest.raises(NotSupportedError, match="would not skip missing values"):
            graph_of(["add"]).compile()(array)


def test_the_probe_knows_which_backends_reduce():
    assert probe().supports("numpy", ReductionMode.NORM2, "int8")
    assert "reductions are not exact" in probe().reason("cudnn", ReductionMode.ADD)

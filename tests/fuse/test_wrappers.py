"""What NumPy's functions make of pandas, xarray, masked and JAX arrays behaves in the body as it does outside."""

import functools
import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pwgraph
from tests.fuse.support import described, function_with_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")
CALLS = [
    *("where(x > 0, x, 0)", "select([x > 0], [x])", "isclose(x, x)", "nan_to_num(x)", "copy(x)", "zeros_like(x)"),
    *("empty_like(x)", "ones_like(x)", "full_like(x, 1)", "sinc(x)", "polyval([1, 2], x)", "isposinf(x)", "angle(x)"),
    *("clip(x, 0, 1)", "round(x)", "iscomplex(x)", "exp(x)"),
]


@pytest.mark.parametrize("make", [pd.Series, pd.Index, xr.DataArray, np.ma.array])
def test_a_function_gives_the_class_that_it_gives_plainly(make):
    for call in CALLS:
        plain = function_with_body("x", f"return np.{call}.__class__", np=np)
        assert fuse(plain)(make([1.0, 2.0])) is plain(make([1.0, 2.0])), call


def test_a_plain_array_follows_numpys_rules():
    def scaled(x):
        return np.where(x > 0, x, 1) * np.float64(0.1)

    series = pd.Series(np.float32([1, 2]))
    assert described(np.asarray(fuse(scaled)(series))) == described(scaled(series))
    quotient = fuse(lambda x, y: np.where(x > 0, x, 1) / y)(np.ma.array([1.0]), np.zeros(1))
    assert quotient.tolist() == [np.inf]


@pytest.mark.parametrize(
    ("expression", "dims_that_agree"),
    [
        ("np.where(x > 1, x, y)", "b"),
        ("np.isclose(x, y)", "b"),
        ("x + np.where(y > 0, y, 0)", "b"),
        ("np.nan_to_num(y * x)", "ab"),
        ("np.where(x > 1, x, 0) * x + y", "ab"),
        ("np.select([y > 0], [x])", ""),
        ("np.where(x > 1, y * x, 0)", "a"),
    ],
)
def test_dimensions_that_numpy_matches_by_position_agree_or_are_refused(expression, dims_that_agree):
    plain, x = function_with_body("x, y", f"return {expression}", np=np), xr.DataArray([[0.0, 1], [2, 3]], dims=[*"ab"])
    for dim in "ab":
        y = xr.DataArray([1.0, -1], dims=dim)
        if dim in dims_that_agree:
            assert described(np.asarray(fuse(plain)(x, y))) == described(np.asarray(plain(x, y)))
        else:
            with pytest.raises(pwgraph.GraphError, match="names of xarray's dimensions"):
                fuse(plain)(x, y)


def test_a_plain_array_that_would_unmask_its_target_is_refused():
    with pytest.raises(pwgraph.GraphError, match="unmask"):
        fuse(function_with_body("x", "x[...] = np.where(x > 0, x, 3)", np=np))(np.ma.array([1.0, 2], mask=[0, 1]))


def test_a_conversion_of_a_series_cannot_be_read_after_an_assignment_to_that():
    series = pd.Series([1.0, 2])
    with pytest.raises(pwgraph.GraphError, match="memory"):
        fuse(function_with_body("s", "u = np.asarray(s); s[s > 1] = 5; return u * 1", np=np))(series)
    assert series.tolist() == [1, 2]


def test_a_function_of_a_jax_array_can_be_written():
    def plain(x):
        results = np.abs(x), np.negative(x)
        for result in results:
            result *= 2
        return results[0] - results[1]

    x = pytest.importorskip("jax").numpy.ones(2)
    assert described(np.asarray(fuse(plain)(x))) == described(plain(x))


def test_out_replaces_a_mask():
    def plain(x, buffer):
        np.sqrt(x, out=buffer)

    fused, buffer = fuse(plain), np.ma.masked_all(2)
    for values, expected in [([-1.0, 4], [None, 2]), ([9.0, 4], [3, 2])]:
        fused(np.ma.array(values), buffer)
        assert buffer.tolist() == expected
    with pytest.raises(pwgraph.GraphError, match="unmask"):
        fused(np.ma.array([1.0]), np.ma.masked_all(2))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float16"])
def test_xarrays_where_promotes_as_it_does_plainly(dtype):
    x = xr.DataArray(np.array([0, 1], dtype))
    ours, theirs = fuse(lambda x: x.where(x > 0))(x), x.where(x > 0)
    assert ours.dtype == theirs.dtype
    xr.testing.assert_identical(ours, theirs)


def test_a_dataframe_can_be_converted_to_the_other_byte_order():
    assert fuse(lambda x: x.astype(">f4"))(pd.DataFrame([[1.0]])).dtypes.tolist() == [np.dtype(">f4")]


@pytest.mark.parametrize("operation", ["a * b", "b / a", "a < b", "a & b", "b | a", "np.add(a, b)", "np.maximum(a, b)"])
def test_an_operation_on_pandas_objects_has_pandas_dtype(operation):
    plain = function_with_body("a, b", f"return {operation}", np=np)
    fused, others = fuse(plain), [pd.Series, lambda x: x[0], lambda x: x[0].item(), lambda x: x[0, ...]]
    dtypes = ["bool", "int8", "int64"] if "&" in operation or "|" in operation else ["int8", "float32", "float64"]
    for first, second, make, other in itertools.product(dtypes, dtypes, [pd.Series, pd.Index], others):
        a, b = make(np.array([1, 2], first)), other(np.array([3, 1], second))
        assert described(np.asarray(fused(a, b))) == described(np.asarray(plain(a, b))), (a, b)


def test_pandas_does_not_round_bools():
    pd.testing.assert_series_equal(fuse(lambda x: x.round(-1))(pd.Series([True, False])), pd.Series([True, False]))


@pytest.mark.parametrize("plain", [lambda x: x.round(1), lambda x: np.round(x, -1), np.deg2rad])
def test_the_steps_of_a_formula_keep_a_masked_arrays_dtype(plain):
    x = np.ma.array(np.float32([1.15, 0.35, 25]))
    assert described(fuse(plain)(x).data) == described(plain(x).data)


@pytest.mark.parametrize(
    ("body", "x", "y"),
    [
        ("return (x + y).T", xr.DataArray([1.0], dims="a"), xr.DataArray([1.0, 2], dims="b")),
        ("x[...] = y", xr.Variable([*"ab"], np.zeros((2, 2))), xr.DataArray(np.eye(2), dims=[*"ba"])),
        ("x[...] = y", pd.DataFrame([[1.0]]), 0),
        ("x += y", pd.Series([1.0, 2]), da.ones(2)),
        ("x += y", np.ma.array([1.0, 2]), da.ones(2)),
    ],
)
def test_what_the_library_would_do_otherwise_is_refused(body, x, y):
    before = np.array(x)
    with pytest.raises(pwgraph.Error):
        fuse(function_with_body("x, y", body))(x, y)
    assert np.array_equal(x, before)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_an_element_of_a_masked_array_promotes_as_a_scalar(dtype):
    x = np.ma.array([2, 1], dtype=dtype)
    assert described(fuse(lambda x: x - x[0] * 100)(x).data) == described((x - x[0] * 100).data)

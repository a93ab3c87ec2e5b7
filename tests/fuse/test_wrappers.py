"""What NumPy's functions make of pandas, xarray, masked and JAX arrays behaves in the body as it does outside."""

import functools
import itertools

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


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_an_element_of_a_masked_array_promotes_as_a_scalar(dtype):
    x = np.ma.array([2, 1], dtype=dtype)
    assert described(fuse(lambda x: x - x[0] * 100)(x).data) == described((x - x[0] * 100).data)


def test_the_result_type_beside_the_masked_constant():
    assert pwgraph.fuse(lambda x: np.result_type(x, np.ma.masked))(np.ones(2, np.float32)) == np.float64

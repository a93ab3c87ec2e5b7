"""pandas, xarray and masked arrays keep what they carry."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from packaging.version import Version

import pwgraph
from pwgraph import GraphError, NotSupportedError
from tests.support.bits import assert_same_bits


def plain(a, b):
    return (a + 0.5) % b


fused = pwgraph.fuse(plain, backend="numpy")
both = pwgraph.fuse(lambda a, b: (b * 2, a - b), backend="numpy")
SERIES = pd.Series([-7.0, 7.0], ["u", "v"], name="s")
FRAME = pd.DataFrame([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [10, 20, 30], ["u", "v"])
GRID = xr.DataArray(FRAME.to_numpy(), {"y": [10, 20, 30], "x": ["u", "v"]}, name="grid", attrs={"units": "m"})
ROW = xr.DataArray([2.0, 3.0, 4.0], {"y": [10, 20, 30], "height": 2}, "y")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (SERIES, 3),
        (SERIES, SERIES.rename("t")),
        (np.float64([1, 2]), SERIES),
        (FRAME, FRAME * 2),
        (FRAME, SERIES),
        (SERIES, FRAME),
        (pd.Index([1, 5], name="i"), 2),
    ],
)
def test_pandas(a, b):
    ours, expected = fused(a, b), plain(a, b)
    assert type(ours) is type(expected) and ours.equals(expected)
    assert ours.ndim == 2 or ours.name == expected.name


def test_pandas_in_a_graph_and_results_of_two_shapes():
    g = pwgraph.Graph()
    g.floor_mod(SERIES, 3)
    pd.testing.assert_series_equal(g.execute(backend="numpy"), SERIES % 3)
    small, large = both(FRAME, SERIES)
    assert small.equals(SERIES * 2) and large.equals(FRAME - SERIES)


def test_a_write_to_pandas_spares_its_lazy_copies():
    series = SERIES.copy(deep=False)
    assert fused(series, 3, out=series) is series
    assert series.tolist() == [2.5, 1.5] and SERIES.tolist() == [-7, 7]


def test_what_pandas_would_align_or_lose_is_refused():
    with pytest.raises(GraphError, match="different labels"):
        fused(SERIES, SERIES[::-1])
    with pytest.raises(NotSupportedError, match="missing values"):
        fused(pd.Series([1, None], dtype="Int64"), 2)
    with pytest.raises(NotSupportedError, match="needs one type"):
        fused(FRAME.astype({"u": int}), 2)
    with pytest.raises(GraphError, match="does not match length"):
        fused(SERIES, np.ones((3, 1)))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (GRID, 3),
        (GRID, ROW),
        (ROW, GRID.T),
        (GRID[0], ROW),
        (GRID, GRID.T),
        (GRID, np.float64([2, 3])),
        (GRID[0, 0], 2),
        (GRID.variable, ROW.variable),
        (GRID.chunk(y=2), ROW),
    ],
)
def test_xarray_broadcasts_by_name(a, b):
    ours = fused(a, b)
    assert (ours.chunks is None) == (a.chunks is None)
    xr.testing.assert_equal(ours, plain(a, b))


def test_xarray_results_keep_their_own_dimensions():
    small, large = both(GRID, ROW)
    xr.testing.assert_equal(small, ROW * 2)
    xr.testing.assert_equal(large, GRID - ROW)
    xr.testing.assert_identical(fused(GRID, 3), plain(GRID, 3))


def test_xarray_out_is_written_by_name():
    out = xr.zeros_like(GRID.T)
    assert fused(GRID, ROW, out=out) is out
    xr.testing.assert_equal(out.T, plain(GRID, ROW).drop_vars("height"))


def test_unequal_xarray_labels_are_refused():
    with pytest.raises(GraphError, match="labels differ"):
        fused(GRID, ROW[::-1])
    with pytest.raises(GraphError, match="dimensions"):
        fused(ROW, np.ones((2, 1)))


def test_a_result_is_masked_where_an_input_that_it_reads_is():
    a, b = np.ma.array([[1.0], [2.0]], mask=[[0], [1]]), np.ma.array([3.0, 4.0], mask=[1, 0])
    small, large = both(a, b)
    assert (small.tolist(), large.tolist()) == ((b * 2).tolist(), (a - b).tolist())
    out = np.ma.zeros((2, 2))
    assert fused(a, b, out=out) is out
    assert_same_bits(out.mask, plain(a, b).mask)


def test_a_mask_is_never_dropped():
    masked = np.ma.array([1.0, 2.0], mask=[0, 1])
    with pytest.raises(GraphError, match="no mask to keep"):
        fused(masked, 2, out=np.zeros(2))
    with pytest.raises(NotSupportedError, match="filled"):
        pwgraph.floor_mod(masked, torch.ones(2))


def test_pandas_keeps_attrs_and_takes_a_nan_for_no_bound():
    series, bound = SERIES.copy(), pd.Series([np.nan, 1], SERIES.index, name="s")
    series.attrs["unit"] = "m"
    ours = pwgraph.fuse(lambda a, b: a.clip(-9, b), backend="numpy")(series, bound)
    pd.testing.assert_series_equal(ours, series.clip(-9, bound))
    assert ours.attrs == {"unit": "m"}


def test_pandas_in_place_operators_widen():
    def added(a, b, copy):
        a = a * 1 if copy else a
        a += b
        return a

    a, b, ours = pd.Series(np.uint8([200])), pd.Series([100]), pwgraph.fuse(added, backend="numpy")
    pd.testing.assert_series_equal(ours(a, b, True), added(a, b, True))
    pd.testing.assert_series_equal(ours(a.copy(), b, False), added(a, b, False))


def test_xarray_where_keeps_its_own_order_and_a_result_drops_units_that_conflict():
    ours = pwgraph.fuse(lambda a, b: a.where(b > 2), backend="numpy")(GRID.T, ROW)
    xr.testing.assert_equal(ours, GRID.T.where(ROW > 2))
    speed = fused(GRID.assign_attrs(source="probe"), ROW.rename("time").assign_attrs(units="s"))
    assert (speed.attrs, speed.name) == ({"source": "probe"}, None)


def test_a_write_to_a_view_masks_the_whole_and_the_fill_value_stays():
    def add_to_tail(a, b):
        a[1:] += b[1:]

    a, b = np.ma.array([1.0, 2, 3]), np.ma.array([1.0, 1, 1], mask=[0, 1, 0], fill_value=-999)
    pwgraph.fuse(add_to_tail, backend="numpy")(a, b)
    assert a.tolist() == [1, None, 4]
    assert fused(b, 2).filled().tolist() == [1.5, -999, 1.5]


def test_a_subclass_with_its_own_arithmetic_is_refused():
    class Quantity(np.ndarray):
        def __array_ufunc__(self, *args, **kwargs):
            return NotImplemented

    with pytest.raises(NotSupportedError, match="such as units"):
        fused(np.ones(2).view(Quantity), 2)


@pytest.mark.parametrize(
    "function", [lambda a, b: (a * 0.5, b * 2), lambda a, b: (b - a, a - b), lambda a, b: (a.astype("f4"), b.copy())]
)
def test_the_first_masked_operand_gives_the_fill_value_and_the_hardness(function):
    a = np.ma.array([1, 2], dtype="i2", mask=[0, 1], fill_value=-9999, hard_mask=True)
    b = np.ma.array([3.0, 4.0], mask=[1, 0], fill_value=7)
    for got, expected in zip(pwgraph.fuse(function, backend="numpy")(a, b), function(a, b), strict=True):
        assert_same_bits(got.filled(), expected.filled())
        assert got.hardmask == expected.hardmask


# Before 3.1, pandas' own ufuncs drop the name of the labels if the operands disagree on it.
UFUNCS_THAT_NAME = [lambda a, b: np.fmax(b, a)] if Version(pd.__version__) >= Version("3.1") else []


@pytest.mark.parametrize("function", [lambda a, b: b + a, lambda a, b: b.where(a > 0, a), *UFUNCS_THAT_NAME])
def test_the_first_operand_gives_the_name_and_type_of_equal_labels(function):
    a, b = pd.Series([1.0, -2], pd.Index([1, 2], name="a")), pd.Series([3.0, 4], pd.Index([1.0, 2], name="b"))
    pd.testing.assert_series_equal(pwgraph.fuse(function, backend="numpy")(a, b), function(a, b), check_exact=True)


def test_a_frame_keeps_the_name_of_its_columns_beside_a_series():
    a, b = SERIES.rename_axis("a"), FRAME.rename_axis(columns="b")
    pd.testing.assert_frame_equal(fused(a, b), plain(a, b), check_exact=True)


@pytest.mark.parametrize("keep_attrs", [True, False])
def test_a_coordinate_keeps_the_attributes_of_the_first_operand(keep_attrs):
    a, b = (xr.DataArray([1.0, 2], {"t": ("t", [0, 1], {"source": source})}, "t") for source in "ab")
    with xr.set_options(keep_attrs=keep_attrs):
        for got, expected in zip(both(a, b), both.__wrapped__(a, b), strict=True):
            xr.testing.assert_identical(got, expected)
    assert (a.t.attrs, b.t.attrs) == ({"source": "a"}, {"source": "b"})

"""Programs on pandas, xarray and masked arrays agree with the plain function in all that can be seen of the results."""

import collections
import copy
import functools
import itertools
import zlib
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pwgraph
from pwgraph._fuse.plan import Plan
from tests.fuse.support import function_with_body, runs_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")
pytestmark = pytest.mark.filterwarnings("ignore")
Pair = collections.namedtuple("Pair", "first second")


def values(dtype, k, shape=(4,)):
    rows = [[-2.5, 0, 1, 3.25], [2, 4, 0.5, -1.5]] if dtype[0] == "f" else [[-2, 0, 1, 3], [2, 1, 3, 1]]
    array = np.resize(rows[k], shape)
    return array > 1 if dtype == "bool" else array.astype(dtype)


def with_attrs(x, **attrs):
    x.attrs.update(attrs)
    return x


PLAIN = {
    "array": values,
    "number": lambda t, k: values(t, k)[3].item(),
    "scalar": lambda t, k: values(t, k)[3],
}
PANDAS = {
    "series": lambda t, k: with_attrs(pd.Series(values(t, k), pd.Index([*"abcd"], name=k), name=k), unit=k),
    "frame": lambda t, k: pd.DataFrame(values(t, k, (2, 4)), [5, 6], [*"abcd"]),
    "index": lambda t, k: pd.Index(values(t, k), name="i"),
}
XARRAY = {
    "row": lambda t, k: xr.DataArray(values(t, k), {"t": [1, 2, 3, 4], "h": k}, "t", "row", {"unit": k, "w": 1}),
    "grid": lambda t, k: xr.DataArray(values(t, k, (4, 4)), dims=("t", "p"), attrs={"w": 1}),
    "variable": lambda t, k: xr.Variable("p", values(t, k)),
    "coordinate": lambda t, k: xr.DataArray(np.zeros(4), {f"u{k}": values(t, k)}, f"u{k}")[f"u{k}"],
}
MASKED = {
    "masked": lambda t, k: np.ma.array(values(t, k), mask=np.arange(4) == k, fill_value=7),
    "unmasked": lambda t, k: np.ma.array(values(t, k)),
    "hard": lambda t, k: np.ma.array(values(t, k, (2, 4)), mask=np.arange(8) % 3 == k, hard_mask=True),
}
MAKERS = PLAIN | PANDAS | XARRAY | MASKED


def seen(x):
    """Return all that a program can see of a value. A NaN has no sign."""
    if isinstance(x, tuple | list):
        return list(map(seen, x))
    if isinstance(x, da.Array):
        return "dask", x.dtype, seen(x.compute(scheduler="synchronous"))
    if np.ma.isMaskedArray(x) and x is not np.ma.masked:
        return type(x), seen(x.data), np.ma.getmask(x).tolist(), repr(x.fill_value), x.hardmask
    if isinstance(x, pd.Series | pd.DataFrame | pd.Index):
        return type(x), seen(x.to_numpy()), [repr(getattr(x, name, None)) for name in ("axes", "name", "attrs")]
    if isinstance(x, xr.DataArray | xr.Variable):
        return type(x), seen(x.data), [repr(getattr(x, name, None)) for name in ("dims", "coords", "name", "attrs")]
    return (type(x), x.dtype, x.shape, repr(x.tolist())) if isinstance(x, np.ndarray | np.generic) else repr(x)


def agrees(plain, fused, make):
    """Return False if the plain function raises, and otherwise compare the results and the arguments."""
    theirs, ours = make(), make()
    try:
        expected = plain(*theirs)
    except Exception:
        return False
    assert seen([fused(*ours), ours]) == seen([expected, theirs]), make
    return True


def operands(*descriptions):
    return [MAKERS[name](dtype, k) for k, (name, dtype) in enumerate(descriptions)]


def check(parameters, body, choices):
    """Try the body on each choice of classes, with dtypes that follow from its text."""
    plain = function_with_body(parameters, body, np=np, copy=copy, Pair=Pair, TABLE=np.float32([1, 2, 3, 4]))
    fused, dtypes = fuse(plain), itertools.cycle(["float32", "int16", "float64", "bool", "float32"])
    dtypes = itertools.islice(dtypes, zlib.crc32(body.encode()) % 5, None)
    makers = [functools.partial(operands, *zip(names, dtypes, strict=False)) for names in choices]
    assert [make for make in makers if agrees(plain, fused, make)]


EXPRESSIONS = """
-a | abs(a) | a * 0.1 | 2 - a | a / 0 | a // 2 | a % 2 | a ** 2 | a > 0 | a == 1 | np.float64(2) / a | TABLE - a
np.sqrt(a * 1.0) | np.add(a, 1, dtype='f8') | np.modf(a) | divmod(a, 2) | a.astype('f4') | a.round(1) | np.round(a, -1)
a.clip(0, 1) | a.clip(0.5) | np.clip(a, 2, 0) | a.where(a > 0) | a.where(a > 0, 0.1) | a.where(a > 9, 0.1) | a.abs()
np.where(a > 0, a, 0) * a | np.isclose(a, 1) | np.zeros_like(a) | np.asarray(a) * 2 | np.concatenate([a, a * 2])
np.stack(Pair(a, a + 1)) | np.array(Pair(a, a + 1))
(a * 2)[1:] | a[a > 0] | (a * 2).T | a.ravel() | (a * 2).shape | (a * 2).name | a.values * 2 | a.data * 2
np.ma.getmask(a)
str(a * 2) | [x for x in a] | copy.deepcopy(a * 2) | a * a.t | (a > 0) * a | (a * 2 + 1) / (a - 1) | a.fillna(0)
"""
WRITES = [
    *("a += 1", "a **= 2", "a %= 2; return a * 2", "b = a * 1; b *= 0.5; return b", "b = a * 2; a += 1; return b, a"),
    *("a[a > 0] = 0", "b = a * 2; b[b > 0] = 0; return b", "a[1:] += 1", "a[a < 0] = np.ma.masked", "a[0] = 5"),
    *("v = a[1:]; r = v * 2; a *= 2; return v * 2, r", "v = np.asarray(a); a[a > 1] = 5; return v * 1"),
    *("v = np.asarray(a); r = a * 2; v += 1; return r, a * 2", "b = a * 2; a.attrs['k'] = 1; return b, a * 2"),
    *("b = a * 2; b.name = 'z'; return b * 2", "a.clip(0, 1, inplace=True)", "np.maximum(a, 1, out=a)"),
]
OF_TWO = [
    *(f"return {x}" for x in ("a - b", "a / b", "a < b", "a == b", "np.fmax(a, b)", "a.where(b > 1, b)", "a.clip(b)")),
    *(f"return {x}" for x in ("np.clip(a, b, 3)", "np.where(a > 0, a, b)", "(a * 2 * abs(b)).T", "a * 2, b * 2")),
    *("a += b; return a", "a *= b; a *= b", "a[...] = b", "a[b > 1] = 1"),
]


@pytest.mark.parametrize(
    "body", [f"return {x}" for line in EXPRESSIONS.strip().splitlines() for x in line.split(" | ")] + WRITES
)
def test_a_program_of_one_wrapper(body):
    check("a", body, [[name] for name in PANDAS | XARRAY | MASKED])


@pytest.mark.parametrize("body", OF_TWO)
@pytest.mark.parametrize("family", [PANDAS, XARRAY, MASKED], ids=["pandas", "xarray", "masked"])
def test_a_program_of_two_operands(family, body):
    if family is MASKED and ".where(b" in body:
        body = "return a.clip(0, b)"
    first = next(iter(family))
    pairs = [*itertools.product(family, repeat=2), *[(first, x) for x in PLAIN], ("array", first), ("scalar", first)]
    check("a, b", body, [pair for pair in pairs if not (family is MASKED and pair[0] == "array" and "= b" in body)])


def test_wrappers_of_two_libraries_and_masked_chunks():
    def lazy():
        return da.from_array(MASKED["masked"]("float32", 0), 2)

    for plain in (lambda a, b: (a + b) * 2, lambda a, b: np.sqrt(a) / b):
        assert agrees(plain, fuse(plain), lambda: operands(("row", "float32"), ("masked", "float64")))
        assert agrees(plain, fuse(plain), lambda: [lazy(), values("float32", 1)])


@pytest.mark.parametrize("name", ["series", "frame", "row", "grid", "masked", "unmasked"])
def test_element_wise_work_is_one_kernel_with_our_bits(name):
    def formula(a):
        b = (np.exp(a * 0.3) + 1).clip(0, 9).astype("f8")
        return (pwgraph.tanh(b) * (a > 0)).round(17) - np.where(a > 1, a, 0)

    [a] = operands((name, "float64"))
    with mock.patch.object(Plan, "run", autospec=True, side_effect=Plan.run) as run:
        result = np.ma.asarray(fuse(formula)(a))
    assert run.call_count == 1
    expected = np.ma.array(fuse(formula)(np.asarray(a)), mask=result.mask)
    assert result.compressed().tobytes() == expected.compressed().tobytes()


@pytest.mark.parametrize("name", ["series", "frame", "row", "masked", "unmasked"])
@pytest.mark.parametrize("write", ["a += b", "a[1:] = 0", "a /= a - 1", "v = a[1:]; v *= 0; a.name = 'z'; a **= 2"])
def test_a_refusal_takes_back_the_librarys_writes(name, write):
    a, b = operands((name, "float64"), ("series" if name == "frame" else name, "float64"))
    before, memory = seen(a), np.asarray(a)
    elements = memory.copy()
    with pytest.raises(pwgraph.GraphError, match="needs an array's values"):
        fuse(function_with_body("a, b", f"{write}; return float(a)"))(a, b)
    assert seen(a) == before and seen(memory) == seen(elements)


@pytest.mark.parametrize("name", ["series", "row", "masked"])
def test_a_wrapper_that_is_also_reached_by_name_or_through_a_plain_array(name):
    def run(wrap):
        [a] = operands((name, "float64"))
        memory = np.asarray(a).view()
        memory.flags.writeable = True

        def body(x, plain):
            first = x * 2
            a[1:] = 5
            second = x + plain
            plain += 1
            return first, second, x * 1, plain * 1

        return seen([wrap(body)(a, memory), a, memory])

    assert run(fuse) == run(lambda function: function)


@pytest.mark.parametrize("stored", ["a", "a * 2"])
def test_a_wrapper_cannot_be_stored_outside_but_can_in_an_argument(stored):
    outside, inside, [a] = [], {}, operands(("series", "float64"))
    with pytest.raises(pwgraph.GraphError, match="stores an array outside"):
        fuse(function_with_body("a", f"outside.append({stored})", outside=outside))(a)
    fuse(function_with_body("a, inside", f"inside['k'] = {stored}"))(a, inside)
    assert seen(inside["k"]) == seen(eval(stored))


def test_columns_of_a_frame_of_several_types():
    def plain(frame):
        frame["c"] = frame["a"] % frame.b + 1

    assert agrees(plain, fuse(plain), lambda: [pd.DataFrame({"a": [-7.0, 7], "b": [3, 2], "s": ["x", "y"]})])


def changed_wrappers():
    """Yield calls whose arguments have the classes and dtypes of the one before, and differ in something else."""
    series, row, masked = (lambda n=name: MAKERS[n]("float64", 0) for name in ("series", "row", "masked"))
    bare = series().to_frame().iloc[:, 0].rename("s").rename_axis(None)
    bare.attrs = {}
    yield from [(bare, bare), (bare, bare.copy()), (bare.rename_axis("i"), bare), (bare, bare.rename("t"))]
    yield from [(bare.set_axis([*"wxyz"]),) * 2, (bare[:2], bare[:2]), (series(), bare)]
    yield from [(row(), row()), (row(), row().assign_coords(h=5)), (row().assign_coords(t=[5, 6, 7, 8]),) * 2]
    yield from [(row().assign_attrs(w=2), row()), (row().rename("other"), row()), (row(), row().rename(t="u"))]
    yield from [(masked(), masked()), (np.ma.array(masked(), fill_value=9), masked()), (masked().harden_mask(),) * 2]
    yield np.ma.array(masked().data), masked()


def test_a_pure_body_is_skipped_only_for_like_labels_and_options():
    def plain(a, b):
        return a * 2 - b

    fused = fuse(plain)
    for arguments in changed_wrappers():
        check = functools.partial(agrees, plain, fused, functools.partial(list, arguments))
        assert check() and check()
        assert runs_body(check) == (isinstance(arguments[0], pd.Series) and bool(arguments[0].attrs))


def test_a_skipped_body_still_refuses_unequal_labels():
    fused, a = fuse(lambda a, b: a + b), pd.Series([1.0, 2])
    assert fused(a, a.copy()).tolist() == [2, 4]
    with pytest.raises(pwgraph.GraphError, match="different labels"):
        fused(a, a[::-1])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *(("row", x) for x in ("a['t'] = a.t + 1", "del a['h']", "a['h'] += 1", "b = a * 2; b['h'] += 1")),
        *(("row", x) for x in ("a.h[...] = 3", "a.coords['h'][...] = 3", "a.coords['t'] = a.t + 1")),
        *(("row", x) for x in ("a.coords['h'] = 't', a.values * 2", "a.attrs['w'] = a.values.max()")),
        *(("masked", x) for x in ("a.fill_value = 3", "a.shape = 4, 1")),
        *(("frame", x) for x in ("a['e'] = a['a'] * 2", "del a['a']", "a.index = [1, 2]", "a.attrs['k'] = a['a'] * 2")),
    ],
)
def test_a_refusal_takes_back_changes_to_labels_and_options(name, write):
    [a] = operands((name, "float64"))
    before = seen(a)
    with pytest.raises(pwgraph.GraphError):
        fuse(function_with_body("a", f"{write}; return float(a)"))(a)
    assert seen(a) == before


@pytest.mark.parametrize(
    ("body", "make"),
    [
        ("b = a * 2; a[0] = 9; return b", lambda: XARRAY["row"]("float64", 0).chunk(2)),
        ("d = a.data; b = d * 2; a[0] = 9; return b, d * 2", lambda: XARRAY["row"]("float64", 0).chunk(2)),
        ("b = a * 2; b['h'] += 1", lambda: XARRAY["row"]("float64", 0)),
        ("return np.deg2rad(a.t) - a, a.t / np.asarray(a)[0], a.t.variable - a", lambda: XARRAY["grid"]("float64", 0)),
        ("return a.clip(0, a * 0 - 1), a.clip(a * 0, -1)", lambda: pd.Series([-5.0, 1, 9])),
        ("return a.gt(np.array(0.1)), a.add(np.array(0.1))", lambda: pd.DataFrame(np.float32([0.1, 2]))),
        ("return a.div(a['a'] + 9, axis=0)", lambda: PANDAS["frame"]("float64", 0)),
        ("b = -a; b.index.name = 'z'; return b", lambda: pd.Series([1.0, 4])),
        ("b = a * 2; b.index.name = 'z'; return b", lambda: pd.Series([1.0, 4])),
        ("return a * 2 + 1, a / 2", lambda: pd.RangeIndex(3)),
        ("return a.rsub(2), a.divmod(2), a.rdiv(3)", lambda: pd.Series([1.0, 4])),
        ("b, c = np.broadcast_arrays(a, np.asarray(a)[:1] * 2); return b * c", lambda: pd.Series([1.0, 4])),
    ],
)
def test_a_program_of_a_particular_wrapper(body, make):
    plain = function_with_body("a", body, np=np)
    assert agrees(plain, fuse(plain), lambda: [make()])


def test_a_result_shares_its_coordinates_with_this_calls_argument():
    fused = fuse(lambda a: a * 2)
    for _ in range(3):
        [a] = operands(("row", "float64"))
        result = fused(a)
        assert result.h == 0
        a.h.values[...] = 9
        assert result.h == 9


@pytest.mark.parametrize(
    ("body", "x"),
    [("x[0] = np.ma.masked", np.ones(4)), ("y = x * 2; y[:] = m", da.ones(4)), ("s += x", np.ones(4))],
)
def test_a_write_that_would_lose_a_mask_or_reach_a_closed_over_series_is_refused(body, x):
    plain = function_with_body("x, m", f"s = pd.Series(np.zeros(4)); {body}", np=np, pd=pd)
    with pytest.raises(pwgraph.GraphError, match=r"without a mask|x = x \+ y"):
        fuse(plain)(x, MASKED["masked"]("float64", 0))


def test_masked_chunks_that_the_meta_does_not_declare():
    x = da.from_delayed(dask.delayed(np.ma.array([1.0, -4, 3], mask=[0, 0, 1])), (3,), float)
    assert fuse(lambda x: x / 2 + x)(x).compute().tolist() == [1.5, -6, None]
    with pytest.raises(pwgraph.NotSupportedError, match="meta"):
        fuse(lambda x: np.sqrt(x))(x).compute()


class ScaledSeries(pd.Series):
    _metadata, scale = ["_name", "scale"], 1
    _constructor = property(lambda self: ScaledSeries)


class ScaledMasked(np.ma.MaskedArray):
    scale = 1

    def __array_finalize__(self, parent):
        super().__array_finalize__(parent)
        self.scale = getattr(parent, "scale", 1)


@pytest.mark.parametrize("kind", [ScaledSeries, ScaledMasked])
def test_a_subclass_keeps_its_attributes(kind):
    def plain(x):
        return x * x.scale, (x * 2).scale, x.astype("f4").scale

    def make():
        x = kind([1.0, 2])
        x.scale = 3
        return [x]

    assert agrees(plain, fuse(plain), make)


@pytest.mark.parametrize(
    ("left", "right"), [("series", "series"), ("series", "masked"), ("grid", "variable"), ("row", "array")]
)
def test_a_closed_over_wrapper_on_the_left_of_a_comparison(left, right):
    plain = function_with_body("b", "return a > b, b < a, a == b, a - b", a=MAKERS[left]("float64", 0))
    assert agrees(plain, fuse(plain), lambda: [MAKERS[right]("float64", 1)])


def test_a_write_by_name_to_the_dask_array_within_an_argument():
    def run(wrap):
        lazy = da.ones(4, chunks=2)
        body = function_with_body("a", "b = a * 2; lazy[:] = 0; return b, a * 2", lazy=lazy)
        return seen(wrap(body)(xr.DataArray(np.zeros(4)).copy(data=lazy)))

    assert run(fuse) == run(lambda function: function)


@pytest.mark.parametrize("operand", ["array", "series"])
@pytest.mark.parametrize(
    "body", ["frame['z'] = x * 2", "series['z'] = x * 2", "frame.loc[5] = x", "return dataset * x"]
)
def test_a_closed_over_object_that_cannot_take_a_result_is_left_as_it_was(body, operand):
    frame, series = operands(("frame", "float64"), ("series", "float64"))
    frame, dataset = frame.T, xr.Dataset({"a": ("t", np.ones(4))})
    before = seen([frame, series])
    with pytest.raises(pwgraph.GraphError):
        fuse(function_with_body("x", body, frame=frame, series=series, dataset=dataset))(*operands((operand, "f8")))
    assert seen([frame, series]) == before


@pytest.mark.needs("cupy")
def test_xarray_around_a_gpus_arrays():
    import cupy

    def plain(a, b):
        a += b * 2
        return (np.sqrt(abs(a)) % b).clip(0, 1).where(a > 0, 7)

    on_host = operands(("grid", "float32"), ("variable", "float32"))
    on_gpu = [x.copy(data=cupy.asarray(x.data)) for x in on_host]
    fused = pwgraph.fuse(plain)
    for _ in range(2):
        found = [x.copy(data=x.data.get()) for x in (fused(*on_gpu), *on_gpu)]
        assert seen(found) == seen([plain(*on_host), *on_host])

"""In the corners of Python and of the libraries too, a fused function gives the plain one's answer or refuses."""

import collections
import enum
import functools
import typing

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import pwgraph
from tests.fuse.support import described, function_with_body, runs_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")
ROWS, TRAINS = fuse(lambda w: w.shape[0]), fuse(lambda w: w.requires_grad)


def floats():
    return np.float32([1.234, 2.5, 3.75])


def tensor():
    return torch.tensor([1.0, 2, 4])


def assert_agrees(function, *makers):
    """The second call may skip the body."""
    ours = fuse(function)
    for _ in range(2):
        given, expected = ([make() for make in makers] for _ in range(2))
        assert described([ours(*given), given]) == described([function(*expected), expected])


@pytest.mark.parametrize(
    "use",
    [
        lambda x, w: x.view_as(w),
        lambda x, w: x.reshape_as(other=w),
        lambda x, w: x[:1].expand_as(w),
        lambda x, w, rows=ROWS: x * rows(w),
        lambda x, w, trains=TRAINS: x * trains(w),
    ],
)
def test_what_is_learnt_of_a_closed_over_tensor_follows_it(use):
    w, x = torch.ones(2, 3), torch.arange(6.0)

    def f(x):
        return use(x * 2, w)

    ours = fuse(f)
    assert described(ours(x)) == described(f(x))
    w.resize_(6, 1)
    assert described(ours(x)) == described(f(x))
    w = torch.ones(3, 2, requires_grad=True)
    assert described(ours(x)) == described(f(x))


def test_a_body_is_still_skipped_if_it_checks_the_shape_of_a_parameter():
    layer, x = torch.nn.LayerNorm(3), tensor()
    ours = fuse(lambda x: layer(x) * layer.weight)
    ours(x)
    assert not runs_body(lambda: ours(x))


class Level(enum.IntEnum):
    TWO = 2
    HIGH = 300


class Metres(float):
    pass


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.round(x, np.int64(2)),
        lambda x: x.round(np.int8(-1)),
        lambda x: x * Level.TWO,
        lambda x: Metres(0.1) + x,
        lambda x: x**Level.TWO,
        lambda x: np.power(x, Metres(2)),
        lambda x: x.astype(np.int8).clip(0, Level.HIGH),
        lambda x: np.where(x > 2, x, Metres(0.1)),
        lambda x: [x == None, None != x, x == "a", ~(x != "a"), x.sum() == None, x.sum() == "a"],  # noqa: E711, SIM300
        lambda x: x if x[:1] == "auto" else -x,
        lambda x: np.full_like(x, x[None, ::-1]),
        lambda x: np.full_like(x, [[1, 2, 3]]),
        lambda x: np.nan_to_num(x * np.nan, nan=x[:1]),
        lambda x: [1, 2, 3] * x + (1, 2, 3) * np.asarray(x.max()),
        lambda x: [f"{x}", f"{x * 2!r}", str(x.max()), f"{x.max():.1f}", f"{[x > 2]}"],
    ],
)
def test_numpy_s_answer_is_given(function):
    assert_agrees(function, floats)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.half() * Level.TWO * Metres(0.5),
        lambda x: x == None,  # noqa: E711
        lambda x: torch.add(x, 1, out=x * 2),
        lambda x: torch.full_like(x, 2).masked_fill(x > 1, x[0]),
        lambda x: [f"{x}", f"{x.mul_(2)}", f"{x.sum():.2f}"],
    ],
)
def test_torch_s_answer_is_given(function):
    assert_agrees(function, tensor)


def test_the_text_of_an_array_is_not_frozen():
    ours = fuse(lambda x: f"{x + 1}")
    assert [ours(np.int8([n])) for n in range(3)] == ["[1]", "[2]", "[3]"]


@pytest.mark.parametrize(
    ("make", "attempt", "cause"),
    [
        (floats, lambda x: [1, 2] * (x > 2).sum(), "repeated"),
        (floats, lambda x: (x > 2).sum() * (1, 2), "repeated"),
        (floats, lambda x: np.full_like(x[:1], x), "larger shape"),
        (floats, lambda x: np.full_like(x, np.ones((2, 3))), "larger shape"),
        (floats, lambda x: np.nan_to_num(x[:1], nan=x), "larger shape"),
        (floats, lambda x: f"{x[x > 2]}", "depends on the data"),
        (floats, lambda x: x + np.ones(2), "not used"),
        (floats, lambda x: ((x * 2)[:2] + x).sum(), "not used"),
        (floats, lambda x: x[:0].max(), "not used"),
        (tensor, lambda x: torch.add(x[:1], 1, out=x * 2), "resize"),
        (tensor, lambda x: torch.neg(x.sum(), out=x), "resize"),
        (tensor, lambda x: torch.full_like(x[:1], x), "without axes"),
        (tensor, lambda x: x.masked_fill(x > 1, x), "without axes"),
        (tensor, lambda x: torch.tensor([x.min(), x.max()]), "torch.stack"),
        (tensor, lambda x: torch.as_tensor([len(x), x.max()]), "cannot take the stand-in"),
        (tensor, lambda x: torch.vmap(torch.neg)(x), "transforms"),
        (tensor, lambda x: torch.func.grad(torch.sum)(x), "transforms"),
        (tensor, lambda x: torch.func.jacrev(torch.neg)(x), "transforms"),
        (tensor, lambda x: torch.FloatTensor(x), "cannot take the stand-in"),
        (tensor, lambda x: torch.from_dlpack(x), "cannot be fused"),
        (tensor, lambda x: reversed(x), "cannot be fused"),
    ],
)
def test_what_cannot_be_followed_is_refused_before_any_write(make, attempt, cause):
    def f(x):
        x += 1
        attempt(x)
        return x * 2

    x = make()
    with pytest.raises(pwgraph.GraphError, match=cause):
        fuse(f)(x)
    assert described(x) == described(make())


def test_a_tensor_without_axes_has_no_length():
    def f(x):
        try:
            return x * len(x)
        except TypeError:
            return -x

    assert_agrees(f, lambda: torch.tensor(2.0))


def test_an_unused_op_is_checked_when_the_body_is_skipped():
    ours = fuse(lambda x, y: (x + y, x * 2)[1])
    ours(np.ones(3), np.ones(3))
    assert not runs_body(lambda: ours(np.ones(2), np.ones(1)))
    with pytest.raises(pwgraph.GraphError, match="not used"):
        ours(np.ones(3), np.ones(2))


def test_out_takes_the_result_of_a_body_with_any_keywords():
    def f(x, **options):
        return np.add(x, 1, **options) * 2

    out = np.zeros(3, np.float32)
    assert fuse(f)(floats(), out=out) is out
    assert described([out]) == described([f(floats())])
    out = torch.empty(3)
    assert fuse(torch.nn.ReLU())(-tensor(), out=out) is out


@pytest.mark.parametrize("way", ["keywords", "default", "item", "partial", "method"])
def test_a_closed_over_array_is_read_before_it_is_an_out(way):
    w = floats()
    options, ufuncs, add_one = {"out": w}, [np.add], functools.partial(np.add, 1)
    f = {
        "keywords": lambda x, own=w: (x + own, own.clip(0, 2, **options))[0],
        "default": lambda x, add=np.add: (x + w, add(w, 1, w))[0],
        "item": lambda x: [x + w, *[each(w, 1, w) for each in ufuncs]][0],
        "partial": lambda x: (x + w, add_one(w, w))[0],
        "method": lambda x, own=w: (x + own, own.clip(0, 2, own))[0],
    }[way]
    plain = described([f(floats()), w])
    w[:] = floats()
    assert described([fuse(f)(floats()), w]) == plain


@pytest.mark.parametrize("forward", [lambda x: x.detach(), lambda x: x.data, torch.detach, lambda x: x, torch.tensor])
@pytest.mark.filterwarnings("ignore:To copy construct")
def test_an_autograd_function_without_ops_keeps_its_backward_or_is_refused(forward):
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return forward(x)

        @staticmethod
        def backward(ctx, gradient):
            return -gradient

    ours = fuse(lambda x: Reverse.apply(x * 2) * 3)
    with pytest.raises(pwgraph.GraphError):
        ours(tensor().requires_grad_())
    with torch.no_grad():
        assert ours(tensor().requires_grad_()).tolist() == [6, 12, 24]


def subclass(base, **overrides):
    kind = type("Own", (base,), overrides)
    if base is torch.nn.Parameter:
        return kind(tensor(), requires_grad=False)
    return {np.ndarray: floats().view, torch.Tensor: tensor().as_subclass}.get(base, lambda kind: kind(floats()))(kind)


@pytest.mark.parametrize(
    ("base", "name", "use"),
    [
        (np.ndarray, "sum", lambda x: (x * 2).sum()),
        (np.ndarray, "sum", lambda x: np.sum(x)),
        (np.ndarray, "clip", lambda x: np.clip(x, 0, 1)),
        (np.ndarray, "__getitem__", lambda x: x[1:]),
        (np.ndarray, "__array_function__", lambda x: np.where(x > 0, 1, x)),
        (torch.Tensor, "relu", lambda x: (x * 2).relu()),
        (torch.Tensor, "softmax", lambda x: torch.nn.functional.softmax(x, 0)),
        (torch.nn.Parameter, "float", lambda x: x.float()),
        (torch.nn.Parameter, "__radd__", lambda x: x * 2 + x),
        (pd.Series, "clip", lambda x: x.clip(0, 1)),
    ],
)
def test_an_overridden_method_is_refused_where_it_is_used(base, name, use):
    x = subclass(base, **{name: lambda *args, **kwargs: 42})
    with pytest.raises(pwgraph.Error, match=f"its own {name}"):
        fuse(use)(x)
    assert np.asarray(fuse(lambda x: x * 2)(x)).tolist() == np.asarray(x * 2).tolist()


def test_an_override_that_takes_the_same_elements_is_followed():
    x = subclass(np.ndarray, __getitem__=lambda self, index: np.ndarray.__getitem__(self, index))
    assert_agrees(lambda x: x[1:] * x[0], lambda: x)


def test_overrides_that_any_op_may_reach_are_refused():
    weight = subclass(torch.nn.Parameter, __radd__=lambda self, other: 42)
    with pytest.raises(pwgraph.Error, match="__radd__"):
        fuse(lambda x: x + weight)(tensor())
    with pytest.raises(pwgraph.Error, match="__array_wrap__"):
        fuse(lambda x: x * 2)(subclass(np.ndarray, __array_wrap__=lambda *args: 42))


@pytest.mark.parametrize("first", [np.ones(1), 1.0])
@pytest.mark.parametrize("on_class", [False, True])
def test_the_private_attributes_of_a_named_tuple_are_followed(first, on_class):
    class Pair(collections.namedtuple("Pair", "first second")):
        _scale = 1

    pair = Pair(first, 2)
    ours = fuse(lambda x, pair: x * pair.first * pair._scale)
    for scale in (2, 3):
        (Pair if on_class else pair)._scale = scale
        assert ours(np.ones(1), pair) == scale


def test_the_private_attributes_of_an_enum_are_followed():
    mode = enum.Enum("Mode", "FAST").FAST
    ours = fuse(lambda x, mode: x * mode._scale)
    for mode._scale in (2, 3):
        assert ours(np.ones(1), mode) == mode._scale


def test_a_body_is_still_skipped_for_a_plain_named_tuple_or_enum():
    class Pair(typing.NamedTuple):
        first: np.ndarray
        second: Level

    ours, pair = fuse(lambda pair: pair.first * pair.second), Pair(floats(), Level.TWO)
    ours(pair)
    assert not runs_body(lambda: ours(pair))


def added_in_place(a, b, c):
    a = a * c
    a += b
    return a * 2


def assigned(a, b, c):
    a = a * b
    a[...] = b
    return a


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, c: np.fmax(a, b),
        lambda a, b, c: np.heaviside(c, np.fmin(b, a)),
        lambda a, b, c: c * np.divmod(b, a)[1],
        lambda a, b, c: a.clip(c, b),
        lambda a, b, c: b.where(c > 1, a) * b,
        lambda a, b, c: np.clip(a, a * 2 - 3, 9) + a,
        lambda a, b, c: a != None,  # noqa: E711
        lambda a, b, c: added_in_place(a, c.where(c > 0), c),
        assigned,
    ],
)
@pytest.mark.parametrize("keep_attrs", ["default", False])
def test_an_xarray_result_has_the_plain_one_s_labels(function, keep_attrs):
    arrays = [xr.DataArray([1.0, 2 + n], dims=name, name=name) for n, name in enumerate("abc")]
    with xr.set_options(keep_attrs=keep_attrs):
        xr.testing.assert_identical(fuse(function)(*arrays), function(*arrays))


def test_pandas_takes_computed_scalars_as_bounds_in_either_order():
    def f(series, bounds):
        return series.clip(bounds[0], bounds[1])

    series, bounds = pd.Series(floats()), np.float32([3, 2])
    pd.testing.assert_series_equal(fuse(f)(series, bounds), f(series, bounds), check_exact=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, c: a.clip(b, c),
        lambda a, b, c: np.clip(a, None, c) * a,
        lambda a, b, c: a.where(b > 1, c),
        lambda a, b, c: a.clip(3, 2),
        lambda a, b, c: np.clip(a, np.float64(3), Level.TWO),
        lambda a, b, c: a == None,  # noqa: E711
        lambda a, b, c: added_in_place(a, b, 2),
    ],
)
def test_a_pandas_result_has_the_plain_one_s_name_and_values(function):
    series = [pd.Series(floats() + n, name=name) for n, name in enumerate("abc")]
    pd.testing.assert_series_equal(fuse(function)(*series), function(*series), check_exact=True)


def test_divmod_of_a_masked_array_has_the_types_of_the_ufunc():
    x = np.ma.array([1, 2, 3], mask=[0, 1, 0], dtype="float32")
    for plain in (lambda x: divmod(x, 2.0), lambda x: divmod(7.0, x)):
        assert [(y.dtype, y.tolist()) for y in fuse(plain)(x)] == [(y.dtype, y.tolist()) for y in plain(x)]


def test_a_nan_is_no_bound_to_a_series_of_integers():
    pd.testing.assert_series_equal(fuse(lambda x: x.clip(np.nan, 1))(pd.Series([0, 2])), pd.Series([0, 1]))


@pytest.mark.parametrize(
    "write", ["s.cumsum(0, None, s)", "s.byteswap(True)", "np.concatenate([s[1:], s[:1] * 1], 0, s)"]
)
def test_a_write_by_position_to_a_closed_over_array_comes_after_an_earlier_read(write):
    plain = function_with_body("x", f"s = state\n y = x * s\n {write}\n return y", state=floats(), np=np)
    assert described(fuse(plain)(np.ones(3, "f4"))) == described(floats())


@pytest.mark.parametrize("dtype", ["<i2", ">i2"])
@pytest.mark.parametrize(
    "body",
    [
        "return x.view('>u2') + 0, x.view('<i2') + 0, x.view(x.dtype.newbyteorder()) + 0",
        "return (x * 2).astype('>i2'), (x * 2).astype(x.dtype), x.dtype.isnative",
        "return np.zeros_like(x), np.ones_like(x, dtype='>f4'), x.copy(), x.copy()[::-1], np.concatenate([x, x])",
        "y = np.asarray(x, np.int16); y -= 1; return y",
        "return x[0].dtype.isnative, np.concatenate([x, x], dtype='>i2')",
        "y = x.astype(x.dtype, copy=False); y -= 1; return y",
    ],
)
def test_byte_orders_are_numpys(body, dtype):
    assert_agrees(function_with_body("x", body, np=np), lambda: np.array([1, 2], dtype))


@pytest.mark.parametrize("plain", [lambda x: (x & 7).view(">u2") + 0, lambda x: x.astype(">u2").view("<u2")])
def test_a_bit_cast_of_a_result_in_the_other_byte_order_is_refused(plain):
    with pytest.raises(pwgraph.GraphError, match="byte order"):
        fuse(plain)(np.array([1, 2], "<u2"))


def test_a_loop_over_an_array_sees_the_writes_that_it_makes():
    def scan(x):
        for n, value in enumerate(x[:-1]):
            x[n + 1] += value

    assert_agrees(scan, floats)
    assert_agrees(scan, tensor)


def test_a_write_leaves_the_data_beneath_a_mask():
    def scale(x, y):
        x *= y

    found = []
    for function in (scale, fuse(scale)):
        data = np.array([1.0, -999, 5])
        function(np.ma.masked_equal(data, -999, copy=False), np.ma.array([2.0, 2, 2], mask=[0, 0, 1]))
        found.append(data.tolist())
    assert found == [[2, -999, 5]] * 2


def test_an_exception_of_the_body_holds_arrays():
    def plain(x):
        error = ValueError("bad", x * 2)
        error.parts = {"whole": x}
        raise error

    x = floats()
    with pytest.raises(ValueError, match="bad") as raised:
        fuse(plain)(x)
    assert described(raised.value.args[1]) == described(x * 2)
    assert raised.value.parts["whole"] is x


def test_the_square_of_a_bool_scalar_has_numpys_type():
    assert_agrees(lambda x: (x[0] ** 2, x**2), lambda: np.array([True, False]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("expression", "make"), [("torch.tensor(x, requires_grad=True)", tensor), ("torch.tensor([x[0], x[1]])", floats)]
)
def test_a_constructor_of_torch_that_cannot_be_fused_is_refused_before_any_write(expression, make):
    x = make()
    with pytest.raises(pwgraph.GraphError):
        fuse(function_with_body("x", f"x += 1; return {expression}", torch=torch))(x)
    assert described(x) == described(make())


def test_torch_wraps_a_negative_bound_of_unsigned_integers():
    fused, x = pwgraph.fuse(lambda x, low, high: x.clamp(low, high)), torch.tensor([0, 1, 3, 255], dtype=torch.uint8)
    for bounds in [(1, 2), (-1, 1), (None, -2), (-255, None), (-1.0, 1)]:
        assert torch.equal(fused(x, *bounds), x.clamp(*bounds))


@pytest.mark.parametrize("make", [np.float16, np.float32, np.uint8, torch.tensor, lambda k: torch.tensor(k).half()])
@pytest.mark.parametrize(
    "body",
    ["x.norm(k)", "F.celu(-x, k)", "torch.lerp(x, x * x, k)", "F.rrelu(-x, k, k * 85)", "torch.logit(x, k / 3000)"],
)
def test_an_option_of_a_narrow_type_is_widened_first(body, make):
    plain, x = (
        function_with_body("x, k", f"return {body}", torch=torch, F=torch.nn.functional),
        torch.ones(2).double() * 3,
    )
    if torch.is_tensor(make(3)) and ("norm" in body or "rrelu" in body):
        pytest.skip("the operations depend on the option's value")
    torch.testing.assert_close(pwgraph.fuse(plain, backend="numpy")(x, make(3)), plain(x, make(3)), rtol=1e-13, atol=0)


@pytest.mark.parametrize("bound", [torch.float16, torch.float64, torch.int64])
@pytest.mark.parametrize("x", [torch.tensor([1, 2049, 70000]), torch.tensor(2049.5), torch.tensor(2049).short()])
def test_beside_a_number_a_tensor_bound_has_no_say_in_the_dtype(x, bound):
    plain = function_with_body("x, b", "return x.clamp(0, b), x.clamp(b, 5000.5)")
    limit = torch.tensor(4000, dtype=bound)
    assert described(pwgraph.fuse(plain, backend="numpy")(x, limit)) == described(plain(x, limit))


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize("body", ["x.var(correction=k)", "torch.logit(x, k)"])
def test_an_option_that_is_nan(body):
    plain, x = function_with_body("x, k", f"return {body}", torch=torch), torch.tensor([0.0, 0.5, 1.0])
    assert described(pwgraph.fuse(plain, backend="numpy")(x, np.nan)) == described(plain(x, np.nan))


@pytest.mark.parametrize("library", [np, torch])
def test_a_difference_of_order_zero_is_a_copy_only_in_torch(library):
    plain = function_with_body("x", "y = x + 1; z = xp.diff(y, 0); z += 1; return y", xp=library)
    assert described(pwgraph.fuse(plain, backend="numpy")(torch.ones(2))) == described(plain(torch.ones(2)))

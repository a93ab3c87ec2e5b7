"""A stand-in answers as its array would, or the call is refused before any argument is written."""

import contextlib
import functools

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from torch.autograd import forward_ad

import pwgraph
from tests.support.bits import assert_same_bits

fuse = functools.partial(pwgraph.fuse, backend="numpy")
ARRAYS = {
    "numpy": lambda: np.float32([1, 2]),
    "torch": lambda: torch.tensor([1.0, 2]),
    "parameter": lambda: torch.nn.Parameter(torch.tensor([1.0, 2])),
    "masked": lambda: np.ma.array([1.0, 2], mask=[True, False]),
    "pandas": lambda: pd.Series([1.0, 2], name="speed"),
    "xarray": lambda: xr.DataArray([1.0, 2], dims="t", attrs={"gain": 3}),
    "jax": lambda: jnp.ones(2),
}
CLASSES = (np.ndarray, torch.Tensor, torch.nn.Parameter, np.ma.MaskedArray, pd.Series, xr.DataArray, jnp.ndarray, float)


@pytest.mark.parametrize("library", ARRAYS)
def test_a_stand_in_has_its_array_s_class_and_attributes(library):
    def questions(x):
        classes = [[isinstance(each, kind) for kind in CLASSES] for each in (x, x * 2)]
        names = [hasattr(x, name) for name in ("astype", "clone", "sum", "nonsense", "gain", "dims", "is_cuda")]
        return classes, names, getattr(x, "gain", None), getattr(x, "name", None), torch.is_tensor(x), (x * 2).shape

    x = ARRAYS[library]()
    assert fuse(questions)(x) == questions(x)


def test_a_tensor_knows_whether_it_requires_grad():
    def f(x, y):
        return [z.requires_grad for z in (x, y, x * y, (x > 0) * y, x.detach() * 2)]

    ours = fuse(f)
    for first, second in [(True, False), (False, True), (False, False)]:
        x, y = torch.ones(1, requires_grad=first), torch.ones(1, requires_grad=second)
        assert ours(x, y) == f(x, y)


@pytest.mark.parametrize(
    "attempt", [float, bool, np.asfortranarray, lambda x: x.cumsum(0), lambda x: x + "a", lambda x: x[[0]]]
)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_refusal_cannot_be_swallowed(attempt, library):
    def f(x):
        x += 1
        with contextlib.suppress(Exception):
            attempt(x)
        return x

    x = ARRAYS[library]()
    with pytest.raises(pwgraph.Error):
        fuse(f)(x)
    assert x.tolist() == [1, 2]


def test_a_write_before_the_body_s_own_error_stands():
    def f(x):
        x += 1
        raise KeyError("mine")

    x = np.zeros(1)
    with pytest.raises(KeyError, match="mine"):
        fuse(f)(x)
    assert x.tolist() == [1]


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_arguments_that_share_memory(library):
    def f(a, b):
        a *= 3
        return a - b

    ours, make = fuse(f), ARRAYS[library]
    for second in (lambda v: make(), lambda v: v, lambda v: v[:], lambda v: make()):
        x, y = make(), make()
        assert_same_bits(ours(x, second(x)), f(y, second(y)))
        assert_same_bits(x, y)
    x = make()
    with pytest.raises(pwgraph.GraphError, match="'b' is used after a write to 'a'"):
        ours(x, x[:1])
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_closed_over_array_that_is_also_an_argument(library):
    def read_after_write(a):
        a *= 3
        return a - weight * 2

    def write_after_read(a):
        doubled = a * 2
        weight[0] = 7
        return doubled

    for plain in (read_after_write, write_after_read):
        outcomes = []
        for function in (fuse(plain), plain):
            weight = ARRAYS[library]()
            outcomes.append([function(weight).tolist(), function(weight).tolist(), weight.tolist()])
        assert outcomes[0] == outcomes[1]

    def refused_after_write(a):
        a += weight
        return a.cumsum(0)

    weight = ARRAYS[library]()
    with pytest.raises(pwgraph.GraphError, match="sum cannot be fused"):
        fuse(refused_after_write)(weight)
    assert weight.tolist() == [1, 2]


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_closed_over_array_is_read_as_it_was_at_that_line(library):
    def f(x):
        first = x * buffer
        buffer[0] += 1
        return first + buffer

    results = []
    for function in (fuse(f), f):
        buffer = ARRAYS[library]()
        results.append([function(ARRAYS[library]()).tolist() for _ in range(2)])
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "expression",
    ["x / y", "x // y", "x % y", "x * 0.5", "np.log(x) + 1", "np.sqrt(x), x + 1", "x ** 0.5", "x + np.ma.getmask(x)"],
)
def test_numpy_ma_s_masks_and_types(expression):
    function = eval(f"lambda x, y: ({expression})")
    x, y = np.ma.array([4, 0, -1, 9], "f4", mask=[0, 0, 0, 1]), np.ma.array([2, 0, 0, 1], "f4")
    with np.errstate(all="ignore"):
        results = [f(x, y) for f in (fuse(function), function)]
    for ours, theirs in zip(*(x if isinstance(x, tuple) else [x] for x in results), strict=True):
        assert (ours.dtype, ours.mask.tolist()) == (theirs.dtype, np.ma.getmaskarray(theirs).tolist())
        np.testing.assert_allclose(ours.compressed(), theirs.compressed(), rtol=1e-6)


def test_no_grad_in_the_body_does_not_stop_forward_mode():
    def f(x):
        with torch.no_grad():
            doubled = x * 2
        return doubled * x

    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.tensor([3.0]), torch.ones(1))
        assert forward_ad.unpack_dual(fuse(f)(x)).tangent == forward_ad.unpack_dual(f(x)).tangent


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (lambda x: xr.where(x > 1, x, 0), [ARRAYS["xarray"]()], "cannot be fused"),
        (lambda x, y: x * y, [torch.ones(2), [1, 2]], "got list"),
        (lambda x: x + 1, [pd.Series([1], dtype="Int64")], r"\.astype\('int64'\)"),
        (
            lambda x: x + 1,
            [type("Series", (), {"__array__": None, "__mul__": None, "__module__": "polars.series"})()],
            "polars Series",
        ),
        (lambda x, y: (x * 2).__iadd__(y), [np.ones(1), np.ones(3)], "smaller shape"),
        (lambda x: x * {}.get(x, 1) * STATE.get(x, 1), [TENSOR := torch.ones(1)], "needs an array's values"),
    ],
)
def test_a_refusal_is_our_own_error_and_names_its_cause(function, arguments, message):
    with pytest.raises(pwgraph.Error, match=message):
        fuse(function)(*arguments)


STATE = {TENSOR: 5}


def test_rounding_to_more_digits_than_a_float_has():
    with np.errstate(all="ignore"):
        assert_same_bits(fuse(lambda x: np.round(x, 400))(np.ones(1)), np.round(np.ones(1), 400))


AUTOCAST = "exp expm1 log log1p log2 log10 acos asin atan cosh sinh tanh tan sin sqrt rsqrt reciprocal square erf exp2"
AUTOCAST += " erfc erfinv"


@pytest.mark.needs("cupy")
@pytest.mark.parametrize(
    "expression",
    [
        *(f"torch.{name}(x) * x.{name}()" for name in AUTOCAST.split()),
        *(f"torch.nn.functional.{name}(x)" for name in ("softplus", "gelu", "silu", "elu", "mish", "logsigmoid")),
        *["x ** 2", "2 ** x", "x ** x", "1 / x", "x / 3", "x.clone().exp_()", "torch.logit(x)", "torch.atan2(x, x)"],
        "torch.exp(x * 24) / (1 + torch.exp(x * 24))",
    ],
)
def test_autocast_on_a_gpu(expression):
    function, x = eval(f"lambda x: {expression}"), torch.tensor([0.25, 0.5], dtype=torch.half, device="cuda")
    ours = pwgraph.fuse(function)
    for enabled in (False, True, False):
        with torch.autocast("cuda", enabled=enabled):
            torch.testing.assert_close(ours(x), function(x), equal_nan=True)
            assert pwgraph.exp(x).dtype == torch.exp(x).dtype

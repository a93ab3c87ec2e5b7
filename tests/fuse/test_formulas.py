"""The spellings that are formulas give their libraries' types, values, gradients and effects, or are refused."""

import itertools
import math

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.special
import torch
import torch.nn.functional as F
from torch import nn

import pwgraph
from pwgraph import Graph, GraphError
from tests.fuse.agreement import assert_agrees
from tests.fuse.support import function_with_body, runs_body
from tests.support.bits import assert_same_bits

SCOPE = {"np": np, "sp": scipy.special, "torch": torch, "F": F}
HARD = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 0.3, 2.0, -3.0, 7.5, math.inf, -math.inf, math.nan]
FINITE = HARD[:-3]


def fused(function):
    return pwgraph.fuse(function, backend="numpy")


def function_of(parameters, expression):
    return eval(f"lambda {parameters}: {expression}", SCOPE)


def grid(*axes, dtype=torch.float64):
    return [x.clone().requires_grad_() for x in torch.tensor(list(itertools.product(*axes)), dtype=dtype).T]


NUMPY_EXPRESSIONS = [
    "np.isclose(x, y, 0.5, k, equal_nan=True)",
    "np.isclose(x, 2) ^ np.isclose(k, y, atol=x)",
    "np.sinc(x + 0.25)",
    "np.sinc(x * 0)",
    "np.ldexp(x, 3)",
    "np.ldexp(k, np.ones_like(x, 'i4'))",
    "np.ldexp(3, np.ones_like(x, 'i8'))",
    "np.float_power(x, y)",
    "np.logaddexp2(x, k)",
    "np.modf(x)[0] + np.frexp(x)[0]",
    "np.isposinf(x) ^ np.isneginf(y)",
    "np.fix(x)",
    "np.polyval([2, k, -1], x)",
    "np.polyval((2, 3), x)",
    "np.polyval([], x)",
    "np.polyval(np.float32([1, 2]), x)",
    "np.polyval(x[0], k)",
    "x.real * np.real(y) + x.imag * np.imag(y)",
    "x.conj() * y.conjugate()",
    "np.conj(x)",
    "np.angle(x) + np.angle(y, deg=True)",
    "np.isreal(x) ^ np.iscomplex(y) ^ np.iscomplexobj(x) ^ np.isrealobj(x * y)",
    "x.astype(np.result_type(x, 'f2', k)) * np.can_cast(x * y, 'f4')",
    "x * np.size(x) * np.size(x * y, -1)",
    "np.average(x, 1)",
    "np.average(x, weights=np.ones_like(y))",
    "np.average(x, 0, np.float32([1, 3]), keepdims=True)",
    "np.average(x, -1, np.arange(4))",
    *(f"np.nan{name}(x, 1)" for name in ("sum", "prod", "mean", "var", "std", "max", "min")),
    *(f"np.nan{name}(y, 0, keepdims=True)" for name in ("sum", "mean", "max", "min")),
    "np.nanvar(y, 0, ddof=1)",
    "sp.xlogy(x, k)",
    "sp.ndtr(y)",
    "sp.huber(k, x)",
    "sp.logit(x)",
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("expression", NUMPY_EXPRESSIONS)
def test_numpy_expressions(expression):
    function = function_of("x, y, k", expression)
    floats = np.array([[[1.5, -2, np.nan, 4], [0, -0.75, 3, 2]], [[1.5, -np.inf, np.nan, 3], [np.nan, 2, np.nan, 1]]])
    integers = np.array([[[1, -2, 3, 4], [0, 2, 3, 2]], [[1, 2, 0, 3], [2, 2, 1, 1]]])
    for x, y in (floats, floats.astype("f4"), floats.astype("f2"), integers.astype("i1"), integers, integers > 1):
        ours, plain = fused(function)(x, y, 0.5), function(x, y, 0.5)
        tolerance = 8 * np.finfo(plain.dtype).eps if plain.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, plain, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        *(f"torch.special.{name}(x)" for name in ("entr", "ndtr", "log_ndtr", "ndtri", "erfcx", "sinc", "expit")),
        "x.angle() + x.real + x.conj() + torch.real(x) * torch.is_floating_point(x) + torch.is_complex(x)",
        "F.threshold(x, 0.3, 9.0)",
        "torch.threshold(x, -0.5, 0)",
        "F.hardshrink(x, 0.3) + x.hardshrink()",
        "F.softshrink(x, 0.3)",
        "F.rrelu(x, 0.25, 0.5)",
        "F.prelu(x, x.detach()[6:7])",
        "x.frexp().mantissa",
        "torch.ldexp(x, torch.arange(-6, 7))",
        "torch.xlogy(2, x) + x.xlogy(3.0)",
        "torch.fake_quantize_per_tensor_affine(x.float(), 0.1, 3, -8, 20)",
        "torch.fake_quantize_per_tensor_affine(x.float(), torch.tensor([0.3]), torch.tensor([1]).int(), -8, 20)",
    ],
)
def test_torch_at_kinks_and_ends(expression):
    # At a NaN, the gradients of torch's shrinks depend on whether the element falls in a whole vector.
    has_bfloat16 = not any(name in expression for name in ("log_ndtr", "ndtri", "erfcx"))
    for dtype in (torch.float64, torch.bfloat16 if has_bfloat16 else torch.float32):
        assert_agrees(function_of("x", expression), grid(HARD[:-1] if "shrink" in expression else HARD, dtype=dtype))


@pytest.mark.parametrize(
    ("expression", "axes"),
    [
        *((f"torch.{name}(x, y)", (HARD, HARD)) for name in ("xlogy", "special.xlog1py", "logaddexp2", "ldexp")),
        ("torch.float_power(x, y)", (HARD, HARD)),
        ("torch.isclose(x, y, 0.5, 0.1, True)", (HARD, HARD)),
        *(
            (f"F.{name}(x, y, reduction='none')", (HARD, HARD))
            for name in ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div", "hinge_embedding_loss")
        ),
        ("F.poisson_nll_loss(x, y, False, True, reduction='none')", (HARD, HARD)),
        ("F.binary_cross_entropy(x, y, reduction='none')", ([0, 1e-30, 1e-13, 1e-9, 0.5, 1], [0, 0.3, 1])),
        ("F.binary_cross_entropy_with_logits(x, y, reduction='none')", (FINITE, [0, 0.3, 1])),
        ("F.gaussian_nll_loss(x, x * 0, y, eps=0.25, reduction='none')", (FINITE, [0, 0.25, 2])),
        ("F.margin_ranking_loss(x, y, torch.ones_like(x), 0.5, reduction='none')", (HARD, HARD)),
        ("F.mse_loss(x, x * 0, weight=y) + F.huber_loss(x, x * 0, weight=y)", (FINITE, [0.5, 2])),
    ],
)
def test_torch_pairs_at_kinks_and_ends(expression, axes):
    assert_agrees(function_of("x, y", expression), grid(*axes))


@pytest.mark.parametrize("name", ["entr", "ndtr", "log_ndtr", "ndtri", "erfcx", "sinc"])
def test_second_and_forward_derivatives(name):
    points = [0.01, 0.2, 0.5, 0.97] if name in ("entr", "ndtri") else [-3, -0.1, 0, 0.7, 2, 13]
    function, operands = fused(lambda x: getattr(torch.special, name)(x)), grid(points)
    assert torch.autograd.gradcheck(function, operands, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, operands, fast_mode=True)


def trained_batch_norm(kind, **options):
    layer = kind(3, **options)
    with torch.no_grad():
        for tensor in (*layer.parameters(), layer.running_mean, layer.running_var):
            tensor.copy_(torch.rand(3) + 0.5)
    return layer


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: trained_batch_norm(nn.BatchNorm1d), (3, 3)),
        (lambda: trained_batch_norm(nn.BatchNorm1d, affine=False), (3, 3, 3)),
        (lambda: trained_batch_norm(nn.BatchNorm2d), (2, 3, 3, 3)),
        (lambda: nn.Sequential(nn.PReLU(), nn.Threshold(0.1, 2), nn.Softshrink(), nn.Hardshrink()), (2, 3)),
        (lambda: nn.Sequential(nn.Dropout(), nn.Dropout1d(), nn.AlphaDropout(), nn.RReLU(), nn.Softmin(1)), (2, 3)),
        (lambda: nn.Sequential(nn.PReLU(3), nn.Dropout(inplace=True)), (3, 3, 3)),
    ],
)
def test_modules_in_eval_mode(make, shape):
    torch.manual_seed(0)
    layer, x = make().eval(), torch.randn(shape, requires_grad=True)
    results = [function(x) for function in (fused(lambda x: layer(x)), layer)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad((y * x).sum(), [x, *layer.parameters()]) for y in results))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_fake_quantize_by_channel_has_torch_s_bits(axis, dtype):
    x = (torch.arange(27.0) * 0.15 - 2).reshape(3, 3, 3).to(dtype).requires_grad_()
    arguments = x, torch.tensor([0.1, 0.3, 0.07]), torch.tensor([0, 2, -3], dtype=torch.int32), axis, -8, 7
    ours = fused(lambda *given: torch.fake_quantize_per_channel_affine(*given))(*arguments)
    plain = torch.fake_quantize_per_channel_affine(*arguments)
    assert_same_bits(ours.detach(), plain.detach())
    assert_same_bits(*(torch.autograd.grad(y.sum(), x)[0] for y in (ours, plain)))


def test_dropout_follows_the_mode_of_its_module():
    layer, x = nn.Dropout().eval(), torch.ones(4)
    function = fused(lambda x: layer(x * 2))
    assert_same_bits(function(x), x * 2)
    assert not runs_body(lambda: function(x))
    layer.train()
    with pytest.raises(GraphError, match="random numbers are out of scope"):
        function(x)


def test_dropout_of_a_tensor_that_is_no_argument_draws_anew():
    function, x = fused(lambda x: x * F.dropout(torch.ones(200))), torch.ones(200)
    assert len({tuple(function(x).tolist()) for _ in range(4)}) == 4


@pytest.mark.parametrize(
    ("convert", "expression"),
    [
        *((np.float32, x) for x in ("x.real", "np.real(x)", "x.conj()", "np.conj(x)")),
        *((torch.tensor, x) for x in ("x.real", "x.conj()", "x.conj_physical()", "x.positive()", "torch.fill(x, 2)")),
        (torch.tensor, "F.dropout(x, training=False)"),
    ],
)
def test_a_write_reaches_the_argument_only_through_an_alias(convert, expression):
    alias = function_of("x", expression)

    def function(x):
        y = alias(x)
        y += 1
        return y

    ours, plain = convert([1.0, 2]), convert([1.0, 2])
    assert_same_bits(fused(function)(ours), function(plain))
    assert_same_bits(ours, plain)


@pytest.mark.parametrize("name", ["mse_loss", "binary_cross_entropy_with_logits", "kl_div", "hinge_embedding_loss"])
@pytest.mark.filterwarnings("ignore:reduction")
def test_a_loss_follows_autocast(name):
    x, y = torch.tensor([[0.25, -2], [1, 0.5]], dtype=torch.bfloat16)
    with torch.autocast("cpu"):
        torch.testing.assert_close(fused(lambda x, y: getattr(F, name)(x, y))(x, y), getattr(F, name)(x, y))


def test_a_formula_keeps_labels_and_adds_no_mask():
    function, values = fused(lambda x: scipy.special.exprel(x)), np.array([0.0, 1, 2])
    pd.testing.assert_series_equal(function(pd.Series(values, list("abc"))), pd.Series(function(values), list("abc")))
    assert function(np.ma.array(values, mask=[False, True, False])).mask.tolist() == [False, True, False]


def test_operands_that_the_library_rejects_by_value_give_nan():
    x = torch.tensor([-0.5, 0.5, 1.5])
    for expression, expected in {
        "F.binary_cross_entropy(x, x * 0, reduction='none')": [True, False, True],
        "F.binary_cross_entropy(x * 0 + 0.5, x, reduction='none')": [True, False, True],
        "F.gaussian_nll_loss(x, x, x, reduction='none')": [True, False, False],
    }.items():
        assert fused(function_of("x", expression))(x).isnan().tolist() == expected
    assert np.isnan(fused(lambda x, w: np.average(x, weights=w))(np.float32([1, 2]), np.float32([1, -1])))


@pytest.mark.parametrize(
    "expression",
    [
        "sp.log_ndtr(x)",
        "sp.kl_div(x, 2)",
        "np.sinc(x)",
        "np.frexp(x)[0]",
        "np.polyval([1, 2.5], x)",
        "np.isclose(x, 0.5)",
        "np.nanstd(x)",
        "F.softshrink(x)",
        "F.threshold(x, 0.5, 3)",
        "F.dropout(x, training=False) * 2",
        "F.smooth_l1_loss(x, x * x)",
        "torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -8, 20)",
    ],
)
def test_a_graph_has_the_bits_of_a_fused_function(expression):
    function, x, g = function_of("x", expression), np.float32([-3, 0.5, 0.7, 9]), Graph()
    function(g.tensor(data_type="float32", dim=[4])).set_output()
    expected = fused(function)(x if expression.startswith(("np", "sp")) else torch.from_numpy(x))
    assert_same_bits(g.compile(backend="numpy")(x), np.asarray(expected))


@pytest.mark.parametrize("expression", ["F.prelu(x, x)", "F.binary_cross_entropy(x, x)", "np.size(x)"])
def test_a_graph_refuses_what_needs_shapes(expression):
    with pytest.raises(GraphError, match="cannot be fused"):
        function_of("x", expression)(Graph().tensor(data_type="float32", dim=[4]))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("F.l1_loss(x, x, weight=x)", "l1_loss cannot be fused with a weight"),
        ("F.batch_norm(x, x[0], x[1], training=True)", "only in eval mode"),
        ("torch.batch_norm(x, x[0], x[0], x[1], x[1], False, 0.1, 1e-5, False)", "with these arguments"),
        ("torch.binary_cross_entropy_with_logits(x, x, x, x, 0)", "with these arguments"),
        ("F.prelu(x, torch.ones(3))", "one number for each entry"),
        ("F.huber_loss(x, x.double())", "equal types"),
        ("F.mse_loss(x, x.double().sum())", "without axes"),
        ("torch.isclose(x, x.double())", "equal types"),
        ("x.imag", "no imaginary part"),
        ("torch.fake_quantize_per_tensor_affine(x.double(), 0.1, 0, 0, 9)", "at most float32"),
    ],
)
def test_torch_refusals(expression, message):
    with pytest.raises(GraphError, match=message):
        fused(function_of("x", expression))(torch.ones(2, 2))


def test_numpy_s_fill_is_not_taken_for_torch_s():
    with pytest.raises(GraphError, match=r"x\[\.\.\.\] = value"):
        fused(lambda x: x.fill(0))(np.ones(2))


OUT_OF_SCOPE = {
    "matrix products and convolutions": [
        *("a @ a", "a.dot(a)", "np.matmul(a, a)", "np.einsum('ij,jk', a, a)", "t.mm(t)", "F.linear(t, t)"),
        *("F.conv1d(t, t[None])", "torch.linalg.vecdot(t, t)", "torch.einsum('ij,jk', t, t)"),
    ],
    "gathers and scatters by index arrays": [
        *("np.take(a, [0])", "np.take_along_axis(a, a.astype(int), 0)", "np.add.at(a, [0], 1)"),
        *("t.gather(0, t.long())", "F.embedding(t.long(), t)", "t.scatter_add_(0, t.long(), t)"),
    ],
    "random numbers": [
        *("torch.rand_like(t)", "t.normal_()", "F.dropout(t)", "torch.dropout(t, 0.5, True)", "torch.bernoulli(t)"),
        "F.rrelu(t, training=True)",
    ],
    "scans": ["np.cumsum(a)", "a.cumprod()", "np.maximum.accumulate(a)", "t.cumsum(0)", "torch.logcumsumexp(t, 0)"],
    "complex numbers": ["a * 1j", "a.astype(complex)", "np.fft.rfft(a)", "torch.polar(t, t)", "torch.fft.fft(t)"],
    "dates and durations": ["a.astype('M8[s]')", "a + np.timedelta64(1, 's')"],
}


@pytest.mark.parametrize(("kind", "expression"), [(kind, x) for kind, each in OUT_OF_SCOPE.items() for x in each])
def test_what_is_out_of_scope_says_so(kind, expression):
    with pytest.raises(GraphError, match=rf"{kind} are out of scope\. \w+"):
        fused(function_of("a, t", expression))(np.ones((2, 2)), torch.ones(2, 2))


def test_an_array_of_dates_is_out_of_scope():
    with pytest.raises(GraphError, match="dates and durations are out of scope"):
        fused(lambda x: x - x)(np.zeros(2, "M8[s]"))
    with pytest.raises(GraphError, match="dates and durations are out of scope"):
        fused(lambda x: x > np.datetime64(1, "s"))(np.zeros(2))


@pytest.mark.parametrize(
    "function",
    [lambda x: F.gaussian_nll_loss(x, x * 2, x * x), lambda x: F.multilabel_soft_margin_loss(x, x / 4)],
)
def test_a_loss_that_torch_has_only_in_python_runs_under_autocast(function):
    with torch.autocast("cpu"):
        assert_agrees(function, [torch.tensor([[0.5, 1.0], [2.0, 3.0]])])


def test_a_wider_compute_type_moves_no_quantisation_level():
    def function(x):
        return torch.fake_quantize_per_tensor_affine(x, 0.1, 0, -128, 127)

    x = torch.arange(-200, 200) * 0.05
    assert torch.equal(pwgraph.fuse(function, backend="numpy", compute_data_type="float64")(x), function(x))


def test_smooth_l1_loss_rounds_as_torchs_does():
    def loss(x):
        return torch.nn.functional.smooth_l1_loss(x, torch.zeros_like(x), reduction="none", beta=1 / 9)

    x = torch.linspace(-0.2, 0.2, 101)
    assert torch.equal(pwgraph.fuse(loss, backend="numpy")(x), loss(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    "expression",
    [
        *("torch.mul(0.3, x)", "torch.multiply(1027, x)", "torch.div(0.3, x)", "torch.true_divide(0.3, x)"),
        *("x.div(0.3, rounding_mode='trunc')", "x.div(torch.tensor(0.3), rounding_mode='trunc')"),
        *("torch.div(9.3, x, rounding_mode='trunc')", "x.div(x * 0 + 0.3, rounding_mode='trunc')"),
    ],
)
def test_a_number_beside_narrow_floats_is_rounded_where_torch_rounds_it(expression, dtype):
    plain = function_with_body("x", f"return {expression}", torch=torch)
    x = torch.linspace(-20, 20, 500).to(dtype)
    assert_same_bits(pwgraph.fuse(plain, backend="numpy")(x), plain(x))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, np.float16])
@pytest.mark.parametrize(
    "expression",
    [
        *(
            "np.nan_to_num(x)",
            "np.clip(x, 0, 1) * 255",
            "np.clip(x, -0.3, 0.3)",
            "x.clip(max=0.3)",
            "np.radians(x * 0)",
        ),
        *("np.float_power(x, 2)", "np.fmax(0.3, x)", "np.heaviside(x, 0.3)", "np.nansum(x)", "np.nanmean(x[2:])"),
        *("np.nanmax(x)", "np.nanvar(x[2:])", "np.linalg.norm(x[:3], 1)"),
        *("np.select([x > 1, x < 1], [x, 0.1])", "x * (x.conj() is x)"),
    ],
)
def test_numpy_does_not_take_the_types_of_ml_dtypes_for_floats(expression, dtype):
    plain, x = function_with_body("x", f"return {expression}", np=np), np.array([-0.5, 0, 1.5, np.nan], dtype)
    assert_same_bits(pwgraph.fuse(plain, backend="numpy")(x), plain(x))


def test_fix_gives_the_machines_byte_order():
    x = np.arange(3, dtype=np.dtype("i2").newbyteorder())
    assert pwgraph.fuse(lambda x: np.fix(x), backend="numpy")(x).dtype.isnative


@pytest.mark.parametrize(
    "expression",
    ["np.mean(x, axis=1, keepdims=default)", "np.max(x, 1, None, default)", "np.diff(x, 1, 0, default, default)"],
)
def test_numpys_own_default_is_an_option_that_is_not_given(expression):
    plain, x = function_with_body("x", f"return {expression}", np=np, default=np._NoValue), np.eye(2)
    assert_same_bits(pwgraph.fuse(plain, backend="numpy")(x), plain(x))

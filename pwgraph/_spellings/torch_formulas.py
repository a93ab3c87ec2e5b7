"""torch's element-wise functions and layers that are short formulas of the ops."""

import functools
import math
import sys
from typing import Any

from pwgraph._core.dtypes import FLOAT16S, DataType, as_dtype
from pwgraph._core.errors import GraphError
from pwgraph._ops import ops
from pwgraph._spellings import formulas, numpy_formulas, reductions, special, terms, torch_kinks
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation, apply, astype, dtype_of, where
from pwgraph._spellings.terms import Term
from pwgraph._spellings.torch_reductions import cast_for_op, require_float


def _same(x: Any) -> Any:
    return x


def _positive(x: Any) -> Any:
    if not current().follows_library:
        return apply(ops.IDENTITY, x)
    if dtype_of(x) is DataType.BOOL:
        raise GraphError("positive of bool is not defined. Cast first.")
    return x


def _threshold(x: Any, threshold: Any, value: Any) -> Any:
    """Replace what is not above a threshold. Beside 16-bit floats on a CPU, torch keeps that in float32."""
    dtype = dtype_of(x)
    compared = DataType.FLOAT32 if dtype in FLOAT16S and not current().type_of(x).on_gpu else dtype
    is_below = apply(ops.CMP_LE, formulas.converted(x, compared), astype(threshold, compared))
    return where(is_below, astype(value, dtype), x)


def _hardshrink(x: Any, lambd: Any = 0.5) -> Any:
    return where(abs(require_float(x, "hardshrink")) <= astype(lambd, dtype_of(x)), 0, x)


def _shrunk(x: Term, amount: Term) -> Term:
    return terms.where(abs(x) <= amount, terms.detach(x) * 0, terms.where(x > 0, x - amount, x + amount))


def _softshrink(x: Any, lambd: Any = 0.5) -> Any:
    if not lambd >= 0:
        raise GraphError(f"softshrink: expected a lambd of 0 or more, got {lambd}.")
    return terms.rounded(_shrunk, dtype_of(require_float(x, "softshrink")), x, lambd)


def _leaky(x: Term, slope: Term) -> Term:
    return terms.where(x > 0, x, terms.where(x > 0, 0, x) * slope)


def per_channel(name: str, operand: Any, x: Any, axis: int = 1) -> Any:
    """Line a vector up with an axis of `x`."""
    if not current().follows_library:
        raise formulas.not_pointwise(f"{name} on a graph")
    shape = tuple(x.shape)
    if not 0 <= axis < len(shape) or tuple(operand.shape) != (shape[axis],):
        raise GraphError(
            f"{name}: expected one number for each entry along axis {axis} of {shape}, got {tuple(operand.shape)}."
        )
    return current().unsqueeze(operand, range(axis + 1 - len(shape), 0)) if axis + 1 < len(shape) else operand


def _prelu(x: Any, weight: Any) -> Any:
    context = current()
    if context.autocasts("prelu", x):
        raise GraphError("prelu cannot be fused under autocast, which narrows it. Use torch.where(x > 0, x, w * x).")
    if dtype_of(require_float(x, "prelu")) is not dtype_of(weight):
        raise GraphError(f"prelu: expected a weight of {dtype_of(x)}, got {dtype_of(weight)}. Cast it first.")
    if context.rank_of(weight) and not (context.follows_library and tuple(weight.shape) == (1,)):
        weight = per_channel("prelu", weight, x)
    elif not context.rank_of(x):
        weight = reductions.total(weight)  # A sum of one element only drops the axis.
    return terms.rounded(_leaky, dtype_of(x), x, weight)


def _rrelu(x: Any, lower: Any = 1 / 8, upper: Any = 1 / 3, training: Any = False) -> Any:
    if training:
        raise formulas.not_pointwise("rrelu in training")
    if lower > upper:
        raise GraphError(f"rrelu: expected lower to be at most upper, got {lower} and {upper}.")
    return terms.rounded(_leaky, dtype_of(require_float(x, "rrelu")), x, (lower + upper) / 2)


def _dropout(name: str, ranks: tuple[int, ...] = ()) -> Operation:
    """Return a dropout that is refused unless it is off. `torch.nn.functional` says `training`, and `torch` `train`."""

    def dropout(x: Any, p: Any, train: Any = False, *, training: Any = False) -> Any:
        if not 0 <= p <= 1:
            raise GraphError(f"{name}: expected a probability from 0 to 1, got {p}.")
        if (train or training) and p != 0:
            raise formulas.not_pointwise(f"{name} in training")
        if ranks and current().rank_of(x) not in ranks:
            raise GraphError(f"{name}: expected {ranks[0]} or {ranks[1]} axes, got {current().rank_of(x)}.")
        return x

    return dropout


def _standardised(x: Term, mean: Term, variance: Term, eps: Term, weight: Term, bias: Term) -> Term:
    return (x - terms.detach(mean)) * (weight / terms.sqrt(terms.detach(variance) + eps)) + bias


def _batch_norm(
    x: Any, running_mean: Any, running_var: Any, *, weight: Any, bias: Any, training: Any, momentum: Any, eps: Any
) -> Any:
    """Spell `F.batch_norm`. `torch.batch_norm` has its arguments in another order, so it must not fit this."""
    if training or running_mean is None or running_var is None:
        raise GraphError(
            "batch_norm can be fused only in eval mode, with running statistics. Call model.eval() first, or write "
            "the statistics of the batch with mean and var."
        )
    if eps < 0:
        raise GraphError(f"batch_norm: expected an eps of 0 or more, got {eps}.")
    mean, variance = (per_channel("batch_norm", each, x) for each in (running_mean, running_var))
    weight = 1.0 if weight is None else per_channel("batch_norm", weight, x)
    bias = -0.0 if bias is None else per_channel("batch_norm", bias, x)
    return terms.rounded(_standardised, dtype_of(require_float(x, "batch_norm")), x, mean, variance, eps, weight, bias)


def _quantized(x: Any, scale: Any, zero_point: Any, quant_min: Any, quant_max: Any) -> Any:
    """Quantize and convert back. torch holds the scale and its reciprocal in float32. NaN takes the lowest level."""
    context, dtype = current(), dtype_of(require_float(x, "fake_quantize"))
    if dtype is DataType.FLOAT64 or formulas.is_float(zero_point):
        raise GraphError("fake_quantize: expected at most float32, and an integer zero_point. Cast them first.")
    if quant_min > quant_max or not (formulas.is_symbolic(zero_point) or quant_min <= zero_point <= quant_max):
        raise GraphError(f"fake_quantize: expected a zero_point from {quant_min} to {quant_max}, got {zero_point}.")
    with context.declaring(), context.without_widening():
        value, step, zero = (Term(astype(each, DataType.FLOAT32)) for each in (x, scale, zero_point))
        step = terms.detach(step)
        level = terms.rint(value * (1 / step)) + zero
        result = (terms.where(level >= quant_min, terms.clip(level, None, quant_max), quant_min) - zero + 0.0) * step
        is_inside = (level >= quant_min) & (level <= quant_max)
        return context.narrowed(terms.with_gradient(result, lambda: terms.where(is_inside, value, 0)).operand, dtype)


def _fake_quantize(x: Any, scale: Any, zero_point: Any, quant_min: Any, quant_max: Any) -> Any:
    context, parameters = current(), []
    if not formulas.is_symbolic(scale):
        x = cast_for_op(x, "fake_quantize_per_tensor_affine")
    for operand in (scale, zero_point):
        if formulas.is_symbolic(operand) and context.rank_of(operand):
            context.check_shape(operand, (1,) * context.rank_of(operand), "fake_quantize: scale and zero_point")
            if context.rank_of(operand) > context.rank_of(x):
                operand = reductions.maximum(operand)  # It has one element, so this only drops the axes.
        parameters.append(operand)
    return _quantized(x, parameters[0], parameters[1], quant_min, quant_max)


def _fake_quantize_channels(x: Any, scale: Any, zero_point: Any, axis: Any, quant_min: Any, quant_max: Any) -> Any:
    scale, zero_point = (per_channel("fake_quantize", each, x, axis) for each in (scale, zero_point))
    return _quantized(x, scale, zero_point, quant_min, quant_max)


def _isclose(x: Any, other: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    if dtype_of(x) is not dtype_of(other):
        raise GraphError(f"isclose: expected equal types, got {dtype_of(x)} and {dtype_of(other)}. Cast one first.")
    if not (rtol >= 0 and atol >= 0):
        raise GraphError(f"isclose: expected tolerances of 0 or more, got rtol={rtol} and atol={atol}.")
    result = x == other
    if rtol != 0 or atol != 0:
        reference = formulas.to_float(other)
        error = abs(formulas.to_float(x) - reference)
        result = result | (apply(ops.ISFINITE, error) & (error <= abs(reference * rtol) + atol))
    return numpy_formulas.or_both_nan(result, x, other) if equal_nan else result


@functools.cache
def _ldexp_dtype(operands: tuple[tuple[DataType, int], ...], default: object) -> DataType:
    """Return the dtype that the installed torch gives, as its releases differ. It depends on the default dtype."""

    def ask(torch: Any) -> DataType:
        samples = [torch.ones((1,) * rank, dtype=getattr(torch, dtype.value), device="cpu") for dtype, rank in operands]
        try:
            return as_dtype(torch.ldexp(*samples).dtype)
        except RuntimeError as error:
            raise GraphError(f"ldexp has no type in the arrays' library: {error}") from None

    return torch_kinks.ask_torch(ask)


def _ldexp(x: Any, other: Any) -> Any:
    context = current()
    if not context.follows_library:
        return terms.rounded(special.ldexp, terms.float_dtype(x, other), x, other)
    refuse_under_autocast("ldexp", x, other)
    operands = tuple((dtype_of(each), min(context.rank_of(each), 1)) for each in (x, other))
    dtype = _ldexp_dtype(operands, context.promotion.state())
    if formulas.is_float(x) and not formulas.is_float(other) and _ldexp_has_integer_slope():
        return terms.rounded(_scaled_with_slope, dtype, x, other, apply(ops.POW, 2, other))
    return terms.rounded(_scaled, dtype, x, other)


@functools.cache
def _ldexp_has_integer_slope() -> bool:
    """Return whether torch works out the gradient's `2 ** exponent` in integers, so that a negative one gives 0."""

    def ask(torch: Any) -> bool:
        x = torch.ones((), requires_grad=True, device="cpu")
        return not torch.autograd.grad(torch.ldexp(x, torch.tensor(-1, device="cpu")), x)[0]

    return torch_kinks.ask_torch(ask)


def _scaled_with_slope(x: Term, exponent: Term, slope: Term) -> Term:
    return terms.with_gradient(special.ldexp(x, exponent), lambda: x * slope)


def _scaled(x: Term, exponent: Term) -> Term:
    return terms.with_gradient(special.ldexp(x, exponent), lambda: x * terms.exp2(exponent))


def refuse_under_autocast(name: str, *operands: Any) -> None:
    """Refuse a function that torch builds from several ops, of which autocast widens only some."""
    types = [current().type_of(x) for x in operands if x is not None]
    if current().is_autocasting() and any(x.on_gpu and x.dtype in FLOAT16S for x in types):
        raise autocast_refusal(name)


def autocast_refusal(name: str) -> GraphError:
    return GraphError(f"{name} of 16-bit floats cannot be fused under autocast. Cast them with .float() first.")


def _frexp(x: Any) -> Any:
    return sys.modules["torch"].return_types.frexp(special.frexp(require_float(x, "frexp")))


def _float_power(x: Any, exponent: Any) -> Any:
    x, exponent = (astype(each, DataType.FLOAT64) for each in (x, exponent))
    return apply(ops.POW, x, exponent)


def _angle(x: Any) -> Any:
    return where(x < 0, math.pi, abs(apply(ops.SIGN, formulas.to_float(x))) * 0)


def _result_type(tensor: Any, other: Any) -> Any:
    return getattr(sys.modules["torch"], formulas.common_dtype(ops.ADD, tensor, other).value)


_DROPOUTS = ("dropout", "dropout2d", "dropout3d", "alpha_dropout", "feature_dropout", "feature_alpha_dropout")
_WITH_STATE: dict[str, Operation] = {
    **{name: _dropout(name) for name in _DROPOUTS},
    "dropout1d": _dropout("dropout1d", ranks=(2, 3)),
    "rrelu": _rrelu,
    "batch_norm": _batch_norm,
}
STATEFUL = frozenset(_WITH_STATE)
"""On real tensors, these may draw random numbers or update their arguments."""
FUNCTIONS: dict[str, Operation] = {
    **special.OF_TORCH,
    **_WITH_STATE,
    **dict.fromkeys(("real", "conj", "conj_physical", "resolve_conj", "resolve_neg"), _same),
    **dict.fromkeys(("threshold", "_threshold"), _threshold),
    **{name: numpy_formulas.FUNCTIONS[name] for name in ("isposinf", "isneginf", "isreal", "imag")},
    "positive": _positive,
    "hardshrink": _hardshrink,
    "softshrink": _softshrink,
    "prelu": _prelu,
    "fake_quantize_per_tensor_affine": _fake_quantize,
    "fake_quantize_per_channel_affine": _fake_quantize_channels,
    "isclose": _isclose,
    "ldexp": _ldexp,
    "frexp": _frexp,
    "float_power": _float_power,
    "angle": _angle,
    "fill": lambda x, value: where(True, astype(formulas.one_number(value), dtype_of(x)), x),
    "is_complex": lambda x: False,
    "result_type": _result_type,
}

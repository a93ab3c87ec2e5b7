"""torch's spellings of the reductions, the norms and the classification losses."""

import math
import sys
from typing import Any

from pwgraph._core.dtypes import FLOAT16S, KIND, DataType, Kind, as_dtype, float_limits, widened
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import listed_axes
from pwgraph._ops import ops
from pwgraph._spellings import formulas, numpy_reductions, reductions
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation, apply, dtype_of, where

SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}
"""torch takes NumPy's keywords too."""


def _axes(x: Any, dim: Any) -> tuple[int, ...] | None:
    """Return the axes, or None for all. To torch an empty list means all, and a 0-d tensor has the axes 0 and -1."""
    axes = listed_axes(dim) or None
    return None if axes in ((0,), (-1,)) and current().follows_library and not current().rank_of(x) else axes


def cast_for_op(x: Any, op_name: str, dtype: Any = None) -> Any:
    """Return the operand in the dtype that is asked for, by the caller or by autocast."""
    if dtype is not None:
        return formulas.converted(x, as_dtype(dtype))
    is_cast = current().autocasts(op_name, x) and dtype_of(x) in FLOAT16S
    return formulas.astype(x, DataType.FLOAT32) if is_cast else x


def require_float(x: Any, name: str) -> Any:
    if current().follows_library and not formulas.is_float(x):
        raise GraphError(f"{name}: expected a floating tensor, got {dtype_of(x)}. Cast it first.")
    return x


def _accumulation(function: Operation, op_name: str) -> Operation:
    def accumulate(x: Any, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Any:
        return function(cast_for_op(x, op_name, dtype), _axes(x, dim), keepdim, dtype and as_dtype(dtype))

    return accumulate


def _mean(x: Any, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Any:
    return reductions.mean(require_float(cast_for_op(x, "mean", dtype), "mean"), _axes(x, dim), keepdim)


def _plain(function: Operation) -> Operation:
    return lambda x, dim=None, keepdim=False: function(x, _axes(x, dim), keepdim)


def _truth(function: Operation) -> Operation:
    def test(x: Any, dim: Any = None, keepdim: Any = False) -> Any:
        result = function(x, () if listed_axes(dim) == () else _axes(x, dim), keepdim)
        return formulas.astype(result, DataType.UINT8) if dtype_of(x) is DataType.UINT8 else result

    return test


def _spread(function: Operation, name: str) -> Operation:
    def spread(x: Any, dim: Any = None, unbiased: Any = True, keepdim: Any = False, *, correction: Any = None) -> Any:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        correction = int(unbiased) if correction is None else correction
        correction = correction if correction == correction else math.inf  # To torch, NaN leaves no freedom.
        return function(require_float(x, name), _axes(x, dim), keepdim, correction)

    return spread


def _with_mean(spread: Operation) -> Operation:
    def both(x: Any, dim: Any = None, unbiased: Any = True, keepdim: Any = False, *, correction: Any = None) -> Any:
        mean = _mean(x, None if isinstance(dim, bool) else dim, keepdim)
        return spread(x, dim, unbiased, keepdim, correction=correction), mean

    return both


def _extreme(name: str, extreme: Operation, position_of: Operation) -> Operation:
    """Return `max` or `min`: of two tensors, of all elements, or with the positions along one axis."""

    def function(x: Any, *others: Any, **options: Any) -> Any:
        if len(others) == 1 and not options and formulas.is_symbolic(others[0]):
            return apply(ops.MAX if name == "max" else ops.MIN, x, *others)
        return formulas.call(name, reduction, x, *others, **options)

    def reduction(x: Any, dim: Any = None, keepdim: Any = False) -> Any:
        if dim is None:
            return extreme(x)
        axes = _axes(x, dim)
        values = extreme(x, axes, keepdim)
        if current().is_torch and formulas.is_float(x):  # The whole gradient goes to the element at the position.
            is_first = apply(ops.CMP_EQ, reductions.flat_indices(x, axes), position_of(x, axes, True))
            values = current().with_gradient(values, reductions.total(where(is_first, x, 0), axes, keepdim))
        return getattr(sys.modules["torch"].return_types, name)((values, position_of(x, axes, keepdim)))

    return function


def _vector_norm(x: Any, ord: Any = 2, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Any:
    values = require_float(cast_for_op(x, "linalg_vector_norm", dtype), "a norm")
    return reductions.vector_norm(values, _axes(x, dim), keepdim, ord)


def _norm(x: Any, p: Any = "fro", dim: Any = None, keepdim: Any = False, dtype: Any = None) -> Any:
    if p == "nuc":
        raise formulas.not_pointwise("the nuclear norm")
    return _vector_norm(x, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


def _linalg_norm(x: Any, ord: Any = None, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Any:
    values = require_float(cast_for_op(x, "linalg_vector_norm", dtype), "a norm")
    return numpy_reductions.norm(values, ord, _axes(x, dim), keepdim)


@reductions.formula
def _normalize(x: Any, p: Any = 2.0, dim: Any = 1, eps: Any = 1e-12) -> Any:
    x = require_float(cast_for_op(x, "linalg_vector_norm"), "normalize")
    length = reductions.vector_norm(reductions.wide(x), _axes(x, dim), True, p)
    return reductions.like_mean(apply(ops.DIV, reductions.wide(x), formulas.clip(length, eps)), x)


def _softmax(function: Operation, name: str) -> Operation:
    def softmax(x: Any, dim: Any = None, dtype: Any = None, *, _stacklevel: int = 3) -> Any:
        if dim is None:
            dim = 0 if current().rank_of(x) in (0, 1, 3) else 1
        return function(require_float(cast_for_op(x, f"{name}.int", dtype), name), _axes(x, dim))

    return softmax


def _softmin(x: Any, dim: Any = None, dtype: Any = None, *, _stacklevel: int = 3) -> Any:
    return _softmax(reductions.softmax, "softmax")(apply(ops.NEG, x), dim, dtype)


def _nansum(x: Any, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Any:
    return reductions.total(reductions.without_nan(x, 0), _axes(x, dim), keepdim, dtype and as_dtype(dtype))


def _nanmean(x: Any, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Any:
    values = require_float(cast_for_op(require_float(x, "nanmean"), "nanmean", dtype), "nanmean")
    return reductions.nanmean(values, _axes(x, dim), keepdim)


def _aminmax(x: Any, *, dim: Any = None, keepdim: Any = False) -> Any:
    extremes = [extreme(x, _axes(x, dim), keepdim) for extreme in (reductions.minimum, reductions.maximum)]
    return sys.modules["torch"].return_types.aminmax(extremes)


def _dist(x: Any, other: Any, p: Any = 2) -> Any:
    return _vector_norm(apply(ops.SUB, cast_for_op(x, "dist"), cast_for_op(other, "dist")), p)


def _pairwise_distance(x1: Any, x2: Any, p: Any = 2.0, eps: Any = 1e-6, keepdim: Any = False) -> Any:
    return _vector_norm(cast_for_op(apply(ops.ADD, apply(ops.SUB, x1, x2), eps), "norm.ScalarOpt_dim"), p, -1, keepdim)


@reductions.formula
def _cosine_similarity(x1: Any, x2: Any, dim: Any = 1, eps: Any = 1e-8) -> Any:
    """Return the cosine of the angle between rows. A length below `eps` is replaced, and keeps its gradient."""
    context = current()
    x1, x2 = cast_for_op(x1, "cosine_similarity"), cast_for_op(x2, "cosine_similarity")
    x1, x2 = formulas.promoted(ops.MUL, *(context.full_like(b, a, dtype_of(a)) for a, b in ((x1, x2), (x2, x1))))
    directions = []
    for operand in (x1, x2):
        values = reductions.wide(require_float(operand, "cosine_similarity"))
        length = reductions.vector_norm(values, _axes(values, dim), True)
        directions.append(apply(ops.DIV, values, context.with_gradient(formulas.clip(length, eps), length)))
    products = apply(ops.MUL, *directions)
    return reductions.like_mean(reductions.total(products, _axes(products, dim)), x1)


def _logsumexp(x: Any, dim: Any, keepdim: Any = False) -> Any:
    return reductions.logsumexp(formulas.to_float(cast_for_op(x, "logsumexp")), _axes(x, dim), keepdim)


def _normalised(name: str, x: Any, shape: Any, weight: Any, bias: Any, eps: Any) -> Any:
    context, x = current(), require_float(cast_for_op(x, name), name)
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not sizes:
        raise GraphError(f"{name}: normalized_shape is empty. Give the sizes of the last axes.")
    context.check_shape(x, sizes, f"{name}: input")
    for what, operand in (("weight", weight), ("bias", bias)):
        if operand is not None:
            if context.rank_of(operand) != len(sizes):
                raise GraphError(f"{name}: expected a {what} of shape {sizes}, got {context.rank_of(operand)} axes.")
            context.check_shape(operand, sizes, f"{name}: {what}")
    axes = tuple(range(-len(sizes), 0))
    return reductions.normalised(x, weight, bias, axes, eps, name == "layer_norm", dtype_of(x))


def _layer_norm(
    x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5, cudnn_enable: bool = True
) -> Any:
    return _normalised("layer_norm", x, normalized_shape, weight, bias, eps)


def _rms_norm(x: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    if eps is None:
        eps = float(float_limits(widened(dtype_of(require_float(x, "rms_norm")))).eps)
    return _normalised("rms_norm", x, normalized_shape, weight, None, eps)


def _loss(name: str) -> Operation:
    """Return `cross_entropy` or `nll_loss`. A class is picked by comparing indices, so no index is ever an address."""

    def loss(
        x: Any,
        target: Any,
        weight: Any = None,
        size_average: None = None,
        ignore_index: Any = -100,
        reduce: None = None,
        reduction: str = "mean",
        label_smoothing: Any = 0.0,
    ) -> Any:
        if size_average is not None or reduce is not None or reduction not in ("none", "sum", "mean"):
            raise GraphError(f"{name}: expected reduction='none', 'sum' or 'mean', without size_average or reduce.")
        if not 0 <= label_smoothing <= 1:
            raise GraphError(f"{name}: expected a label_smoothing from 0 to 1, got {label_smoothing}.")
        x = require_float(cast_for_op(x, "nll_loss"), name)
        axis = _class_axis(name, x, target, weight)
        losses, weights = _row_losses(x, target, weight, axis, ignore_index, label_smoothing, name == "cross_entropy")
        result = reductions.total(losses, axis if reduction == "none" else None)
        if reduction == "mean":
            result = apply(ops.DIV, result, reductions.total(weights))
        return reductions.like_mean(result, x)

    return loss


def _class_axis(name: str, x: Any, target: Any, weight: Any) -> int:
    """Check the shapes, and return the axis of the classes, counted from the end."""
    context = current()
    if not context.follows_library or KIND[dtype_of(target)] is not Kind.INTEGER:
        raise formulas.not_pointwise(f"{name} {'of probabilities' if context.follows_library else 'on a graph'}")
    shape = tuple(x.shape)
    position = 1 if len(shape) > 1 else 0
    expected = shape[:position] + shape[position + 1 :]
    if not shape or tuple(target.shape) != expected:
        raise GraphError(f"{name}: expected a target of shape {expected}, got {tuple(target.shape)}.")
    if weight is not None and tuple(weight.shape) != (shape[position],):
        raise GraphError(f"{name}: expected a weight of shape {(shape[position],)}, got {tuple(weight.shape)}.")
    return position - len(shape)


def _row_losses(
    x: Any, target: Any, weight: Any, axis: int, ignore_index: Any, smoothing: Any, takes_logits: bool
) -> tuple[Any, Any]:
    """Return each row's loss, and its weight in a mean. Both keep the axis of the classes."""
    context = current()
    target = context.unsqueeze(formulas.converted(target, DataType.INT64), [axis])
    is_target = apply(ops.CMP_EQ, context.indices(x, axis), target)
    scores = reductions.below_maximum(x, axis) if takes_logits else reductions.wide(x)
    offset = reductions.log_of_total(scores, axis) if takes_logits else 0
    losses = offset - reductions.total(where(is_target, scores, 0), axis, True)
    weights, class_weights = formulas.astype(1, dtype_of(scores)), None
    if weight is not None:
        class_weights = context.unsqueeze(formulas.astype(weight, dtype_of(scores)), range(axis + 1, 0))
        weights = reductions.total(where(is_target, class_weights, 0), axis, True)
        losses = losses * weights
    if smoothing != 0:
        of_every_class = offset - scores if class_weights is None else (offset - scores) * class_weights
        losses = losses * (1 - smoothing) + reductions.mean(of_every_class, axis, True) * smoothing
    is_ignored = target == ignore_index
    is_valid = is_ignored | ((target >= 0) & (target < context.count(x, (axis,), True)))
    losses = losses * where(is_valid, formulas.astype(1, dtype_of(scores)), math.nan)
    return where(is_ignored, 0, losses), where(is_ignored, 0, weights)


_VARIANCE, _DEVIATION = _spread(reductions.variance, "var"), _spread(reductions.standard_deviation, "std")
FUNCTIONS: dict[str, Operation] = {
    "sum": _accumulation(reductions.total, "sum"),
    "prod": _accumulation(reductions.product, "prod"),
    "mean": _mean,
    "amax": _plain(reductions.maximum),
    "amin": _plain(reductions.minimum),
    "max": _extreme("max", reductions.maximum, reductions.argmax),
    "min": _extreme("min", reductions.minimum, reductions.argmin),
    "argmax": _plain(reductions.argmax),
    "argmin": _plain(reductions.argmin),
    "any": _truth(reductions.any_of),
    "all": _truth(reductions.all_of),
    "count_nonzero": lambda x, dim=None: reductions.count_nonzero(x, _axes(x, dim)),
    "var": _VARIANCE,
    "std": _DEVIATION,
    "var_mean": _with_mean(_VARIANCE),
    "std_mean": _with_mean(_DEVIATION),
    "norm": _norm,
    "linalg_norm": _linalg_norm,
    "linalg_vector_norm": _vector_norm,
    "normalize": _normalize,
    "softmax": _softmax(reductions.softmax, "softmax"),
    "log_softmax": _softmax(reductions.log_softmax, "log_softmax"),
    "softmin": _softmin,
    "nansum": _nansum,
    "nanmean": _nanmean,
    "aminmax": _aminmax,
    "dist": _dist,
    "pairwise_distance": _pairwise_distance,
    "cosine_similarity": _cosine_similarity,
    "logsumexp": _logsumexp,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "cross_entropy": _loss("cross_entropy"),
    "nll_loss": _loss("nll_loss"),
}

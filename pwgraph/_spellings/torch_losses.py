"""torch's element-wise losses. Each is worked out in float32 at least, reduced, and then rounded once.

The options are keywords, as `torch.nn.functional` passes them. So the functions of the same names in `torch`, which
take them in other orders, cannot be mistaken for these.
"""

import inspect
import math
from typing import Any

import numpy as np

from pwgraph._core.dtypes import KIND, DataType, Kind
from pwgraph._core.errors import GraphError
from pwgraph._ops import ops
from pwgraph._spellings import formulas, reductions, special, terms, torch_kinks
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation, apply, dtype_of
from pwgraph._spellings.terms import Formula, Term, exp, log, log1p, sloped, softplus, unrounded, where, with_gradient
from pwgraph._spellings.torch_formulas import autocast_refusal, refuse_under_autocast
from pwgraph._spellings.torch_reductions import cast_for_op

_LEAST_VARIANCE = float(np.float32(1e-12))
"""torch divides the gradient of `binary_cross_entropy` by no less."""
_absolute, _clamp = terms.on_terms(torch_kinks.absolute), terms.on_terms(torch_kinks.clamp)


def _squared_error(x: Term, target: Term) -> Term:
    return (x - target) * (x - target)


def _absolute_error(x: Term, target: Term) -> Term:
    return _absolute(x - target)


def _huber(x: Term, target: Term, delta: Term) -> Term:
    return special.huber(delta, x - target)


def _smooth_l1(x: Term, target: Term, beta: Term) -> Term:
    is_linear = abs(x - target) >= beta
    inner = where(is_linear, 0, x - target)
    return where(is_linear, abs(x - target) - beta * 0.5, inner * 0.5 * inner / beta)


def _cross_entropy(p: Term, target: Term) -> Term:
    """Return the binary cross-entropy. A probability outside 0 to 1, for which torch raises, gives NaN."""

    def surrogate() -> Term:
        is_end = p * (1 - p) < _LEAST_VARIANCE
        inner, share = where(is_end, 0.5, p), where(is_end, 0.5, target)
        ends = sloped(p, is_end, (p - target) / _LEAST_VARIANCE) + sloped(target, is_end, log1p(-p) - log(p))
        return (share - 1) * log1p(-inner) - share * log(inner) + ends

    result = (target - 1) * terms.clip(log1p(-p), -100) - target * terms.clip(log(p), -100)
    return with_gradient(where((target < 0) | (target > 1), math.nan, result), surrogate)


def _logistic(x: Term, target: Term, pos_weight: Term) -> Term:
    return (1 - target) * softplus(x) + target * pos_weight * softplus(-x)


def _divergence(x: Term, target: Term) -> Term:
    return special.xlogy(target, target) - target * x


def _divergence_from_log(x: Term, target: Term) -> Term:
    return exp(target) * (target - x)


def _poisson_from_log(x: Term, target: Term, eps: Term) -> Term:
    return exp(x) - target * x


def _poisson(x: Term, target: Term, eps: Term) -> Term:
    return x - target * log(x + eps)


def _plus_stirling(losses: Term, target: Term) -> Term:
    return losses + where(target <= 1, 0, target * log(target) - target + log(target * (2 * math.pi)) * 0.5)


def _gaussian(x: Term, target: Term, variance: Term, eps: Term, offset: Term) -> Term:
    """Return the negative log-likelihood. A negative variance, for which torch raises, gives NaN."""
    clamped = with_gradient(where(variance < 0, math.nan, terms.clip(variance, eps)), lambda: variance)
    return (log(clamped) + _squared_error(x, target) / clamped) * 0.5 + offset


def _soft_margin(x: Term, target: Term) -> Term:
    return softplus(-(x * target))


def _hinge(x: Term, target: Term, margin: Term) -> Term:
    return where(target != 1, _clamp(margin - x, 0), 0) + where(target != -1, x, 0)


def _ranking(first: Term, second: Term, target: Term, margin: Term) -> Term:
    return _clamp(margin - target * (first - second), 0)


def _weighted(losses: Term, weight: Term) -> Term:
    return losses * weight


def _reduction_of(name: str, reduction: Any, size_average: Any, reduce: Any) -> str:
    """Return the reduction. The two older options overrule it."""
    if size_average is not None or reduce is not None:
        return "none" if reduce is not None and not reduce else "mean" if size_average in (None, True) else "sum"
    if reduction not in ("none", "sum", "mean") and (name, reduction) != ("kl_div", "batchmean"):
        raise GraphError(f"{name}: expected reduction='none', 'sum' or 'mean', got {reduction!r}.")
    return str(reduction)


def _loss(name: str, losses_of: Operation) -> Operation:
    """Add autocast and the reduction to a function that returns the losses, and the dtype that torch gives them."""

    def cast(x: Any) -> Any:
        return cast_for_op(x, name) if formulas.is_symbolic(x) else x

    def loss(
        *operands: Any, reduction: Any = "mean", size_average: Any = None, reduce: Any = None, **given: Any
    ) -> Any:
        how = _reduction_of(name, reduction, size_average, reduce)
        is_weighted = name in ("mse_loss", "l1_loss", "huber_loss") and given.get("weight") is not None
        if is_weighted or name in ("gaussian_nll_loss", "multilabel_soft_margin_loss"):
            _refuse_narrow(name, *operands, given.get("weight"))
        options = {key: cast(x) for key, x in given.items()}
        losses, dtype = formulas.call(name, losses_of, *map(cast, operands), **options)
        with current().declaring():
            if how == "mean" and is_weighted and name != "huber_loss":
                weights = formulas.astype(options["weight"], dtype_of(losses))
                losses = apply(ops.DIV, reductions.total(losses), reductions.total(weights))
            elif how != "none":
                losses = reductions.mean(losses) if how == "mean" else reductions.total(losses)
            if "batchmean" in (how, reduction) and current().rank_of(operands[0]):
                losses = apply(ops.DIV, losses, current().count(operands[0], (0,), False))
            return current().narrowed(losses, dtype)

    return loss


def _refuse_narrow(name: str, *operands: Any) -> None:
    """Refuse 16-bit operands under autocast, which widens only a part of what torch does for this loss."""
    refuse_under_autocast(name, *operands)
    tensors = [x for x in operands if formulas.is_symbolic(x)]
    if any(dtype_of(cast_for_op(x, name)) is not dtype_of(x) for x in tensors):
        raise autocast_refusal(name)


def _loss_dtype(name: str, *operands: Any) -> DataType:
    """Return the operands' common dtype. Whether a tensor without axes counts differs by loss, so that is refused."""
    types = [current().type_of(x) for x in operands if formulas.is_symbolic(x)]
    if len({x.dtype for x in types}) > 1 and len({x.rank == 0 for x in types}) > 1:
        raise GraphError(f"{name}: a tensor without axes must have the type of the others. Cast it first.")
    dtype = formulas.common_dtype(ops.ADD, *operands)
    if KIND[dtype] is not Kind.FLOAT:
        raise GraphError(f"{name}: expected a floating tensor, got {dtype}. Cast it first.")
    return dtype


def _shape(name: str, x: Any) -> tuple[int, ...]:
    if not current().follows_library:
        raise formulas.not_pointwise(f"{name} on a graph")
    return tuple(x.shape)


def _check_fits(name: str, x: Any, other: Any, may_broadcast: bool = False) -> None:
    if other is not None:
        own, given = _shape(name, x), _shape(name, other)
        if own != (np.broadcast_shapes(own, given) if may_broadcast else given):
            raise GraphError(f"{name}: expected a tensor that fits the input's shape {own}, got {given}.")


def _losses(name: str, formula: Formula, tensors: tuple[Any, ...], *numbers: Any, weight: Any = None) -> Any:
    dtype = _loss_dtype(name, *tensors)
    if weight is None:
        return unrounded(formula, dtype, *tensors, *numbers), dtype
    dtype = _loss_dtype(name, *tensors, weight)
    return unrounded(_weighted, dtype, unrounded(formula, dtype, *tensors, *numbers), weight), dtype


def _mse_loss(x: Any, target: Any, *, weight: Any = None) -> Any:
    _check_fits("mse_loss", x, weight)
    return _losses("mse_loss", _squared_error, (x, target), weight=weight)


def _l1_loss(x: Any, target: Any, *, weight: Any = None) -> Any:
    if weight is None and _l1_weight_is_withheld():
        raise GraphError("l1_loss cannot be fused with a weight. Multiply the losses of reduction='none' by it.")
    _check_fits("l1_loss", x, weight)
    return _losses("l1_loss", _absolute_error, (x, target), weight=weight)


def _l1_weight_is_withheld() -> bool:
    """Return whether `F.l1_loss` was given a weight. It does not pass that on, so only its own frame shows it."""
    frame = inspect.currentframe()
    while frame is not None:
        is_loss = frame.f_code.co_name == "l1_loss" and frame.f_globals.get("__name__") == "torch.nn.functional"
        if is_loss and frame.f_locals.get("weight") is not None:
            return True
        frame = frame.f_back
    return False


def _smooth_l1_loss(x: Any, target: Any, *, beta: Any = 1.0) -> Any:
    if not beta >= 0:
        raise GraphError(f"smooth_l1_loss: expected a beta of 0 or more, got {beta}.")
    if beta == 0:
        return _losses("smooth_l1_loss", _absolute_error, (x, target))
    return _losses("smooth_l1_loss", _smooth_l1, (x, target), beta)


def _huber_loss(x: Any, target: Any, *, delta: Any = 1.0, weight: Any = None) -> Any:
    if not delta > 0:
        raise GraphError(f"huber_loss: expected a positive delta, got {delta}.")
    if dtype_of(x) is not dtype_of(target):
        raise GraphError(f"huber_loss: expected equal types, got {dtype_of(x)} and {dtype_of(target)}. Cast one first.")
    _check_fits("huber_loss", x, weight)
    return _losses("huber_loss", _huber, (x, target), delta, weight=weight)


def _binary_cross_entropy(x: Any, target: Any, *, weight: Any = None) -> Any:
    name = "binary_cross_entropy"
    _check_fits(name, x, target)
    _check_fits(name, x, weight, may_broadcast=True)
    losses, _ = _losses(name, _cross_entropy, (x, target), weight=weight)
    return losses, _loss_dtype(name, x)


def _with_logits(x: Any, target: Any, *, weight: Any = None, pos_weight: Any = None) -> Any:
    """Return the losses of `binary_cross_entropy_with_logits`, which have the target's dtype."""
    name = "binary_cross_entropy_with_logits"
    _check_fits(name, x, target)
    _check_fits(name, x, weight, may_broadcast=True)
    _check_fits(name, x, pos_weight, may_broadcast=True)
    losses, _ = _losses(name, _logistic, (x, target), 1.0 if pos_weight is None else pos_weight, weight=weight)
    return losses, _loss_dtype(name, target)


def _kl_div(x: Any, target: Any, *, log_target: Any = False) -> Any:
    return _losses("kl_div", _divergence_from_log if log_target else _divergence, (x, target))


def _poisson_nll_loss(x: Any, target: Any, *, log_input: Any = True, full: Any = False, eps: Any = 1e-8) -> Any:
    _loss_dtype("poisson_nll_loss", x)
    losses, dtype = _losses("poisson_nll_loss", _poisson_from_log if log_input else _poisson, (x, target), eps)
    return unrounded(_plus_stirling, dtype, losses, target) if full else losses, dtype


def _gaussian_nll_loss(x: Any, target: Any, var: Any, *, full: Any = False, eps: Any = 1e-6) -> Any:
    name = "gaussian_nll_loss"
    _loss_dtype(name, x)
    if formulas.is_symbolic(var):
        _loss_dtype(name, var)
        own, given = _shape(name, x), _shape(name, var)
        if own != given and own[:-1] == given:
            var = current().unsqueeze(var, [-1])
        elif len(own) != len(given) or [b for a, b in zip(own, given, strict=True) if a != b] not in ([], [1]):
            raise GraphError(f"{name}: expected a var that fits the input's shape {own}, got {given}.")
    elif var < 0:
        raise GraphError(f"{name}: expected a var of 0 or more, got {var}.")
    return _losses(name, _gaussian, (x, target, var), eps, math.log(2 * math.pi) / 2 if full else 0.0)


def _soft_margin_loss(x: Any, target: Any) -> Any:
    _check_fits("soft_margin_loss", x, target, may_broadcast=True)
    losses, _ = _losses("soft_margin_loss", _soft_margin, (x, target))
    return losses, _loss_dtype("soft_margin_loss", x)


def _multilabel_soft_margin_loss(x: Any, target: Any, *, weight: Any = None) -> Any:
    name = "multilabel_soft_margin_loss"
    _check_fits(name, x, target, may_broadcast=True)
    _check_fits(name, x, weight, may_broadcast=True)
    losses, dtype = _losses(name, _logistic, (x, target), 1.0, weight=weight)
    return reductions.mean(losses, -1), dtype


def _hinge_embedding_loss(x: Any, target: Any, *, margin: Any = 1.0) -> Any:
    losses, _ = _losses("hinge_embedding_loss", _hinge, (x, current().detach(target)), margin)
    return losses, _loss_dtype("hinge_embedding_loss", x)


def _margin_ranking_loss(input1: Any, input2: Any, target: Any, *, margin: Any = 0.0) -> Any:
    ranks = [current().rank_of(x) for x in (input1, input2, target)]
    if len(set(ranks)) > 1:
        raise GraphError(f"margin_ranking_loss: expected tensors with equally many axes, got {ranks}.")
    return _losses("margin_ranking_loss", _ranking, (input1, input2, target), margin)


_LOSSES: dict[str, Operation] = {
    "mse_loss": _mse_loss,
    "l1_loss": _l1_loss,
    "smooth_l1_loss": _smooth_l1_loss,
    "huber_loss": _huber_loss,
    "binary_cross_entropy": _binary_cross_entropy,
    "binary_cross_entropy_with_logits": _with_logits,
    "kl_div": _kl_div,
    "poisson_nll_loss": _poisson_nll_loss,
    "gaussian_nll_loss": _gaussian_nll_loss,
    "soft_margin_loss": _soft_margin_loss,
    "multilabel_soft_margin_loss": _multilabel_soft_margin_loss,
    "hinge_embedding_loss": _hinge_embedding_loss,
    "margin_ranking_loss": _margin_ranking_loss,
}
FUNCTIONS: dict[str, Operation] = {name: _loss(name, function) for name, function in _LOSSES.items()}

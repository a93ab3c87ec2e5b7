"""The reductions that every library's spellings are made of. `docs/reductions.md` states each formula.

They take an `axis` as NumPy does, and use no operators, so that a graph's default types cannot reach their nodes.
"""

import functools
import math
from typing import Any

import numpy as np

from pwgraph._core.dtypes import KIND, DataType, Kind, promote, widened
from pwgraph._core.shapes import axes_from_end, listed_axes
from pwgraph._ops import Op, ops
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation, apply, as_python_number, astype, converted, dtype_of, where


def reduce(op: Op, x: Any, axis: Any, keepdims: Any) -> Any:
    context = current()
    return context.reduce(op, context.lift(x), listed_axes(axis), bool(keepdims))


def formula(function: Operation) -> Operation:
    @functools.wraps(function)
    def declared(x: Any, *args: Any, **kwargs: Any) -> Any:
        with current().declaring():
            return function(current().lift(x), *args, **kwargs)

    return declared


def wide(x: Any) -> Any:
    """Return `x` as a float of 32 bits at least."""
    context = current()
    dtype = widened(context.promotion.mean_dtype(dtype_of(x)))
    return astype(x, promote({dtype, context.least_float or dtype}))


def like_mean(result: Any, x: Any) -> Any:
    """Round a result to the dtype of the mean of `x`."""
    context = current()
    return context.narrowed(result, context.promotion.mean_dtype(dtype_of(x)))


def _accumulation(op: Op) -> Operation:
    def accumulate(x: Any, axis: Any = None, keepdims: Any = False, dtype: DataType | None = None) -> Any:
        context = current()
        if dtype is None and not context.follows_library:
            return reduce(op, x, axis, keepdims)
        target = dtype or context.promotion.sum_dtype(dtype_of(x))
        with context.declaring():
            if target is DataType.BOOL:
                return (any_of if op is ops.REDUCE_SUM else all_of)(x, axis, keepdims)
            return reduce(op, converted(x, target), axis, keepdims)

    return accumulate


total, product = _accumulation(ops.REDUCE_SUM), _accumulation(ops.REDUCE_PROD)


def mean(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    result = reduce(ops.REDUCE_MEAN, x, axis, keepdims)
    return like_mean(result, x) if current().follows_library else result


def maximum(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return reduce(ops.REDUCE_MAX, x, axis, keepdims)


def minimum(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return reduce(ops.REDUCE_MIN, x, axis, keepdims)


def _index_dtype() -> DataType:
    return current().promotion.sum_dtype(DataType.BOOL)


@formula
def count_nonzero(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return total(astype(x, DataType.BOOL), axis, keepdims, _index_dtype())


@formula
def any_of(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return astype(count_nonzero(x, axis, keepdims), DataType.BOOL)


@formula
def all_of(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return apply(ops.LOGICAL_NOT, any_of(apply(ops.LOGICAL_NOT, x), axis, keepdims))


def without_nan(x: Any, replacement: Any) -> Any:
    if KIND[dtype_of(x)] is not Kind.FLOAT:
        return x
    with current().declaring():
        return where(apply(ops.ISNAN, x), replacement, x)


def _count_of_numbers(x: Any, axis: Any, keepdims: Any) -> Any:
    return astype(count_nonzero(apply(ops.CMP_EQ, x, x), axis, keepdims), dtype_of(x))


@formula
def nanmean(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    values = wide(x)
    result = apply(ops.DIV, total(without_nan(values, 0), axis, keepdims), _count_of_numbers(values, axis, keepdims))
    return like_mean(result, x)


def _nanvar(x: Any, axis: Any, keepdims: Any, correction: Any) -> Any:
    values = wide(x)
    deviations = where(apply(ops.ISNAN, values), 0, apply(ops.SUB, values, nanmean(values, axis, True)))
    freedom = apply(ops.SUB, _count_of_numbers(values, axis, keepdims), correction)
    result = apply(ops.DIV, total(apply(ops.MUL, deviations, deviations), axis, keepdims), freedom)
    return where(apply(ops.CMP_GT, freedom, 0), result, math.nan)


@formula
def nanvar(x: Any, axis: Any = None, keepdims: Any = False, correction: Any = 0) -> Any:
    if KIND[dtype_of(x)] is not Kind.FLOAT:
        return variance(x, axis, keepdims, correction)
    return like_mean(_nanvar(x, axis, keepdims, correction), x)


@formula
def nanstd(x: Any, axis: Any = None, keepdims: Any = False, correction: Any = 0) -> Any:
    if KIND[dtype_of(x)] is not Kind.FLOAT:
        return standard_deviation(x, axis, keepdims, correction)
    return like_mean(_power(_nanvar(x, axis, keepdims, correction), 0.5), x)


def _extreme_of_numbers(extreme: Operation, loser: float) -> Operation:
    @formula
    def of_numbers(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
        result = extreme(without_nan(x, loser), axis, keepdims)
        if KIND[dtype_of(x)] is not Kind.FLOAT:
            return result
        return where(all_of(apply(ops.ISNAN, x), axis, keepdims), math.nan, result)

    return of_numbers


nanmax, nanmin = _extreme_of_numbers(maximum, -math.inf), _extreme_of_numbers(minimum, math.inf)


def flat_indices(x: Any, axis: Any) -> Any:
    """Return each element's position in its row, which runs along the axes in row-major order."""
    context, dtype, position = current(), _index_dtype(), None
    for each in axes_from_end(listed_axes(axis), context.rank_of(x)):
        index = converted(context.indices(x, each), dtype)
        if position is not None:
            size = converted(context.count(x, (each,), True), dtype)
            index = apply(ops.ADD, apply(ops.MUL, position, size), index)
        position = index
    return astype(0, dtype) if position is None else position


def _position_of(extreme: Operation) -> Operation:
    @formula
    def position(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
        wins = apply(ops.CMP_EQ, x, extreme(x, axis, True))
        if KIND[dtype_of(x)] is Kind.FLOAT:
            wins = apply(ops.LOGICAL_OR, wins, apply(ops.ISNAN, x))
        beyond = int(np.iinfo(_index_dtype().numpy).max)
        return minimum(where(wins, flat_indices(x, axis), beyond), axis, keepdims)

    return position


argmax, argmin = _position_of(maximum), _position_of(minimum)


def _centred(x: Any, axis: Any) -> Any:
    return apply(ops.SUB, x, mean(x, axis, True))


def _variance(x: Any, axis: Any, keepdims: Any, correction: Any) -> Any:
    deviations = _centred(wide(x), axis)
    squares = apply(ops.MUL, deviations, deviations)
    if correction == 0:
        return mean(squares, axis, keepdims)
    count = astype(current().count(x, listed_axes(axis), bool(keepdims)), dtype_of(squares))
    return apply(ops.DIV, total(squares, axis, keepdims), apply(ops.MAX, apply(ops.SUB, count, correction), 0))


def _power(x: Any, exponent: Any) -> Any:
    """Raise a magnitude to a power. At zero the slope may be infinite, and the gradient is taken as zero."""
    is_zero = apply(ops.CMP_EQ, x, 0)
    base = where(is_zero, 1, x)
    raised = apply(ops.SQRT, base) if exponent == 0.5 else apply(ops.POW, base, exponent)
    return where(is_zero, 0 if exponent > 0 else math.inf, raised)


@formula
def variance(x: Any, axis: Any = None, keepdims: Any = False, correction: Any = 0) -> Any:
    return like_mean(_variance(x, axis, keepdims, correction), x)


@formula
def standard_deviation(x: Any, axis: Any = None, keepdims: Any = False, correction: Any = 0) -> Any:
    return like_mean(_power(_variance(x, axis, keepdims, correction), 0.5), x)


@formula
def vector_norm(x: Any, axis: Any = None, keepdims: Any = False, order: Any = 2) -> Any:
    values = wide(x)
    if order == 2:
        result = _power(total(apply(ops.MUL, values, values), axis, keepdims), 0.5)
    elif order == 0:
        result = astype(count_nonzero(values, axis, keepdims), dtype_of(values))
        if current().is_torch:  # To torch it has a gradient, which is zero.
            result = current().with_gradient(result, total(apply(ops.SIGN, values), axis, keepdims))
    elif order in (1, math.inf, -math.inf):
        result = (total if order == 1 else maximum if order > 0 else minimum)(apply(ops.ABS, values), axis, keepdims)
    else:
        order = as_python_number(order)
        result = _power(total(_power(apply(ops.ABS, values), order), axis, keepdims), 1 / order)
    return like_mean(result, x)


def below_maximum(x: Any, axis: Any) -> Any:
    """Return `x` less its maximum, in float32 at least. The shift changes no softmax, so it has no gradient."""
    values = wide(x)
    return apply(ops.SUB, values, current().detach(maximum(values, axis, True)))


def log_of_total(shifted: Any, axis: Any) -> Any:
    """Return `log(sum(exp(shifted)))`. The maximum's term of 1 stays out of the sum, where it would hide small ones."""
    is_maximum, dtype = apply(ops.CMP_EQ, shifted, 0), dtype_of(shifted)
    small_terms = total(apply(ops.SUB, apply(ops.EXP, shifted), astype(is_maximum, dtype)), axis, True)
    other_maxima = astype(apply(ops.SUB, count_nonzero(is_maximum, axis, True), 1), dtype)
    return apply(ops.LOG1P, apply(ops.ADD, small_terms, other_maxima))


@formula
def softmax(x: Any, axis: Any = -1) -> Any:
    powers = apply(ops.EXP, below_maximum(x, axis))
    return like_mean(apply(ops.MUL, powers, apply(ops.RECIPROCAL, total(powers, axis, True))), x)


@formula
def log_softmax(x: Any, axis: Any = -1) -> Any:
    shifted = below_maximum(x, axis)
    return like_mean(apply(ops.SUB, shifted, log_of_total(shifted, axis)), x)


@formula
def logsumexp(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    values = wide(x)
    largest = current().detach(maximum(values, axis, True))
    shift = where(apply(ops.ISFINITE, largest), largest, 0)
    result = apply(ops.ADD, log_of_total(apply(ops.SUB, values, shift), axis), shift)
    return like_mean(result if keepdims else total(result, axis), x)  # A sum of one element only drops the axes.


@formula
def normalised(
    x: Any, weight: Any, bias: Any, axis: Any, eps: Any, centres: bool, dtype: DataType | None = None
) -> Any:
    """Return LayerNorm, or without `centres` RMSNorm. Without a `dtype`, it has that of `x * weight + bias`."""
    context = current()
    values = _centred(wide(x), axis) if centres else wide(x)
    spread = apply(ops.SQRT, apply(ops.ADD, mean(apply(ops.MUL, values, values), axis, True), eps))
    result = apply(ops.MUL, values, apply(ops.RECIPROCAL, spread))
    own = context.type_of(x)._replace(dtype=context.promotion.mean_dtype(dtype_of(x)))
    for op, operand in ((ops.MUL, weight), (ops.ADD, bias)):
        if operand is not None:
            result = apply(op, result, operand)
            own = own._replace(dtype=context.promotion.common_dtype(op, op.rule, [own, context.type_of(operand)]))
    return context.narrowed(result, dtype or own.dtype)

"""NumPy's spellings of the reductions: functions, methods and the `reduce` of ufuncs."""

import math
from typing import Any

from pwgraph._core.dtypes import KIND, DataType, Kind
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import listed_axes
from pwgraph._ops import ops
from pwgraph._spellings import formulas, reductions
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation


def into(out: Any, result: Any) -> Any:
    """Write a reduction's result, which unlike a pointwise one is never broadcast."""
    if out is None:
        return result
    if current().rank_of(out) != current().rank_of(result):
        raise GraphError(f"out: expected an array of rank {current().rank_of(result)}, got {current().rank_of(out)}.")
    current().check_shape(out, result.shape, "out")
    return formulas.write_out(out, result)


def _check_out(x: Any, out: Any, dtype: Any) -> None:
    if out is not None and dtype is None and formulas.dtype_of(out) is not formulas.dtype_of(x):
        raise GraphError("NumPy would accumulate in the type of out. Pass that as dtype= too.")


def _accumulation(function: Operation) -> Operation:
    def accumulate(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        _check_out(a, out, dtype)
        return into(out, function(a, axis, keepdims, None if dtype is None else current().promotion.from_native(dtype)))

    return accumulate


def _as_float(x: Any, dtype: Any) -> Any:
    if dtype is None:
        return x
    target = current().promotion.from_native(dtype)
    if KIND[target] is not Kind.FLOAT:
        raise GraphError(f"dtype: expected a floating type, got {target}. Cast the result instead.")
    return formulas.converted(x, target)


def _mean(function: Operation) -> Operation:
    def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
        _check_out(a, out, dtype)
        return into(out, function(_as_float(a, dtype), axis, keepdims))

    return mean


def _by_type(function: Operation, of_foreign: Operation) -> Operation:
    """NumPy looks for a NaN only in its own floats."""
    return lambda a, *options: (of_foreign if formulas.is_foreign_float(a) else function)(a, *options)


def _skipping_nan(function: Operation, identity: int) -> Operation:
    return _accumulation(
        _by_type(lambda a, *options: function(reductions.without_nan(a, identity), *options), function)
    )


def _in_own_type(function: Operation) -> Operation:
    return _plain(lambda a, *options: formulas.converted(function(a, *options), formulas.dtype_of(a)))


def _vector_norm(x: Any, *options: Any) -> Any:
    return reductions.vector_norm(formulas.astype(x, DataType.FLOAT64) if formulas.is_foreign_float(x) else x, *options)


@reductions.formula
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    """Return the weighted mean. Weights that sum to zero, for which NumPy raises, give NaN."""
    context = current()
    if weights is None:
        return reductions.mean(a, axis, keepdims)
    weights = formulas.lifted(weights)
    if not (context.follows_library and formulas.is_symbolic(weights)):
        raise GraphError("numpy.average takes weights only in a fused function, and as an array. Pass one.")
    shape, axes = tuple(a.shape), listed_axes(axis)
    if tuple(weights.shape) != shape:
        along = [formulas.axis_among(each, len(shape)) for each in axes or ()]
        if not along or along != sorted(along) or tuple(weights.shape) != tuple(shape[each] for each in along):
            raise GraphError(f"average: weights of shape {tuple(weights.shape)} do not fit {shape} along axis={axis}.")
        weights = context.unsqueeze(weights, [each - len(shape) for each in range(len(shape)) if each not in along])
    a = formulas.converted(a, context.promotion.mean_dtype(formulas.dtype_of(a)))
    a, weights = formulas.promoted(ops.MUL, a, weights)
    total_weight = reductions.total(reductions.wide(weights), axis, keepdims)
    total = reductions.total(formulas.apply(ops.MUL, reductions.wide(a), reductions.wide(weights)), axis, keepdims)
    result = formulas.where(total_weight == 0, math.nan, formulas.apply(ops.DIV, total, total_weight))
    return reductions.like_mean(result, a)


def _spread(function: Operation) -> Operation:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        correction: Any = None,
    ) -> Any:
        _check_out(a, out, dtype)
        return into(out, function(_as_float(a, dtype), axis, keepdims, ddof if correction is None else correction))

    return spread


def _plain(function: Operation) -> Operation:
    return lambda a, axis=None, out=None, keepdims=False: into(out, function(a, axis, keepdims))


def _range(x: Any, axis: Any, keepdims: Any) -> Any:
    return formulas.apply(ops.SUB, reductions.maximum(x, axis, keepdims), reductions.minimum(x, axis, keepdims))


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    """Spell `linalg.norm`. Over two axes it is a matrix norm, and only the default one is also a vector's."""
    axes = listed_axes(axis)
    count = current().rank_of(x) if axes is None else len(axes)
    if ord is None or (ord == "fro" and count == 2):
        return _vector_norm(x, axes, keepdims)
    if count != 1 or isinstance(ord, str):
        raise formulas.not_pointwise(f"the matrix norm {ord!r}")
    return _vector_norm(x, axes, keepdims, ord)


METHODS: dict[str, Operation] = {
    "sum": _accumulation(reductions.total),
    "prod": _accumulation(reductions.product),
    "mean": _mean(reductions.mean),
    "var": _spread(reductions.variance),
    "std": _spread(reductions.standard_deviation),
    "max": _plain(reductions.maximum),
    "min": _plain(reductions.minimum),
    "any": _plain(reductions.any_of),
    "all": _plain(reductions.all_of),
    "argmax": _plain(reductions.argmax),
    "argmin": _plain(reductions.argmin),
}
FUNCTIONS: dict[str, Operation] = {
    **METHODS,
    "amax": METHODS["max"],
    "amin": METHODS["min"],
    "nansum": _skipping_nan(reductions.total, 0),
    "nanprod": _skipping_nan(reductions.product, 1),
    "nanmean": _mean(_by_type(reductions.nanmean, reductions.mean)),
    "nanvar": _spread(_by_type(reductions.nanvar, reductions.variance)),
    "nanstd": _spread(_by_type(reductions.nanstd, reductions.standard_deviation)),
    "nanmax": _in_own_type(reductions.nanmax),
    "nanmin": _in_own_type(reductions.nanmin),
    "average": _average,
    "ptp": _plain(_range),
    "count_nonzero": lambda a, axis=None, *, keepdims=False: reductions.count_nonzero(a, axis, keepdims),
    "norm": norm,
    "vector_norm": lambda x, *, axis=None, keepdims=False, ord=2: _vector_norm(x, axis, keepdims, ord),
}
OF_UFUNC = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_or": "any",
    "logical_and": "all",
}
"""The function that a ufunc's `reduce` is."""

"""Gives torch's spellings torch's own gradients at kinks and at NaN, where those differ from the op table's.

Each function returns the usual value with the derivative of a surrogate. No kernel computes a surrogate's value.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from pwgraph._core.dtypes import DataType
from pwgraph._ops import Op, ops
from pwgraph._spellings import formulas
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation, apply, where

_Answer = TypeVar("_Answer")


def with_surrogate(function: Operation, surrogate: Operation) -> Operation:
    def formula(*operands: Any) -> Any:
        result = function(*operands)
        if not (current().is_torch and formulas.is_float(result)):
            return result
        return current().with_gradient(result, surrogate(*operands))

    return functools.wraps(function, updated=())(lambda *operands: current().formula(formula, operands))


def ask_torch(question: Callable[[Any], _Answer]) -> _Answer:
    """Call a function of the module `torch` in a new thread, which has none of the caller's modes and transforms."""
    from concurrent.futures import ThreadPoolExecutor

    import torch

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(question, torch).result()


@functools.cache
def _share(name: str, first: float, other_is_tensor: bool = True) -> float:
    """Return the part of the gradient that the installed torch gives the first operand, where the other is 1."""

    def ask(torch: Any) -> float:
        x, one = torch.tensor(first, requires_grad=True, device="cpu"), torch.ones((), device="cpu")
        return float(torch.autograd.grad(getattr(torch, name)(x, one if other_is_tensor else 1.0), x)[0])

    return ask_torch(ask)


def _nan_where(condition: Any, x: Any) -> Any:
    return x * formulas.astype(where(condition, math.nan, 1.0), formulas.dtype_of(x))


stopping_at_nan = with_surrogate(lambda x: x, lambda x: where(apply(ops.ISNAN, x), 0, x))
absolute = with_surrogate(formulas.of(ops.ABS), lambda x: apply(ops.ABS, stopping_at_nan(x)))
relu = with_surrogate(formulas.of(ops.RELU_FWD), lambda x: where(x <= 0, 0, x))
nextafter = with_surrogate(formulas.of(ops.NEXTAFTER), lambda x, y: where(x != y, x, 0))
acosh = with_surrogate(formulas.of(ops.ACOSH), lambda x: apply(ops.SIGN, x) * apply(ops.ACOSH, apply(ops.ABS, x)))
hypot = with_surrogate(
    formulas.of(ops.HYPOT), lambda x, y: _nan_where(apply(ops.HYPOT, x, y) == 0, apply(ops.HYPOT, x, y))
)


def logit_surrogate(x: Any) -> Any:
    return _nan_where(apply(ops.LOGICAL_OR, x < 0, x > 1), apply(ops.LOG, x + 0.0) - apply(ops.LOG1P, -x))


def _is_unordered(x: Any, y: Any) -> Any:
    return apply(ops.LOGICAL_OR, x != x, y != y)


def ignoring_nan(op: Op) -> Operation:
    """Return `fmax` or `fmin`."""
    function = formulas.ignoring_nan(op)

    def surrogate(x: Any, y: Any) -> Any:
        share, result = _share("fmax", 1.0), function(x, y)
        if share != 1:
            result = where(x == y, x * share + y * (1 - share), result)
        return where(_is_unordered(x, y), x + y, result) if _share("fmax", math.nan) else result

    return with_surrogate(function, surrogate)


def _beside(bound: Any, other: Any, x: Any) -> Any:
    """Where the other bound is a number, torch takes a tensor without axes for one too. Its dtype then has no say."""
    if formulas.is_symbolic(other) or not formulas.is_symbolic(bound) or current().rank_of(bound):
        return bound
    number = 0.0 if formulas.is_float(bound) else 0
    return formulas.converted(bound, formulas.common_dtype(ops.BINARY_SELECT, x, number, other))


def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    if not current().is_torch:
        return formulas.clip(x, min, max)
    has_tensor = formulas.is_symbolic(min) or formulas.is_symbolic(max)
    if has_tensor and min is not None and max is not None:
        min, max = _beside(min, max, x), _beside(max, min, x)
    bounds = [bound for bound in (min, max) if bound is not None]
    if not has_tensor and bounds and formulas.common_dtype(ops.BINARY_SELECT, x, *bounds) is DataType.UINT8:
        min, max = (bound if bound is None or bound >= 0 else bound % 256 for bound in (min, max))  # torch wraps it.
    share = _share("clamp", 1.0, has_tensor)
    if share == 1 and not has_tensor:
        return formulas.clip(stopping_at_nan(x), min, max)
    result = formulas.clip(x, min, max)
    if not formulas.is_float(result):
        return result

    def part(value: Any, inside: Any, tie: Any, share: float) -> Any:
        value = formulas.converted(value, formulas.dtype_of(result))
        return where(inside, value, where(tie, value * share, 0) if share else 0)

    if has_tensor and _share("clamp", math.nan):  # From torch 2.14 on, a NaN does not stop the gradient.
        if min is None or max is None:
            bound = max if min is None else min
            wins, loses = (x < bound, x > bound) if min is None else (x > bound, x < bound)
            unordered = _is_unordered(x, bound)
            surrogate = part(x, wins | unordered, x == bound, share)
            return current().with_gradient(result, surrogate + part(bound, loses | unordered, x == bound, 1 - share))
        at_min, at_max = (x == min) & (min < max), (x == max) & (min < max)
        surrogate = part(x, apply(ops.LOGICAL_NOT, (x < min) | (x > max) | at_min | at_max), at_min | at_max, share)
        surrogate = surrogate + part(min, (x < min) & (min <= max), at_min, 1 - share)
        surrogate = surrogate + part(max, ((x > max) & (min <= max)) | (max < min), at_max, 1 - share)
        return current().with_gradient(result, surrogate)

    above, from_min = (True, True) if min is None else (x > min, x >= min)
    below, up_to_max = (True, True) if max is None else (x < max, x <= max)
    in_order, crossed = (True, False) if min is None or max is None or not has_tensor else (min < max, max < min)
    surrogate = part(x, above & below, from_min & up_to_max, share)
    if formulas.is_symbolic(min):
        surrogate = surrogate + part(min, (x < min) & in_order, (x == min) & in_order, 1 - share)
    if formulas.is_symbolic(max):
        surrogate = surrogate + part(max, (x > max) | crossed, (x == max) & in_order, 1 - share)
    return current().with_gradient(result, surrogate)

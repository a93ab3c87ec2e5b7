"""Gives the operators and methods of JAX's arrays JAX's own gradients at kinks, where the op table has others."""

from typing import Any

from pwgraph._ops import ops
from pwgraph._spellings import formulas
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import apply, where


def absolute(x: Any) -> Any:
    """Return the magnitude, whose derivative at 0 is 1."""
    result = apply(ops.ABS, x)
    return current().with_gradient(result, where(x >= 0, x, -x)) if formulas.is_float(result) else result


def _clip_between(x: Any, *bounds: Any) -> Any:
    return x.clip(*bounds)


def clip(x: Any, low: Any, high: Any) -> Any:
    """Clip a value. At a bound, half of the gradient goes to `x` and half to the bound."""
    bounds = [bound for bound in (low, high) if bound is not None]
    result = current().typed_as_jax(_clip_between, formulas.clip(x, low, high), x, *bounds)
    if not formulas.is_float(result):
        return result
    surrogate = formulas.converted(x, formulas.dtype_of(result))
    for op, bound in ((ops.MAX, low), (ops.MIN, high)):
        surrogate = surrogate if bound is None else apply(op, surrogate, bound)
    return current().with_gradient(result, surrogate)

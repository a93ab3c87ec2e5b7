"""The notation of the longer formulas: values of one floating dtype, whose operators are the plain ops.

A library's own operators would bring its short cuts, its autocast and its masks into the middle of a formula.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pwgraph._core.dtypes import DataType, float_limits, promote, widened
from pwgraph._ops import Op, ops
from pwgraph._ops.operators import Operators
from pwgraph._spellings import formulas
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation


class Term(Operators):
    if TYPE_CHECKING:

        def __add__(self, other: Term | float) -> Term: ...
        def __sub__(self, other: Term | float) -> Term: ...
        def __rsub__(self, other: float) -> Term: ...
        def __mul__(self, other: Term | float) -> Term: ...
        def __truediv__(self, other: Term | float) -> Term: ...

    def __init__(self, operand: Any) -> None:
        self.operand = operand

    def _operator(self, op: Op, *operands: Any) -> Term:
        return Term(current().apply(op, _unwrapped(operands)))

    @property
    def limits(self) -> Any:
        """The `numpy.finfo` of its dtype, which is float32 or float64."""
        return float_limits(formulas.dtype_of(self.operand))


Formula = Callable[..., Term]


def _unwrapped(operands: Sequence[Any]) -> list[Any]:
    return [x.operand if type(x) is Term else x for x in operands]


def on_terms(operation: Operation) -> Formula:
    """Return an operation as a function of terms and numbers."""
    return lambda *operands: Term(operation(*_unwrapped(operands)))


def _of(op: Op) -> Formula:
    return on_terms(formulas.of(op))


exp, exp2, expm1, power = _of(ops.EXP), _of(ops.EXP2), _of(ops.EXPM1), _of(ops.POW)
log, log2, log1p, softplus = _of(ops.LOG), _of(ops.LOG2), _of(ops.LOG1P), _of(ops.SOFTPLUS_FWD)
sqrt, hypot, sin = _of(ops.SQRT), _of(ops.HYPOT), _of(ops.SIN)
erfc, erfinv = _of(ops.ERFC), _of(ops.ERFINV)
floor, rint, sign = _of(ops.FLOOR), _of(ops.ROUND), _of(ops.SIGN)
isnan, isinf, isfinite = _of(ops.ISNAN), _of(ops.ISINF), _of(ops.ISFINITE)
clip = on_terms(formulas.clip)
detach = on_terms(lambda x: current().detach(x))
where = on_terms(formulas.where)
"""One of the two choices must be a term, which gives the result its dtype."""


def with_gradient(value: Term, surrogate: Callable[[], Term]) -> Term:
    """Return a value with the derivative of a surrogate, which is built only for torch."""
    return Term(current().with_gradient(value.operand, surrogate().operand)) if current().is_torch else value


def sloped(x: Term, condition: Term, slope: Term) -> Term:
    """Return a part of a surrogate. Its derivative is `slope` where the condition holds, and zero elsewhere."""
    return where(condition, x, 0) * detach(where(condition, slope, 0))


def polynomial(coefficients: Sequence[float], x: Term) -> Term:
    """Apply Horner's rule. The constant coefficient comes first."""
    result = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        result = (result + coefficient) * x
    return result + coefficients[0]


def _halves(x: Term) -> tuple[Term, Term]:
    scaled = x * (2.0 ** (x.limits.nmant // 2 + 1) + 1)
    high = scaled - (scaled - x)
    return high, x - high


def product_error(a: Term, b: Term) -> Term:
    """Return what the rounding of `a * b` loses, by Dekker's method. The factors must be far from overflow."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return detach(a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low)


def constant(number: float, like: Term) -> Term:
    return Term(formulas.astype(number, formulas.dtype_of(like.operand)))


def float_dtype(*operands: Any) -> DataType:
    """Return the dtype that the library gives a floating function of one or two operands."""
    return formulas.common_dtype(ops.EXP if len(operands) == 1 else ops.ATAN2, *operands)


@functools.cache
def _on_operands(formula: Formula) -> Operation:
    return lambda *operands: formula(*map(Term, operands)).operand


def unrounded(formula: Formula, dtype: DataType, *operands: Any) -> Any:
    """Apply a formula in float32 at least. It must be a module's own function, as it is remembered by its identity."""
    context = current()
    working = promote({widened(dtype), context.least_float or dtype})
    with context.declaring():
        return context.formula(_on_operands(formula), [formulas.astype(x, working) for x in operands])


def rounded(formula: Formula, dtype: DataType, *operands: Any) -> Any:
    """Apply a formula in float32 at least, and round its result to a dtype."""
    return current().narrowed(unrounded(formula, dtype, *operands), dtype)


def unary(formula: Formula) -> Operation:
    return lambda x: rounded(formula, float_dtype(x), x)


def binary(formula: Formula) -> Operation:
    return lambda x, y: rounded(formula, float_dtype(x, y), x, y)

"""The operations that NumPy's, torch's and pwgraph's spellings are made of. Each adds nodes to the current context."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pwgraph._core.dtypes import (
    FLOAT16S,
    KIND,
    SIGNED,
    DataType,
    Kind,
    TypeLike,
    as_dtype,
    float_limits,
    is_python_number,
    scalar_dtype,
)
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import axes_from_end
from pwgraph._ir.promotion import NUMPY_PROMOTION
from pwgraph._ops import Op, TypeRule, ops
from pwgraph._ops.operators import Operators
from pwgraph._spellings import kinds, out_of_scope
from pwgraph._spellings.context import current

Operation = Callable[..., Any]

AUTOCAST_TO_FLOAT32 = frozenset(
    {ops.ACOS, ops.ASIN, ops.COSH, ops.SINH, ops.TAN, ops.EXP, ops.EXPM1, ops.POW, ops.RECIPROCAL, ops.RSQRT}
    | {ops.LOG, ops.LOG10, ops.LOG1P, ops.LOG2, ops.SOFTPLUS_FWD, ops.ERFINV}
)
"""The ops that torch's autocast computes in float32 on a GPU. On a CPU it leaves every pointwise op alone."""


def apply(op: Op, *operands: Any) -> Any:
    context = current()
    return _compare(op, *operands) if op.rule.by_value and context.follows_library else context.apply(op, operands)


def of(op: Op) -> Operation:
    """Return an op as a function of exactly its operands."""
    function: Any = (lambda x: apply(op, x)) if len(op.ports) == 1 else lambda x, y: apply(op, x, y)
    function.op = op
    return function  # type: ignore[no-any-return]


def is_symbolic(x: Any) -> bool:
    """Return whether it is a graph's tensor or a stand-in."""
    return issubclass(type(x), Operators)


def call(name: str, function: Operation, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function's fused form, which may take fewer arguments than the library's own."""
    try:
        return function(*args, **kwargs)
    except TypeError:
        bound(name, function, args, kwargs)
        raise


def bound(name: str, function: Operation, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a function's fused form by name, or refuse them."""
    try:
        return inspect.signature(function).bind(*args, **kwargs).arguments
    except TypeError as mismatch:
        raise GraphError(
            f"{name} cannot be fused with these arguments: {mismatch}. Leave that out, or call it outside."
        ) from None


def autocast(*operands: Any) -> tuple[Any, ...]:
    """Return the operands of a function that autocast computes in float32."""
    context = current()
    if not context.is_autocasting():
        return operands
    return tuple(astype(x, DataType.FLOAT32) if _is_narrow_on_gpu(x) else x for x in map(context.lift, operands))


def _is_narrow_on_gpu(x: Any) -> bool:
    return is_symbolic(x) and x._value.type.on_gpu and x._value.type.dtype in FLOAT16S


def dtype_of(x: Any) -> DataType:
    return current().type_of(x).dtype


def is_float(x: Any) -> bool:
    return KIND[dtype_of(x)] is Kind.FLOAT


def _compare(op: Op, a: Any, b: Any) -> Any:
    """Apply a comparison. NumPy compares uint64 with a signed integer exactly, though no type holds both."""
    context = current()
    typed = [context.type_of(x) for x in (a, b)]
    types = [x.dtype for x in typed if not x.weak]
    if DataType.UINT64 not in types or not SIGNED.intersection(types):
        return context.apply(op, (a, b))
    first_signed = types[0] in SIGNED
    if_negative = bool(op.reference(int(not first_signed), int(first_signed)))
    unsigned = context.apply(op, (astype(a, DataType.UINT64), astype(b, DataType.UINT64)))
    return where((a if first_signed else b) < context.cast(0, DataType.INT8), if_negative, unsigned)


def where(condition: Any, x: Any, y: Any) -> Any:
    return apply(ops.BINARY_SELECT, x, y, condition)


def astype(x: Any, target: TypeLike) -> Any:
    return current().cast(x, as_dtype(target))


def common_dtype(op: Op, *operands: Any, rule: TypeRule | None = None) -> DataType:
    context = current()
    return context.promotion.common_dtype(op, rule or op.rule, [context.type_of(x) for x in operands])


def converted(x: Any, dtype: DataType) -> Any:
    """Cast to a dtype, or return `x` itself if it has that."""
    return x if dtype_of(x) is dtype else astype(x, dtype)


def promoted(op: Op, *operands: Any) -> list[Any]:
    """Convert operands to their common dtype, for a library's single operation that takes several nodes here."""
    common = common_dtype(op, *operands)
    return [x if current().type_of(x).weak else converted(x, common) for x in operands]


def is_foreign_float(x: Any) -> bool:
    """Return whether NumPy would get a type of `ml_dtypes`, which lacks some loops and is no float to it."""
    context = current()
    if not (context.follows_library and context.promotion is NUMPY_PROMOTION and is_float(x)):
        return False
    return not (context.type_of(x).on_gpu or np.issubdtype(dtype_of(x).numpy, np.inexact))


def write_out(out: Any, result: Any, any_kind: bool = False) -> Any:
    """Write the result of one of NumPy's functions to its `out`."""
    if kinds.is_dask(current().kind_of(out)) and dtype_of(out) is not dtype_of(result):
        raise GraphError(
            f"Dask would change the dtype of out from {dtype_of(out)} to {dtype_of(result)}, which cannot be fused. "
            "Assign the result to a name."
        )
    return current().write(out, result, any_kind)


def to_float(x: Any) -> Any:
    return x if is_float(x) else astype(x, common_dtype(ops.EXP, x))


def full_like(like: Any, number: Any, dtype: TypeLike = None) -> Any:
    return current().full_like(like, number, dtype_of(like) if dtype is None else as_dtype(dtype))


def one_number(value: Any) -> Any:
    """Return a value that torch is to fill a tensor with."""
    if current().is_torch and (rank := current().rank_of(value)):
        raise GraphError(f"expected a number or a tensor without axes to fill with, got one with {rank}. Use where.")
    return value


def as_python_number(option: Any) -> Any:
    """Return a NumPy scalar as Python's, so that a formula's arithmetic on it neither rounds nor wraps in its type."""
    return option.item() if not is_symbolic(option) and isinstance(option, np.integer | np.floating) else option


def copy(x: Any) -> Any:
    return current().copy(x)


def lifted(x: Any) -> Any:
    """Return an array or a list of numbers as something that has the front end's operators."""
    return copy(x) if isinstance(x, list | tuple) else current().lift(x)


def single_rounding(function: Operation) -> Operation:
    """Make a function work on 16-bit floats in float32 and round at the end, as one kernel of a library does."""

    @functools.wraps(function)
    def rounded(*args: Any, **kwargs: Any) -> Any:
        with current().widening(DataType.FLOAT32):
            result = function(*args, **kwargs)
        return current().rounded(result)

    return rounded


def square(x: Any) -> Any:
    if current().follows_library and dtype_of(x) is DataType.BOOL:
        x = astype(x, common_dtype(ops.POW, x, x if current().promotion is NUMPY_PROMOTION else 2))
    return apply(ops.MUL, x, x)


def power(x: Any, exponent: Any) -> Any:
    """Raise to a power, with the short cuts that NumPy and torch take for a number as the exponent."""
    dtype = scalar_dtype(exponent)
    kind = dtype and KIND[dtype]
    if not current().follows_library:
        is_product = kind is Kind.INTEGER and exponent in (2, 3)
        return _POWERS[int(exponent)](x) if is_product else apply(ops.POW, x, exponent)
    if kind not in (Kind.INTEGER, Kind.FLOAT) or not current().type_of(exponent).weak:
        return apply(ops.POW, x, exponent)
    if kind is Kind.INTEGER and exponent == 2:
        return square(x)
    common = common_dtype(ops.POW, x, exponent)
    if KIND[common] is not Kind.FLOAT and exponent < 0:
        raise GraphError(f"{common} cannot be raised to the power {exponent}. Cast it to a float first.")
    short_cut = next((function for special, function in _POWERS.items() if exponent == special), None)
    if short_cut is None:
        return apply(ops.POW, x, exponent)
    return short_cut(converted(x, common))


_POWERS: dict[float, Operation] = {2: square, 3: lambda x: square(x) * x, 0.5: of(ops.SQRT), -1: of(ops.RECIPROCAL)}


def clip(x: Any, low: Any = None, high: Any = None) -> Any:
    """Clip by selections, so that at a bound the whole gradient goes to `x`, as in torch. Any NaN gives NaN."""
    if low is None and high is None:
        return apply(ops.IDENTITY, x)
    if low is not None and high is not None and current().follows_library and is_symbolic(x):
        x = converted(x, common_dtype(ops.BINARY_SELECT, x, low, high))
    for bound, outside in ((low, ops.CMP_LT), (high, ops.CMP_GT)):
        if bound is not None:
            replace = apply(outside, x, bound)
            if not is_python_number(bound) or bound != bound:
                replace = apply(ops.LOGICAL_OR, replace, apply(ops.ISNAN, bound))
            x = where(replace, bound, x)
    return x


def ignoring_nan(op: Op) -> Operation:
    """Return `fmax` or `fmin`. At a tie the whole gradient goes to `x`, as in torch."""
    return lambda x, y: where(
        apply(ops.LOGICAL_OR, apply(ops.ISNAN, y), apply(ops.CMP_GE if op is ops.MAX else ops.CMP_LE, x, y)), x, y
    )


def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not is_float(x):
        return copy(x)
    largest = float(float_limits(dtype_of(x)).max)
    ends = where(
        x > 0, *(astype(d if n is None else n, dtype_of(x)) for n, d in ((posinf, largest), (neginf, -largest)))
    )
    return where(
        apply(ops.ISNAN, x), astype(0.0 if nan is None else nan, dtype_of(x)), where(apply(ops.ISINF, x), ends, x)
    )


def axis_among(axis: Any, rank: int) -> int:
    if isinstance(axis, str):
        raise GraphError(f"the axis {axis!r} is given by name. Give its number, or transpose outside the function.")
    [from_end] = axes_from_end([operator.index(axis)], rank)
    return rank + from_end


def not_pointwise(name: str, offered: str = "") -> GraphError:
    if reason := out_of_scope.reason(name):
        return GraphError(f"{name} cannot be fused: {reason}")
    return GraphError(
        f"{name} cannot be fused: it is not one of the element-wise operations and reductions that pwgraph knows."
        f"{offered} Call it outside the fused function, on the result or on an argument before it is passed."
    )

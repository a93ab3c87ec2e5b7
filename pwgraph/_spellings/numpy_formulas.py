"""NumPy's functions that are short formulas of the ops, and those that only ask about a type."""

import math
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError
from pwgraph._ops import ops
from pwgraph._spellings import formulas, kinds, special, terms
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation, apply, astype, dtype_of, where


def _float_power(x: Any, exponent: Any) -> Any:
    dtype = current().promotion.from_native(np.float64)
    result = apply(ops.POW, astype(x, dtype), astype(exponent, dtype))
    return current().narrowed(result, dtype_of(x)) if formulas.is_foreign_float(x) else result


def _ldexp(x: Any, exponent: Any) -> Any:
    if formulas.is_float(exponent):
        raise GraphError(f"ldexp: expected an integer exponent, got {dtype_of(exponent)}. Cast it first.")
    is_number = current().type_of(x).weak and not formulas.is_float(x)
    return terms.rounded(special.ldexp, DataType.FLOAT16 if is_number else terms.float_dtype(x), x, exponent)


def _modf(x: Any) -> tuple[Any, Any]:
    x = formulas.to_float(x)
    whole = apply(ops.TRUNC, x)
    return apply(ops.COPYSIGN, where(apply(ops.ISINF, x), 0, apply(ops.SUB, x, whole)), x), whole


def _unchanged(val: Any) -> Any:
    return current().unchanged(val)


def _conjugate(x: Any) -> Any:
    return astype(x, DataType.INT8) if dtype_of(x) is DataType.BOOL else formulas.copy(x)


def _conjugate_of_array(x: Any) -> Any:
    """The method returns an array of one of NumPy's own real types as it is."""
    return current().as_array(formulas.copy(x), like=x) if formulas.is_foreign_float(x) else _unchanged(x)


def _with_fraction(x: Any) -> Any:
    """Return `x` in the dtype of its product with a Python float."""
    return x if formulas.is_float(x) else astype(x, formulas.common_dtype(ops.MUL, x, 1.0))


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    a, b = formulas.lifted(a), formulas.lifted(b)
    b = b * 1.0 if current().type_of(b).weak else _with_fraction(b)
    allowed = _add(atol, _multiply(rtol, abs(b)))
    is_near = apply(ops.CMP_LE, apply(ops.ABS, apply(ops.SUB, a, b)), allowed)
    result = apply(ops.LOGICAL_OR, apply(ops.LOGICAL_AND, is_near, apply(ops.ISFINITE, b)), apply(ops.CMP_EQ, a, b))
    return or_both_nan(result, a, b) if equal_nan else result


def _add(a: Any, b: Any) -> Any:
    """Add two operands. Two Python numbers give another, which has no say in a dtype."""
    return apply(ops.ADD, a, b) if formulas.is_symbolic(a) or formulas.is_symbolic(b) else a + b


def _multiply(a: Any, b: Any) -> Any:
    return apply(ops.MUL, a, b) if formulas.is_symbolic(a) or formulas.is_symbolic(b) else a * b


def or_both_nan(condition: Any, a: Any, b: Any) -> Any:
    return apply(ops.LOGICAL_OR, condition, apply(ops.LOGICAL_AND, apply(ops.ISNAN, a), apply(ops.ISNAN, b)))


def _is_infinity(side: Any) -> Operation:
    return lambda x: apply(ops.LOGICAL_AND, apply(ops.ISINF, x), apply(side, x, 0))


def _polyval(p: Any, x: Any) -> Any:
    """Apply Horner's rule. NumPy makes an array of the coefficients, so that Python's floats count as float64."""
    if not (isinstance(p, list | tuple) or (formulas.is_symbolic(p) and current().follows_library)):
        raise GraphError(f"polyval: expected a list or tuple of coefficients, got {type(p).__name__}. Use list(p).")
    coefficients = list(p)
    x = formulas.copy(x)
    result = formulas.full_like(x, 0)
    if coefficients:
        dtype = current().promotion.from_native(np.result_type(*(dtype_of(each).numpy for each in coefficients)))
        for coefficient in coefficients:
            result = apply(ops.ADD, apply(ops.MUL, result, x), astype(coefficient, dtype))
    return result


def imag(x: Any) -> Any:
    if kinds.is_tensor(current().kind_of(x)):
        raise GraphError("torch has no imaginary part for a real tensor. Use torch.zeros_like.")
    return current().as_array(current().typed_as_jax(np.imag, formulas.full_like(x, 0), x), like=x)


def _angle(z: Any, deg: Any = False) -> Any:
    result = apply(ops.ATAN2, 0, z)
    return apply(ops.MUL, result, 180 / math.pi) if deg else result


def _size(a: Any, axis: Any = None) -> int:
    if not current().follows_library:
        raise formulas.not_pointwise("numpy.size")
    shape = tuple(a.shape)
    axes = range(len(shape)) if axis is None else axis if isinstance(axis, tuple) else [axis]
    return math.prod(shape[formulas.axis_among(each, len(shape))] for each in axes)


def _as_type(x: Any) -> Any:
    return dtype_of(x).numpy if formulas.is_symbolic(x) else x


def _fix(x: Any) -> Any:
    return apply(ops.TRUNC, x) if formulas.is_float(x) else astype(x, dtype_of(x))


def _refuse_fill(a: Any, value: Any) -> None:
    raise GraphError(".fill cannot be fused. Write x[...] = value.")


UFUNCS: dict[str, Operation] = {
    "float_power": _float_power,
    "logaddexp2": special.logaddexp2,
    "ldexp": _ldexp,
    "frexp": special.frexp,
    "modf": _modf,
    "conjugate": _conjugate,
}
FUNCTIONS: dict[str, Operation] = {
    "isclose": _isclose,
    "sinc": lambda x: special.sinc(_with_fraction(x)),
    "isposinf": _is_infinity(ops.CMP_GT),
    "isneginf": _is_infinity(ops.CMP_LT),
    "fix": _fix,
    "polyval": _polyval,
    "real": _unchanged,
    "imag": lambda val: imag(val),
    "angle": _angle,
    "isreal": lambda x: formulas.full_like(x, True, DataType.BOOL),
    "iscomplex": lambda x: formulas.full_like(x, False, DataType.BOOL),
    "iscomplexobj": lambda x: False,
    "isrealobj": lambda x: True,
    "result_type": lambda *arrays_and_dtypes: np.result_type(*map(_as_type, arrays_and_dtypes)),
    "can_cast": lambda from_, to, casting="safe": np.can_cast(_as_type(from_), to, casting),
    "size": _size,
}
METHODS: dict[str, Operation] = {
    "conj": _conjugate_of_array,
    "conjugate": _conjugate_of_array,
    "fill": _refuse_fill,  # It writes in place, and must not be taken for `torch.fill`.
}

"""NumPy's spellings: ufuncs, the functions that dispatch on `__array_function__`, and array methods."""

import functools
import math
from typing import Any

import numpy as np

from pwgraph._dtypes import DataType
from pwgraph._errors import GraphError, suggestion
from pwgraph._fuse import operations as ops
from pwgraph._fuse.operations import Operation, apply, of, where
from pwgraph._fuse.tracer import ArrayProxy, current
from pwgraph._modes import PointwiseMode as M

_SAME_NAME = (
    "add sqrt floor ceil trunc sign copysign nextafter signbit isnan isinf isfinite logical_and logical_or logical_xor "
    "logical_not bitwise_and bitwise_or bitwise_xor exp expm1 log log1p log2 log10 logaddexp hypot erf sin cos tan "
    "sinh cosh tanh"
)
_OTHER_NAME = {
    "subtract": M.SUB,
    "multiply": M.MUL,
    "divide": M.DIV,
    "true_divide": M.DIV,
    "floor_divide": M.FLOOR_DIV,
    "remainder": M.FLOOR_MOD,
    "fmod": M.MOD,
    "negative": M.NEG,
    "positive": M.IDENTITY,
    "absolute": M.ABS,
    "minimum": M.MIN,
    "maximum": M.MAX,
    "equal": M.CMP_EQ,
    "not_equal": M.CMP_NEQ,
    "greater": M.CMP_GT,
    "greater_equal": M.CMP_GE,
    "less": M.CMP_LT,
    "less_equal": M.CMP_LE,
    "invert": M.BITWISE_INVERT,
    "left_shift": M.BITWISE_LEFT_SHIFT,
    "right_shift": M.BITWISE_RIGHT_SHIFT,
    "expit": M.SIGMOID_FWD,
    **{f"arc{name}": M(f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}


def _reciprocal(x: Any) -> Any:
    x = ops.astype(x, DataType.INT8) if ops.type_of(x) is DataType.BOOL else x
    return apply(M.RECIPROCAL, x) if ops.is_float(x) else where(abs(x) == 1, x, 0)


def _angle(numerator: float, denominator: float) -> Operation:
    """NumPy works the factor out in the array's precision."""

    def convert(x: Any) -> Any:
        x = ops.to_float(x)
        kind = np.float64 if ops.type_of(x) is DataType.FLOAT64 else np.float32
        return x * float(kind(numerator) / kind(denominator))

    return ops.single_rounding(convert)


def _heaviside(x: Any, at_zero: Any) -> Any:
    x = ops.astype(x, ops.common_type(M.ATAN2, x, at_zero))
    return where(x == 0, at_zero, apply(M.RELU_FWD, apply(M.SIGN, x)))


UFUNCS: dict[str, Operation] = {
    **{name: of(M(name)) for name in _SAME_NAME.split()},
    **{name: of(mode) for name, mode in _OTHER_NAME.items()},
    **dict.fromkeys(("deg2rad", "radians"), _angle(math.pi, 180)),
    **dict.fromkeys(("rad2deg", "degrees"), _angle(180, math.pi)),
    "power": ops.power,
    "square": ops.square,
    "reciprocal": _reciprocal,
    "rint": lambda x: apply(M.ROUND, ops.to_float(x)),
    "fabs": lambda x: abs(ops.to_float(x)),
    "exp2": lambda x: apply(M.POW, 2, ops.to_float(x)),
    "fmax": ops.ignoring_nan(M.MAX),
    "fmin": ops.ignoring_nan(M.MIN),
    "divmod": lambda x, y: (apply(M.FLOOR_DIV, x, y), apply(M.FLOOR_MOD, x, y)),
    "heaviside": _heaviside,
    "clip": ops.clip,
}


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    bounds = [min if a_min is None else a_min, max if a_max is None else a_max]
    a = ops.copy(a)  # NumPy makes an array of a number here, so its type counts
    element = ops.type_of(a).numpy
    if element.kind in "iu":  # a Python integer beyond the type's range is no bound
        low, high = bounds
        bounds[0] = None if type(low) is int and low < np.iinfo(element).min else low
        bounds[1] = None if type(high) is int and high > np.iinfo(element).max else high
    return _into(out, ops.clip(a, *bounds, nan_is_no_bound=current().is_pandas))


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        raise ops.not_pointwise("numpy.where with one argument")
    return where(condition, *choices)


def round_to(a: Any, decimals: int = 0, out: Any = None) -> Any:
    a = ops.to_float(a) if ops.type_of(a) is DataType.BOOL else a
    if decimals == 0 or (decimals > 0 and not ops.is_float(a)):
        return _into(out, apply(M.ROUND, a))
    scale = 10.0 ** abs(decimals)
    result = apply(M.ROUND, a * scale) / scale if decimals > 0 else apply(M.ROUND, a / scale) * scale
    return _into(out, result if ops.is_float(a) else ops.astype(result, ops.type_of(a)))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result = ops.astype(default, ops.common_type(M.BINARY_SELECT, *choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, choice, result)
    return result


def _named(dtype: Any) -> Any:
    return None if dtype is None else current().dialect.named(dtype)


def _expand_dims(a: Any, axis: Any) -> Any:
    new = axis if isinstance(axis, tuple | list) else [axis]
    rank = a.ndim + len(new)
    places = {ops.axis_among(x, rank) for x in new}
    return a[tuple(None if place in places else slice(None) for place in range(rank))]


def _into(out: Any, result: Any) -> Any:
    return result if out is None else current().write(out, result)


def _giving_array(function: Operation) -> Operation:
    @functools.wraps(function)
    def array(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        result._stays_array = True
        return result

    return array


def _astype(x: Any, dtype: Any, copy: bool = True) -> Any:
    return _like(x, (ops.astype if copy else ops.converted)(x, _named(dtype)))


def _like(x: Any, result: Any) -> Any:
    """A scalar's copy is a scalar, and an array's an array."""
    result._stays_array = isinstance(x, ArrayProxy) and not current().is_scalar(x)
    return result


FUNCTIONS: dict[str, Operation] = {
    "where": _where,
    "clip": _clip,
    "round": round_to,
    "around": round_to,
    "select": _select,
    "copy": ops.copy,
    "astype": _astype,
    "nan_to_num": lambda x, *, nan=0.0, posinf=None, neginf=None: ops.nan_to_num(x, nan, posinf, neginf),
    **dict.fromkeys(("zeros_like", "empty_like"), lambda a, dtype=None: ops.full_like(a, 0, _named(dtype))),
    "ones_like": lambda a, dtype=None: ops.full_like(a, 1, _named(dtype)),
    "full_like": lambda a, fill_value, dtype=None: ops.full_like(a, fill_value, _named(dtype)),
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "expand_dims": _expand_dims,
    "transpose": lambda a, axes=None: a.T if axes is None else a.permute(axes),
    "swapaxes": lambda a, axis1, axis2: a.swapaxes(axis1, axis2),
}
_MAKE_ARRAYS = ("where", "select", "copy", "zeros_like", "empty_like", "ones_like", "full_like")
FUNCTIONS |= {name: _giving_array(FUNCTIONS[name]) for name in _MAKE_ARRAYS}
METHODS: dict[str, Operation] = {
    "copy": lambda a: _like(a, ops.copy(a)),
    "astype": _astype,
    "clip": _clip,
    "round": round_to,
}


def _in_loop_types(ufunc: np.ufunc, operands: list[Any], dtype: Any, casting: Any) -> list[Any]:
    """`dtype=` names the result's type, not the operands'; and SciPy's ufuncs have fewer loops than NumPy's."""
    typed = [current().value(x).typed for x in operands]
    given = [type(x.number()) if x.weak and x.data_type is not DataType.BOOL else x.data_type.numpy for x in typed]
    wanted = (None,) * ufunc.nin + (None if dtype is None else _named(dtype).numpy,) * ufunc.nout
    try:
        loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=wanted, casting=casting)
    except TypeError as error:
        raise GraphError(f"{ufunc.__name__} has no type in the arrays' library: {error}") from None
    return [
        x if own.weak and loop[-1].kind == "b" else ops.astype(x, element)
        for x, own, element in zip(operands, typed, loop, strict=False)
    ]


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if method != "__call__":
        raise ops.not_pointwise(f"numpy.{name}.{method}")
    if name not in UFUNCS:
        raise ops.not_pointwise(f"numpy.{name}", suggestion(name, UFUNCS))
    outs, mask, element = options.pop("out", None), options.pop("where", True), options.pop("dtype", None)
    casting = options.pop("casting", "same_kind")
    if options or (mask is not True and not outs):
        given = f"{', '.join(options)}=" if options else "where= without out="
        raise GraphError(f"numpy.{name} cannot be fused with {given}. Leave it out.")
    operands = [current().lift(x) for x in inputs]
    if element is not None or ufunc is not getattr(np, name, None):
        operands = _in_loop_types(ufunc, operands, element, casting)
    found = UFUNCS[name](*operands)
    results = list(found) if isinstance(found, tuple) else [found]
    for slot, out in enumerate(outs or ()):
        if out is not None:
            write = functools.partial(current().write, any_kind=casting == "unsafe")
            result = results[slot] if mask is True else where(mask, write(ops.copy(out), results[slot]), out)
            results[slot] = write(out, result)
    return tuple(results) if isinstance(found, tuple) else results[0]


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    if name not in FUNCTIONS:
        raise ops.not_pointwise(f"numpy.{name}")
    return ops.call(f"numpy.{name}", FUNCTIONS[name], *map(current().lift, args), **kwargs)

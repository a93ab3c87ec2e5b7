"""NumPy's spellings: ufuncs, the functions that dispatch on `__array_function__`, and array methods."""

import functools
import inspect
import math
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType, is_swapped, scalar_dtype
from pwgraph._core.errors import GraphError, suggestion
from pwgraph._ir.promotion import sample_number
from pwgraph._ops import BY_NAME, ops
from pwgraph._spellings import formulas, jax_kinks, kinds, numpy_formulas, numpy_reductions, special
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation, apply, of, where

_NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default
"""NumPy's default for an option that it does not pass on. A wrapper that copies a signature may give it."""
_LARGER_FILL = "an array cannot be filled with a value of a larger shape. Use where, or broadcast the array first."


def _reciprocal(x: Any) -> Any:
    if not current().follows_library:
        return apply(ops.RECIPROCAL, x)
    x = formulas.astype(x, DataType.INT8) if formulas.dtype_of(x) is DataType.BOOL else x
    return apply(ops.RECIPROCAL, x) if formulas.is_float(x) else where(abs(x) == 1, x, 0)


def _angle(numerator: float, denominator: float) -> Operation:
    """Return a conversion of angles. NumPy works the factor out in the array's precision."""

    def convert(x: Any) -> Any:
        x = formulas.to_float(x)
        kind = np.float64 if formulas.dtype_of(x) is DataType.FLOAT64 else np.float32
        return x * float(kind(numerator) / kind(denominator))

    return formulas.single_rounding(convert)


def _power(x: Any, exponent: Any) -> Any:
    """Raise to a power. Unlike `**`, the ufunc takes no short cut for a bool, nor a square root of float16."""
    if not (current().follows_library and scalar_dtype(exponent)):
        return formulas.power(x, exponent)
    common = formulas.common_dtype(ops.POW, x, exponent)
    if exponent == 0.5 and common.itemsize == 2:
        return apply(ops.POW, x, exponent)
    return formulas.power(formulas.converted(x, common), exponent)


def _heaviside(x: Any, at_zero: Any) -> Any:
    x = formulas.astype(x, formulas.common_dtype(ops.ATAN2, x, at_zero))
    return where(x == 0, at_zero, apply(ops.RELU_FWD, apply(ops.SIGN, x)))


UFUNCS: dict[str, Operation] = {
    **{name: of(op) for op in BY_NAME.values() for name in op.spellings(op.numpy)},
    **dict.fromkeys(("deg2rad", "radians"), _angle(math.pi, 180)),
    **dict.fromkeys(("rad2deg", "degrees"), _angle(180, math.pi)),
    **numpy_formulas.UFUNCS,
    "power": _power,
    "square": formulas.square,
    "reciprocal": _reciprocal,
    "rint": lambda x: apply(ops.ROUND, formulas.to_float(x)),
    "fabs": lambda x: abs(formulas.to_float(x)),
    "fmax": formulas.ignoring_nan(ops.MAX),
    "fmin": formulas.ignoring_nan(ops.MIN),
    "divmod": lambda x, y: (apply(ops.FLOOR_DIV, x, y), apply(ops.FLOOR_MOD, x, y)),
    "heaviside": _heaviside,
    "clip": formulas.clip,
}
_OWN_TYPE_RULES = ("degrees", "float_power", "fmax", "fmin", "heaviside", "radians")
"""For `ml_dtypes`' types, the formulas of these would not find the type of NumPy's loop."""
UFUNC_NAMES = frozenset({*UFUNCS, *special.OF_SCIPY})


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    bounds = [min if a_min is None else a_min, max if a_max is None else a_max]
    if not current().follows_library:
        return _into(out, formulas.clip(a, *bounds))
    a = formulas.copy(a)  # NumPy makes an array of a number here, so its type counts
    dtype = formulas.dtype_of(a).numpy
    if dtype.kind in "iu":  # a Python integer beyond the type's range is no bound
        low, high = bounds
        bounds[0] = None if low.__class__ is int and low < np.iinfo(dtype).min else low
        bounds[1] = None if high.__class__ is int and high > np.iinfo(dtype).max else high
    if formulas.is_foreign_float(a):
        a, bounds = _for_clipping_foreign(a, bounds)
    if current().is_jax:
        return _into(out, jax_kinks.clip(a, *bounds))
    return _into(out, formulas.clip(a, *bounds))


def _for_clipping_foreign(a: Any, bounds: list[Any]) -> tuple[Any, list[Any]]:
    """With one bound NumPy calls `maximum` or `minimum`. With two it calls a ufunc that has only its own floats."""
    given = [bound for bound in bounds if bound is not None]
    if len(given) == 2:
        return formulas.astype(a, DataType.FLOAT32), bounds
    common = formulas.common_dtype(ops.MAX, a, *given)
    return a, [None if bound is None else formulas.astype(bound, common) for bound in bounds]


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        raise formulas.not_pointwise("numpy.where with one argument")
    return where(condition, *choices)


def _round_to_tenths(a: Any) -> Any:
    return a.round(1)


def round_to(a: Any, decimals: int = 0, out: Any = None) -> Any:
    if isinstance(decimals, np.integer):  # Its dtype has no say in the result's.
        decimals = decimals.item()
    if decimals == 0 and not current().follows_library:
        return _into(out, apply(ops.ROUND, a))
    a = formulas.to_float(a) if formulas.dtype_of(a) is DataType.BOOL else a
    if decimals == 0 or (decimals > 0 and not formulas.is_float(a)):
        return _into(out, apply(ops.ROUND, a))
    scale = 10.0 ** abs(decimals) if abs(decimals) < 309 else math.inf
    result = apply(ops.ROUND, a * scale) / scale if decimals > 0 else apply(ops.ROUND, a / scale) * scale
    result = current().typed_as_jax(_round_to_tenths, result, result)
    return _into(out, result if formulas.is_float(a) else formulas.astype(result, formulas.dtype_of(a)))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result = formulas.astype(default, formulas.common_dtype(ops.BINARY_SELECT, *choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        if formulas.is_foreign_float(result):  # `where` would take a Python float for a float32.
            choice = formulas.astype(choice, formulas.dtype_of(result))
        result = where(condition, choice, result)
    return result


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    fill = _fitted(fill_value, a)
    result = formulas.full_like(a, fill, _own_dtype(dtype))
    has_other_order = current().is_swapped(a) if dtype is None else is_swapped(dtype)
    return _within(a, current().in_byte_order(result, has_other_order), fill)


def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if formulas.is_foreign_float(x):
        return formulas.copy(x)
    fills = [_fitted(fill, x) for fill in (nan, posinf, neginf)]
    return _within(x, formulas.nan_to_num(x, *fills), *fills)


def _fitted(fill: Any, like: Any) -> Any:
    """Drop the further leading axes of size 1 that a value to fill an array with may have, as in an assignment."""
    context = current()
    while context.follows_library and fill is not None and context.rank_of(fill) > context.rank_of(like):
        fill = formulas.lifted(fill)
        if len(fill) != 1:
            raise GraphError(_LARGER_FILL)
        fill = fill[0]
    return fill


def _within(like: Any, result: Any, *fills: Any) -> Any:
    """Return the result, unless a value that it was filled with has made it larger than `like`."""
    if current().follows_library and any(fill is not None and current().rank_of(fill) for fill in fills):
        current().check_same_shape(like, result, _LARGER_FILL)
    return result


def _own_dtype(dtype: Any) -> Any:
    """Return the `DataType` for one of the library's dtypes, and None for None."""
    return None if dtype is None else current().promotion.from_native(dtype)


def _into(out: Any, result: Any) -> Any:
    return result if out is None else formulas.write_out(out, result)


def _giving_array(function: Operation) -> Operation:
    @functools.wraps(function)
    def array(*args: Any, **kwargs: Any) -> Any:
        return current().as_array(function(*args, **kwargs))

    return array


def astype(x: Any, dtype: Any, copy: bool = True) -> Any:
    context, target = current(), current().promotion.from_native(dtype)
    is_dask = kinds.is_dask(context.kind_of(x))  # It returns its operand whatever `copy` says.
    if (is_dask or not copy) and has_dtype(x, dtype):
        return x if is_dask else context.unchanged(x)
    return context.as_array(context.in_byte_order(formulas.astype(x, target), is_swapped(dtype)), like=x)


def has_dtype(x: Any, dtype: Any) -> bool:
    """Return whether an operand has one of the library's dtypes, byte order included."""
    return formulas.dtype_of(x) is _own_dtype(dtype) and current().is_swapped(x) == is_swapped(dtype)


FUNCTIONS: dict[str, Operation] = {
    **numpy_reductions.FUNCTIONS,
    **numpy_formulas.FUNCTIONS,
    "where": _where,
    "clip": _clip,
    "round": round_to,
    "around": round_to,
    "select": _select,
    "copy": formulas.copy,
    "astype": astype,
    "nan_to_num": _nan_to_num,
    **dict.fromkeys(("zeros_like", "empty_like"), lambda a, dtype=None: _full_like(a, 0, dtype)),
    "ones_like": lambda a, dtype=None: _full_like(a, 1, dtype),
    "full_like": _full_like,
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
}
_NEED_SHAPES = ("shape", "ndim")
_MAKE_ARRAYS = ("where", "select", "copy", "zeros_like", "empty_like", "ones_like", "full_like")
FUNCTIONS |= {name: _giving_array(FUNCTIONS[name]) for name in _MAKE_ARRAYS}
METHODS: dict[str, Operation] = {
    **numpy_reductions.METHODS,
    **numpy_formulas.METHODS,
    "copy": lambda a: current().as_array(formulas.copy(a), like=a),
    "astype": astype,
    "clip": _clip,
    "round": round_to,
}


def _in_loop_types(ufunc: np.ufunc, operands: list[Any], dtype: Any, casting: Any) -> list[Any]:
    """Cast operands for the loop that a ufunc picks. `dtype=` names the result's type, and SciPy has fewer loops."""
    typed = [current().type_of(x) for x in operands]
    given = [type(sample_number(x)) if x.weak and x.dtype is not DataType.BOOL else x.dtype.numpy for x in typed]
    wanted = (None,) * ufunc.nin + (None if dtype is None else _own_dtype(dtype).numpy,) * ufunc.nout
    try:
        loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=wanted, casting=casting)
    except TypeError as error:
        raise GraphError(f"{ufunc.__name__} has no type in the arrays' library: {error}") from None
    return [
        x if own.weak and loop[-1].kind == "b" else formulas.astype(x, dtype)
        for x, own, dtype in zip(operands, typed, loop, strict=False)
    ]


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if method == "reduce" and name in numpy_reductions.OF_UFUNC:
        named = {key: value[0] if key == "out" else value for key, value in options.items() if value is not None}
        function = numpy_reductions.FUNCTIONS[numpy_reductions.OF_UFUNC[name]]
        return formulas.call(f"numpy.{name}.reduce", function, *inputs, **named | {"axis": options.get("axis", 0)})
    if method != "__call__":
        raise formulas.not_pointwise(f"numpy.{name}.{method}")
    formula = UFUNCS.get(name) or special.OF_SCIPY.get(name)
    if formula is None:
        raise formulas.not_pointwise(f"numpy.{name}", suggestion(name, UFUNCS))
    outs, mask, dtype = options.pop("out", None), options.pop("where", True), options.pop("dtype", None)
    casting = options.pop("casting", "same_kind")
    if options or (mask is not True and not outs):
        given = f"{', '.join(options)}=" if options else "where= without out="
        raise GraphError(f"numpy.{name} cannot be fused with {given}. Leave it out.")
    if outs:
        current().check_writes()
        if len(outs) > 1 and current().is_same_array(*outs):
            raise GraphError(f"numpy.{name} cannot write both results to one array. Pass two arrays as out.")
    operands = [current().lift(x) for x in inputs]
    is_scipys = ufunc is not getattr(np, name, None) and current().follows_library
    if dtype is not None or is_scipys or (name in _OWN_TYPE_RULES and any(map(formulas.is_foreign_float, operands))):
        operands = _in_loop_types(ufunc, operands, dtype, casting)
    found = formula(*operands)
    results = list(found) if isinstance(found, tuple) else [found]
    for slot, out in enumerate(outs or ()):
        if out is not None:
            result, any_kind = results[slot], casting == "unsafe"
            if mask is not True:
                result = where(mask, current().write(formulas.copy(out), result, any_kind), out)
            results[slot] = formulas.write_out(out, result, any_kind)
    return tuple(results) if isinstance(found, tuple) else results[0]


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    if name not in FUNCTIONS or (name in _NEED_SHAPES and not current().follows_library):
        raise formulas.not_pointwise(f"numpy.{name}")
    if kwargs.get("out") is not None:
        current().check_writes()
    args, kwargs = given_arguments(args, kwargs)
    return formulas.call(f"numpy.{name}", FUNCTIONS[name], *map(current().lift, args), **kwargs)


def given_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments of one of NumPy's functions, without those that stand for no value."""
    while args and args[-1] is _NOT_GIVEN:
        args = args[:-1]
    return args, {key: value for key, value in kwargs.items() if value is not _NOT_GIVEN}

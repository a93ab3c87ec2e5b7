"""Where pandas, xarray and numpy.ma depart from NumPy within a fused function."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pwgraph._core.dtypes import KIND, DataType, Kind, is_python_number, number_dtype
from pwgraph._core.errors import GraphError
from pwgraph._fuse import mixing, numpy_views
from pwgraph._fuse.indexing import current, holds_exactly, rank_of
from pwgraph._fuse.labels import named_after_first
from pwgraph._fuse.subclasses import check_function
from pwgraph._fuse.values import Labels
from pwgraph._ops import Op, ops
from pwgraph._spellings import formulas
from pwgraph._spellings import numpy as numpy_spellings
from pwgraph._spellings.formulas import apply
from pwgraph._spellings.symbolic import apply_operator


def _divides_by_nothing(a: Any, b: Any) -> Any:
    a, b = (formulas.astype(abs(x), DataType.FLOAT64) for x in (a, b))
    return apply(ops.CMP_GE, apply(ops.MUL, a, sys.float_info.min), b)


_OUTSIDE_DOMAIN: dict[str, Callable[..., Any]] = {
    "sqrt": lambda x: apply(ops.CMP_LT, x, 0),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: apply(ops.CMP_LE, x, 0)),
    **dict.fromkeys(("arcsin", "arccos"), lambda x: apply(ops.CMP_GT, abs(x), 1)),
    "arccosh": lambda x: apply(ops.CMP_LT, x, 1),
    "arctanh": lambda x: apply(ops.CMP_GT, abs(x), 1 - 1e-15),
    "divide": _divides_by_nothing,
    "floor_divide": _divides_by_nothing,
    "remainder": _divides_by_nothing,
    "fmod": _divides_by_nothing,
}
"""The ufuncs whose results numpy.ma masks, and where it does."""
_BITWISE = (ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR)
_DIVISIONS = (ops.DIV, ops.FLOOR_DIV, ops.FLOOR_MOD)
_MASKED_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.FLOOR_DIV, ops.POW)


def _any_has(name: str, operands: Sequence[Any]) -> bool:
    return any(hasattr(current().kind_of(x), name) for x in operands)


def is_pandas(*operands: Any) -> bool:
    return _any_has("iloc", operands)


def is_masked(*operands: Any) -> bool:
    return _any_has("filled", operands)


def _has_masks(*operands: Any) -> bool:
    """Return whether numpy.ma would do the work, for whole arrays or for the chunks of a Dask array."""
    recording = current()
    lazy = [recording.value(x) for x in operands if hasattr(recording.kind_of(x), "dask") and rank_of(x)]
    positions = sorted({position for x in lazy for position in x.leaves})
    return is_masked(*operands) or bool(lazy and recording.leaves.ask(_have_masked_chunks, *positions))


def _have_masked_chunks(*arrays: Any) -> bool:
    return any(np.ma.isMaskedArray(getattr(x, "_meta", x)) for x in arrays)


def _mask(result: Any, condition: Any) -> None:
    """Note that whatever is computed from a result is masked where a condition holds."""
    recording = current()
    recording.notes.setdefault("invalid", []).append((recording.value(result), recording.value(condition)))


def operator(op: Op, *operands: Any, in_place: bool = False) -> Any:
    if op is ops.MUL and any(issubclass(type(x), list | tuple) for x in operands):
        _check_not_repetition(*operands)
    if op is ops.POW and _is_bool_scalar(operands[0]):  # Only an array's power takes the short cut of `square`.
        operands = formulas.converted(operands[0], formulas.common_dtype(op, *operands)), operands[1]
    if len(operands) == 2 and mixing.torch_leaves_to_numpy(*operands):
        return mixing.operator_by_numpy(op, *operands)
    if not current().has_own_operators:
        return apply_operator(op, *operands)
    if is_pandas(*operands):  # pandas ignores the dtype of a NumPy scalar, and `&` with a bool gives a bool.
        result = apply_operator(
            op, *[x.item() if not formulas.is_symbolic(x) and isinstance(x, np.generic) else x for x in operands]
        )
        is_logical = op in _BITWISE and formulas.dtype_of(operands[0]) is DataType.BOOL
        return formulas.converted(result, DataType.BOOL) if is_logical else result
    if not _has_masks(*operands):
        return apply_operator(op, *operands)
    if (op in _MASKED_ARITHMETIC or op.rule.by_value) and not in_place and is_masked(*operands):
        # numpy.ma makes an array of a number. Dask declares the type that unmasked chunks would have.
        operands = tuple(number_dtype(x).numpy.type(x) if is_python_number(x) else x for x in operands)
    result = apply_operator(op, *operands)
    if op in _DIVISIONS:
        _mask(result, _divides_by_nothing(*operands))
    if op is ops.POW or (op in (ops.DIV, ops.FLOOR_DIV) and not in_place):
        _mask(result, apply(ops.LOGICAL_NOT, apply(ops.ISFINITE, result)))
    return result


def _is_bool_scalar(x: Any) -> bool:
    return formulas.is_symbolic(x) and current().is_scalar(x) and formulas.dtype_of(x) is DataType.BOOL


def _check_not_repetition(*operands: Any) -> None:
    if any(formulas.is_symbolic(x) and current().is_scalar(x) for x in operands):
        raise GraphError(
            "a list or tuple times a NumPy scalar is repeated, which needs the scalar's value. To multiply its items, "
            "make it an array first."
        )


def equality(op: Op, x: Any, other: Any) -> Any:
    """`==` or `!=` with None or a string. NumPy and the libraries that are built on it compare each element."""
    kind, answer = x._value.kind or np.ndarray, op is ops.CMP_NEQ
    if not (issubclass(kind, np.ndarray) or Labels.are_on(kind) or hasattr(kind, "dask")):
        return NotImplemented
    if other is None and current().is_scalar(x):
        return answer
    if kind is np.ndarray and not rank_of(x):
        return np.bool_(answer)
    result = formulas.full_like(x, answer, DataType.BOOL)
    if kind is np.ndarray and not x._value.selection:
        current().notes["truth", result._value] = answer
    return result


def known_truth(x: Any) -> bool | None:
    """Return the truth of such a comparison if it has one element, and None for any other array."""
    recording = current()
    answer: bool | None = recording.notes.get(("truth", recording.value(x)))
    return answer if answer is not None and recording.ask_shapes(math.prod, x) == 1 else None


def in_place(op: Op, x: Any, other: Any) -> Any:
    recording, kind = current(), x._value.kind
    kinds = [each for each in (kind, recording.kind_of(other)) if hasattr(each, "ndim") and hasattr(each, "__add__")]
    is_index = hasattr(kind, "get_loc")
    if (
        is_index
        or recording.is_scalar(x)
        or (x._value.is_tensor and kinds[-1] is np.ndarray and mixing.torch_leaves_to_numpy(other))
        or any(not hasattr(each, "__iadd__") and not issubclass(each, np.generic) for each in kinds)
    ):
        # NumPy's scalars, pandas' Index, JAX and Dask have no writes, so `x += y` means `x = x + y`.
        return operator(op, x, other)
    result = operator(op, x, other, in_place=True)
    old, new = x._value.type.dtype, result._value.type.dtype
    if hasattr(kind, "iloc") and new is not old:
        if id(x) in recording.positions:
            label = recording.labels[recording.positions[id(x)]]
            raise GraphError(
                f"pandas would change the type of {label!r} from {old} to {new} here. "
                "Return the result, or cast the operand first."
            )
        x._value = result._value
        return x
    return recording.write(x, result)


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any], is_operator: bool = False
) -> Any:
    if method == "outer" and not options:
        first, second = map(numpy_views.plain, inputs)
        return call_ufunc(ufunc, "__call__", (first[..., *[None] * rank_of(second)], second), options)
    if is_operator and ufunc is np.divide and not options and mixing.torch_leaves_to_numpy(*inputs):
        return mixing.operator_by_numpy(ops.DIV, *map(current().lift, inputs))
    outside_domain = _OUTSIDE_DOMAIN.get(ufunc.__name__) if method == "__call__" and _has_masks(*inputs) else None
    condition = outside_domain and outside_domain(*map(current().lift, inputs))
    has_out = "out" in options
    result = mixing.by_ufunc(lambda: numpy_spellings.call_ufunc(ufunc, method, inputs, options), inputs, is_operator)
    if outside_domain:
        _mask(result, condition)
    if (
        method == "__call__"
        and len(inputs) > 1
        and not has_out
        and (_any_has("dims", inputs) or _any_has("iloc", inputs))
    ):
        is_named = _any_has("dims", inputs) and _keeps_name()
        for each in result if isinstance(result, tuple) else [result]:
            named_after_first(current(), each, inputs, is_named)
    return result


def _keeps_name() -> bool:
    """Return whether xarray's ufuncs and `clip` give a result the name and attributes of their first operand."""
    return bool(current().leaves.ask(lambda: sys.modules["xarray"].get_options()["keep_attrs"] is not False))


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return mixing.by_function(lambda: _call_function(function, args, kwargs), function, (*args, *kwargs.values()))


def _call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    recording = current()
    if function in (np.where, np.select) and _any_has("dims", args) and _have_several_dims(args):
        raise GraphError("numpy.where ignores the names of xarray's dimensions. Use pwgraph.where or x.where().")
    name = function.__name__
    check_function(function, [recording.kind_of(x) for x in (*args[:1], kwargs.get("a"))])
    if function is np.clip and args and _any_has("dims", (*args[1:], *kwargs.values())):
        return _clip_by_position(*args, **kwargs)
    if function is np.clip and args and is_pandas(args[0]):
        return formulas.call("numpy.clip", clip, *map(recording.lift, args), **kwargs)
    if name in numpy_views.FUNCTIONS and getattr(np, name) is function:
        return formulas.call(f"numpy.{name}", numpy_views.FUNCTIONS[name], *args, **kwargs)
    result = numpy_spellings.call_function(function, args, kwargs)
    if function in (np.where, np.select) and "invalid" in recording.notes:  # These read the data, and not the masks.
        recording.notes["invalid"].append((recording.value(result), None))
    return result


def _have_several_dims(operands: Sequence[Any]) -> bool:
    lifted = [x for x in map(current().lift, operands) if formulas.is_symbolic(x)]
    positions = sorted({position for x in lifted for position in x._value.leaves})
    return bool(
        current().leaves.ask(lambda *arrays: len({getattr(x, "dims", ()) for x in arrays} - {()}) > 1, *positions)
    )


def _clip_by_position(a: Any, *others: Any, **options: Any) -> Any:
    """`np.clip` makes a plain array of its first operand, so the result has the labels of its bounds."""
    bounds = [*others[:2], *(x for key, x in options.items() if key != "out")]
    if _any_has("dims", [a]) and _have_several_dims([a, *bounds]):
        raise GraphError("numpy.clip ignores the names of its first operand's dimensions. Use x.clip().")
    result = numpy_spellings.call_function(np.clip, (a, *others), options)
    has_out = len(others) > 2 or "out" in options
    return result if has_out else named_after_first(current(), result, (*bounds, a), _keeps_name())


def where(x: Any, condition: Any, other: Any = np.nan) -> Any:
    """Return `x` where the condition holds, as the method of torch, pandas and xarray does."""
    dtype = formulas.dtype_of(x)
    if is_pandas(x):
        if rank_of(x) == 2 and 1 in (rank_of(condition), rank_of(other)):
            raise GraphError("DataFrame.where runs a Series along the rows, which cannot be fused. Pass a DataFrame.")
        if KIND[dtype] is Kind.INTEGER and not formulas.is_symbolic(other) and not rank_of(other):
            other = int(other) if holds_exactly(dtype, other) else other  # pandas keeps the dtype if it can.
        other = _untyped(other) if is_python_number(other) else other
    return named_after_first(current(), formulas.where(condition, x, other), (x, condition, other))


def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    """The method of pandas and xarray. pandas takes two numbers in either order, and ignores their dtypes."""
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if is_pandas(a):
        low, high = _bound(low), _bound(high)
        if all(x is not None and not rank_of(x) for x in (low, high)):
            low, high = _ordered(low, high)
    result = numpy_spellings.METHODS["clip"](a, low, high, out)
    return (
        named_after_first(current(), result, (a, low, high), is_pandas(a) or _keeps_name()) if out is None else result
    )


def _bound(x: Any) -> Any:
    """To pandas, a NaN is no bound."""
    x = _untyped(x)
    return None if not formulas.is_symbolic(x) and isinstance(x, float) and x != x else x


def _untyped(x: Any) -> Any:
    """Return a Python number for a NumPy scalar or for a number of a subclass, and anything else as it is."""
    is_typed = not formulas.is_symbolic(x) and isinstance(x, int | float | np.generic)
    return x if not is_typed or x.__class__ in (bool, int, float) else np.asarray(x).item()


def _ordered(low: Any, high: Any) -> tuple[Any, Any]:
    if not (formulas.is_symbolic(low) or formulas.is_symbolic(high)):
        return (high, low) if high < low else (low, high)
    if not all(current().is_scalar(x) for x in (low, high) if formulas.is_symbolic(x)):
        return low, high  # A 0-d array is no number to pandas.
    is_reversed = apply(ops.CMP_LT, high, low)
    return formulas.where(is_reversed, high, low), formulas.where(is_reversed, low, high)

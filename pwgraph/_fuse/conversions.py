"""`np.asarray` and its kin, and bit casts, on stand-ins."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pwgraph._core.dtypes import KIND, DataType, Kind, is_swapped
from pwgraph._core.errors import GraphError
from pwgraph._fuse import indexing, joining, mixing
from pwgraph._fuse.indexing import current, rank_of
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.wrappers.held import has_wrapper, is_held
from pwgraph._ir.promotion import NUMPY_PROMOTION
from pwgraph._spellings import formulas
from pwgraph._spellings.formulas import Operation
from pwgraph._spellings.numpy import has_dtype


def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Any:
    recording = current()
    if recording.promotion is not NUMPY_PROMOTION:
        raise GraphError("a tensor or a JAX array cannot become a NumPy array in a fused function. Convert it outside.")
    order = order and str(order).upper()
    if order not in (None, "K", "A", "C"):
        raise formulas.not_pointwise(f"order={order!r}")
    given = object
    if type(object) not in STAND_IN_CLASSES:
        given = joining.stack([_array(x, dtype) if _holds_stand_in(x) else np.asarray(x, dtype) for x in object])
    x = as_ndarray(given, subok)
    if dtype is not None and not has_dtype(x, dtype):
        x = recording.in_byte_order(formulas.astype(x, recording.promotion.from_native(dtype)), is_swapped(dtype))
    if copy is False and (x is not object or order == "C"):
        raise formulas.not_pointwise("copy=False, where a copy may be needed,")
    if copy or recording.is_scalar(x):
        x = recording.as_array(formulas.copy(x))
    x = recording.contiguous(x) if order == "C" else x
    return x[(None,) * (ndmin - rank_of(x))] if ndmin > rank_of(x) else x


def as_ndarray(x: Any, subok: bool) -> Any:
    recording, kind = current(), x._value.kind or np.ndarray
    if kind is np.ndarray or (subok and issubclass(kind, np.ndarray)):
        return x
    position = recording.leaf_position(x)
    if position is None or recording.written or recording.aliased:
        raise GraphError(
            f"only an argument can go from {kind.__name__} to a NumPy array, and only before any write. "
            "Convert the arguments first."
        )
    return recording.leaf_view(position, _converted, None, ".__array__()")


def _converted(array: Any, _: object) -> Any:
    return np.asarray(array)


def _holds_stand_in(value: Any) -> bool:
    is_sequence = issubclass(type(value), list | tuple)
    return any(map(_holds_stand_in, value)) if is_sequence else type(value) in STAND_IN_CLASSES or is_held(value)


def _substitute(function: Any, fused: Operation) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        operands = (*args[:1], *kwargs.values())
        if not _holds_stand_in(operands):
            return function(*args, **kwargs)
        if has_wrapper(operands):
            return current().within(current().wrapping().by_library, function, args, kwargs)
        return current().run(formulas.call, f"numpy.{function.__name__}", fused, *args, **kwargs)

    return call


def _scalar(kind: type) -> Operation:
    """`np.float32(x)` gives a scalar for a 0-d array, and does not copy an array that has the type."""
    convert = mixing.converting_operands(formulas.astype)
    return lambda x: (
        _array(x, kind, copy=None, subok=True) if type(x) not in STAND_IN_CLASSES or rank_of(x) else convert(x, kind)
    )


_FUSED: dict[Any, Operation] = {
    np.array: _array,
    np.asarray: lambda a, dtype=None, order=None, *, copy=None: _array(a, dtype, copy=copy, order=order),
    np.asanyarray: lambda a, dtype=None, order=None, *, copy=None: _array(a, dtype, copy=copy, order=order, subok=True),
    np.ascontiguousarray: lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1),
    **{np.dtype(code).type: _scalar(np.dtype(code).type) for code in "?bBhHiIlLqQefd"},
}
SUBSTITUTES = {id(function): _substitute(function, fused) for function, fused in _FUSED.items()}
"""By the id of NumPy's function, as what a body calls need not be hashable."""


def set_item(x: Any, index: Any, value: Any) -> None:
    """NumPy converts a list straight to the dtype of the array that it is assigned to."""
    if issubclass(type(value), list | tuple) and current().promotion is NUMPY_PROMOTION:
        dtype = formulas.dtype_of(x).numpy
        value = _array(value, dtype) if _holds_stand_in(value) else np.array(value, dtype)
    indexing.set_item(x, index, value)


def bit_cast(x: Any, dtype: Any) -> Any:
    recording = current()
    x._value.check_whole("a view of")
    position = recording.leaf_position(x)
    own, target = formulas.dtype_of(x), recording.promotion.from_native(dtype)
    if has_dtype(x, dtype):
        return indexing.detach(x) if x._value.is_tensor else recording.unchanged(x)
    if position is not None:
        return recording.leaf_view(position, _viewed_as, dtype, f".view({'swapped ' * is_swapped(dtype)}{target})")
    if x._value.is_swapped or is_swapped(dtype):
        raise GraphError("a result can be viewed as another type only in the machine's byte order. Do it outside.")
    if own.itemsize != target.itemsize or KIND[target] is Kind.BOOL:
        raise GraphError(
            f"a result of {own} cannot be viewed as {target}. Take a type of the same width, but not bool."
        )
    source = formulas.astype(x, DataType.UINT8) if own is DataType.BOOL else x
    result = recording.as_array(recording.new(recording.memo[Memo.bitcast, recording.value(source), target]), like=x)
    recording.may_share(result, x)
    return result


def _viewed_as(array: Any, dtype: Any) -> Any:
    return array.view(dtype)

"""NumPy's masked arrays. The kernel computes the mask too, and the data that numpy.ma leaves beneath it."""

import copy
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pwgraph._adapters.masked import masked_like
from pwgraph._core.dtypes import DataType, is_python_number
from pwgraph._fuse.indexing import current, rank_of
from pwgraph._fuse.wrappers.families import FusedFamily, Pending, saved_attributes
from pwgraph._fuse.wrappers.operations import COMPARISONS, Operation, Spelling
from pwgraph._fuse.wrappers.samples import is_numpy_operand, plain_sample, tried
from pwgraph._spellings import formulas

_ARITHMETIC, _QUOTIENTS = ("add", "sub", "mul"), ("truediv", "floordiv")
_DIVISIONS = ("divide", "floor_divide", "remainder", "fmod", "mod")
_OUTSIDE_DOMAIN: dict[str, tuple[Callable[[Any], Any], int]] = {
    "sqrt": (lambda x: x < 0, 0),
    **dict.fromkeys(("log", "log2", "log10"), (lambda x: x <= 0, 1)),
    "tan": (lambda x: None, 0),  # No float is near enough to a pole.
    **dict.fromkeys(("arcsin", "arccos"), (lambda x: (x > 1) | (x < -1), 0)),
    "arccosh": (lambda x: x < 1, 1),
    "arctanh": (lambda x: (x > 1 - 1e-15) | (x < 1e-15 - 1), 0),
}
"""For the ufuncs of one operand whose results numpy.ma masks, where it does so, and the number that it puts there."""


class Masked(Pending):
    def __init__(self, like: Any, parts: Sequence[Any], shrinks: bool = False) -> None:
        """`like` has its class, fill value and hardness. With `shrinks`, a mask that hides nothing becomes `nomask`."""
        self.kind, self.parts = type(like), tuple(parts)
        self.data, self.mask = parts[0], parts[1] if parts[1:] else None
        self.sample = np.ones((1,) * rank_of(self.data), self.data.dtype).view(self.kind)
        _take_options(self.sample, like)
        if self.mask is not None and not shrinks:
            self.sample._mask = np.zeros(self.sample.shape, bool)

    def builder(self, arguments: Sequence[Any]) -> Callable[..., Any]:
        return functools.partial(_built, self.sample)

    def with_parts(self, parts: Sequence[Any]) -> Pending:
        return Masked(self.sample, parts, self.sample.mask is np.ma.nomask)


def _take_options(array: Any, like: Any) -> None:
    """Give an array the attributes of another, but no mask and its own copy of the fill value."""
    vars(array).update(vars(like), _mask=np.ma.nomask, _fill_value=copy.copy(like._fill_value))


def _built(sample: Any, arguments: Sequence[Any], data: Any, mask: Any = None) -> Any:
    result = data.view(type(sample))
    _take_options(result, sample)
    if mask is not None and (sample.mask is not np.ma.nomask or mask.any()):
        result._mask = mask
    return result


class MaskedFamily(FusedFamily):
    def arrays(self, wrapper: Any) -> tuple[Any, ...] | None:
        return None if wrapper is np.ma.masked else tuple(self.memory(wrapper))

    def pending(self, wrapper: Any, parts: Sequence[Any]) -> Pending:
        return Masked(wrapper, parts)

    def apply(self, operation: Operation, operands: Sequence[Any]) -> Any:
        if operation.spelling is Spelling.IN_PLACE or not all(map(_is_operand, operands)):
            return None
        data = [x.data if type(x) is Masked else x for x in operands]
        masks = [x.mask for x in operands if type(x) is Masked]
        if operation.spelling is Spelling.PWGRAPH:
            result, samples = operation(*data), [x.sample for x in operands if type(x) is Masked]
            like = masked_like(np.ones(1, result.dtype), np.ma.nomask, samples)
            return _result(like, result, _union(False, *masks), shrinks=False)
        sample = tried(operation, [x.sample if type(x) is Masked else plain_sample(x) for x in operands])
        if isinstance(sample, tuple):
            return tuple(_like(each, x, _union(*masks)) for each, x in zip(sample, operation(*data), strict=True))
        if not (np.ma.isMaskedArray(sample) and sample.ndim):  # The class of one element depends on its mask.
            return None
        found = _computed(operation, operands, data, _union(*masks), sample)
        return found and _like(sample, *found)

    def signature(self, arguments: Sequence[Any]) -> Any:
        if any(x._optinfo or type(x) is not np.ma.MaskedArray for x in arguments):
            return None
        return [(x._baseclass, x._mask is np.ma.nomask, x._hardmask, _exactly(x._fill_value)) for x in arguments]

    def memory(self, wrapper: Any) -> list[Any]:
        mask = np.ma.getmask(wrapper)
        return [wrapper.data] if mask is np.ma.nomask else [wrapper.data, mask]

    def save(self, wrapper: Any) -> Callable[[], None]:
        arrays = [*self.memory(wrapper), wrapper._fill_value]
        copies = [(x, x.copy()) for x in arrays if isinstance(x, np.ndarray) and x.flags.writeable]
        restore_attributes = saved_attributes(wrapper)

        def restore() -> None:
            for array, before in copies:
                array[...] = before
            restore_attributes()

        return restore

    def overwrite(self, wrapper: Any, result: Any, where: Any) -> None:
        is_hidden = np.ma.getmask(wrapper) | np.ma.getmask(result)
        np.copyto(wrapper.data, np.ma.getdata(result), "unsafe", np.asarray(where) & ~is_hidden)


FAMILY = MaskedFamily()


def _exactly(fill_value: Any) -> Any:
    return None if fill_value is None else (np.asarray(fill_value).dtype, np.asarray(fill_value).tobytes())


def _is_operand(x: Any) -> bool:
    return type(x) is Masked or is_numpy_operand(x)


def _like(sample: Any, data: Any, mask: Any) -> Masked | None:
    """Return a result like the library's on the samples. Theirs hide nothing, so they show if its mask shrinks."""
    if mask is None and sample.mask is not np.ma.nomask:
        mask = False
    return _result(sample, data, mask, sample.mask is np.ma.nomask) if data.dtype == sample.dtype else None


def _result(like: Any, data: Any, mask: Any, shrinks: bool) -> Masked:
    return Masked(like, [data] if mask is None else [data, formulas.full_like(data, mask, DataType.BOOL)], shrinks)


def _union(*masks: Any) -> Any:
    found = [x for x in masks if x is not None]
    return functools.reduce(operator.or_, found) if found else None


def _beneath(mask: Any, hidden: Any, data: Any) -> Any:
    """Return data that has other values where it is masked."""
    if mask is None:
        return data
    return formulas.where(mask, formulas.astype(hidden, formulas.dtype_of(data)), data)


def _computed(operation: Operation, operands: Sequence[Any], data: list[Any], mask: Any, sample: Any) -> Any:
    """Return the data and the mask of a result, or None."""
    name = operation.name
    if operation.spelling is Spelling.METHOD:
        return (operation(*data), mask) if name in _METHODS and operation.through(_METHODS[name], data) else None
    if operation.spelling is Spelling.OPERATOR and name in (*_ARITHMETIC, *_QUOTIENTS, *COMPARISONS, "pow"):
        a, b = (current().lift(np.asarray(x)) if isinstance(x, list | tuple) else current().lift(x) for x in data)
        if name == "pow":
            return _power(a, b, mask, sample)
        a, b = (np.asarray(x)[()] if is_python_number(x) else x for x in (a, b))  # numpy.ma gives a number a dtype.
        result = operation(a, b)
        if name in _QUOTIENTS:
            return _quotient(a, b, result, mask)
        if name in ("eq", "ne") and mask is not None:  # Two masked elements are equal.
            own = [x.mask if type(x) is Masked and x.mask is not None else False for x in operands]
            return _beneath(mask, operation(*own), result), mask
        return (_beneath(mask, a, result) if name in _ARITHMETIC else result), mask
    result, outside, hidden = operation(*data), None, 1
    if name in _DIVISIONS:
        outside = _divides_by_nothing(*data[:2])
    elif name in _OUTSIDE_DOMAIN:
        is_outside, hidden = _OUTSIDE_DOMAIN[name]
        outside = _union(is_outside(data[0]), mask)
    return _beneath(outside, hidden, result), _union(mask, outside)


def _divides_by_nothing(a: Any, b: Any) -> Any:
    a, b = (formulas.astype(abs(formulas.lifted(x)), DataType.FLOAT64) for x in (a, b))
    return a * sys.float_info.min >= b


def _quotient(a: Any, b: Any, result: Any, mask: Any) -> tuple[Any, Any]:
    """numpy.ma clears the masked elements, and then adds `mask * a` to all."""
    mask = _union(~np.isfinite(result), mask, _divides_by_nothing(a, b))
    result, hidden = _beneath(mask, 0, result), mask * a
    return (result + hidden if np.can_cast(hidden.dtype, result.dtype) else result), mask


def _power(a: Any, b: Any, mask: Any, sample: Any) -> tuple[Any, Any]:
    """A number as the exponent has a say in the dtype, but keeps its short cut."""
    a = formulas.astype(a, sample.dtype)
    result = _beneath(mask, a, np.power(a, b))
    if not formulas.is_float(result):
        return result, mask
    with np.errstate(all="ignore"):
        fill_value = np.asarray(sample.copy().fill_value).astype(sample.dtype)[()]
    is_invalid = ~np.isfinite(result)
    return _beneath(is_invalid, fill_value, result), _union(mask, is_invalid)


_METHODS: dict[str, Any] = {
    "astype": lambda x, dtype: True,
    "round": lambda x, decimals=0: formulas.is_float(x),
    "clip": lambda x, min=None, max=None: min is not None or max is not None,
}
"""Each takes the arguments with which a method is fused, and says whether it is."""

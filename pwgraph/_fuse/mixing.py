"""Where NumPy converts another library's array and does the work itself, so that NumPy's rules apply from there on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from types import FrameType
from typing import Any

import numpy as np

from pwgraph._fuse.callees import callee_in
from pwgraph._fuse.indexing import current
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.values import Value
from pwgraph._fuse.wrappers.operations import UFUNC_OF_OPERATOR
from pwgraph._ir.promotion import NUMPY_PROMOTION
from pwgraph._ops import Op, ops
from pwgraph._spellings import formulas, kinds
from pwgraph._spellings import torch as torch_spellings

_OF_OPERATORS = frozenset(ufunc for ufunc in UFUNC_OF_OPERATOR.values() if ufunc.nin == 2)
_CALL_METHODS = frozenset(
    {np.sum, np.prod, np.mean, np.var, np.std, np.max, np.min, np.amax, np.amin, np.any, np.all, np.argmax, np.argmin}
    | {np.round, np.around, np.real, np.imag, np.reshape, np.transpose, np.swapaxes, np.moveaxis, np.squeeze}
    | {np.repeat, np.flip, np.split, np.array_split}
)
"""These leave the work to their operand's own methods. NumPy's other functions convert it first."""
_GIVE_VIEWS = frozenset(
    {np.ravel, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_to, np.broadcast_arrays}
    | {np.flipud, np.fliplr}
)
_GIVE_BASE_CLASS = frozenset({np.where, np.select, np.copy, np.concatenate, np.stack, np.hstack, np.vstack})


def torch_leaves_to_numpy(*operands: Any) -> bool:
    """Return whether a tensor meets a NumPy array. Its operators take none, so Python goes on to the array's."""
    recording = current()
    if not (recording.is_torch and recording.is_mixed):
        return False
    return recording.has_numpy_array(operands) or recording.has_only_numpys(operands)


def operator_by_numpy(op: Op, a: Any, b: Any) -> Any:
    """Apply an operator to a tensor and a NumPy array."""
    if op is ops.DIV and kinds.is_tensor(current().kind_of(b)) and not current().has_only_numpys([b]):
        b = formulas.to_float(b)  # torch takes the reciprocal, and NumPy multiplies.
    with current().promoting_as_numpy([a, b]):
        return formulas.power(a, b) if op is ops.POW else formulas.apply(op, a, b)


def call_torch(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call torch's function for an operator of a closed-over tensor, whose other operand is not a tensor."""
    work = partial(torch_spellings.call_function, function, args, kwargs)
    return _by_numpy(work, args, gives_tensor=True) if torch_leaves_to_numpy(*args) else work()


def comes_from_operator(ufunc: np.ufunc, inputs: Sequence[Any], caller: FrameType) -> bool:
    """Return whether the operator of a NumPy array or scalar has called a ufunc. It would defer to a real operand."""
    if ufunc not in _OF_OPERATORS or formulas.is_symbolic(inputs[0]):
        return False
    if not isinstance(inputs[0], np.ndarray | np.generic):
        return False
    callee = callee_in(caller)
    return (callee.func if type(callee) is partial else callee) is not ufunc


def by_ufunc(work: Callable[[], Any], inputs: Sequence[Any], is_operator: bool) -> Any:
    """Do a ufunc's work. NumPy hands the result back to torch, as a tensor, but not to JAX."""
    if is_operator and not torch_leaves_to_numpy(*inputs):
        return work()
    return _by_numpy(work, inputs, gives_tensor=current().is_torch)


def by_function(work: Callable[[], Any], function: Any, operands: Sequence[Any]) -> Any:
    """Do the work of one of NumPy's other functions."""
    if function in _CALL_METHODS:
        return work()
    gives_tensor = function in (np.clip, np.fix, np.ptp) and current().is_torch
    result = _by_numpy(work, operands, gives_tensor, gives_views=function in _GIVE_VIEWS)
    return _changed(result, _of_base_class) if function in _GIVE_BASE_CLASS else result


def converting_operands(method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a method of NumPy's arrays that takes other libraries' arrays as NumPy's functions do."""

    @wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return _by_numpy(partial(method, *args, **kwargs), (*args, *kwargs.values()), gives_tensor=False)

    return call


def _by_numpy(work: Callable[[], Any], operands: Sequence[Any], gives_tensor: bool, gives_views: bool = False) -> Any:
    recording = current()
    is_native = recording.promotion is NUMPY_PROMOTION
    with recording.promoting_as_numpy(operands):
        returned = work()
        if gives_tensor or recording.promotion is not NUMPY_PROMOTION or (is_native and not recording.is_mixed):
            return returned

    def converted(result: Any) -> Any:
        is_new = type(result) in STAND_IN_CLASSES and id(result) not in recording.positions
        if not is_new or any(result is x for x in operands):
            if not gives_views or type(result) not in STAND_IN_CLASSES or result._value.is_numpys:
                return result
            result = recording.converted_view(result, True) if result._value.is_tensor else recording.copy(result)
        recording.is_mixed = True
        return _changed(result, Memo.converted)

    return type(returned)(map(converted, returned)) if type(returned) in (tuple, list) else converted(returned)


def _changed(result: Any, change: Callable[..., Value]) -> Any:
    """Return a new result with another value. One of another kind needs a stand-in of another class."""
    recording = current()
    value = recording.memo[change, result._value]
    if value.kind is result._value.kind:
        result._value = value
        return result
    other = recording.new(value)
    return recording.as_array(other) if ("0-d", id(result)) in recording.notes else other


def _of_base_class(memo: Memo, value: Value) -> Value:
    return replace(value, kind=np.ndarray) if issubclass(value.kind or np.ndarray, np.ndarray) else value

"""Python's operators on stand-ins, with the ways in which each library departs from NumPy."""

import math
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError
from pwgraph._fuse import mixing
from pwgraph._fuse.indexing import current, rank_of
from pwgraph._ops import Op, ops
from pwgraph._spellings import formulas, kinds
from pwgraph._spellings.symbolic import apply_operator


def operator(op: Op, *operands: Any) -> Any:
    """Apply an operator with the types that the operands' library gives its result."""
    if op is ops.MUL and any(issubclass(type(x), list | tuple) for x in operands):
        _check_not_repetition(*operands)
    if op is ops.POW and _is_bool_scalar(operands[0]):  # Only an array's power takes the short cut of `square`.
        operands = formulas.converted(operands[0], formulas.common_dtype(op, *operands)), operands[1]
    if len(operands) == 2 and mixing.torch_leaves_to_numpy(*operands):
        return mixing.operator_by_numpy(op, *operands)
    return apply_operator(op, *operands)


def _is_bool_scalar(x: Any) -> bool:
    return formulas.is_symbolic(x) and current().is_scalar(x) and formulas.dtype_of(x) is DataType.BOOL


def _check_not_repetition(*operands: Any) -> None:
    if any(formulas.is_symbolic(x) and current().is_scalar(x) for x in operands):
        raise GraphError(
            "a list or tuple times a NumPy scalar is repeated, which needs the scalar's value. To multiply its items, "
            "make it an array first."
        )


def equality(op: Op, x: Any, other: Any) -> Any:
    """Apply `==` or `!=` to None or a string. NumPy and Dask compare each element."""
    kind, answer = x._value.kind or np.ndarray, op is ops.CMP_NEQ
    if not (issubclass(kind, np.ndarray) or kinds.is_dask(kind)):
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
    """Apply an operator such as `+=`, which writes to `x` only where its library would."""
    writes = _writes_in_place(x, other)
    result = operator(op, x, other)
    return current().write(x, result) if writes else result


def _writes_in_place(x: Any, other: Any) -> bool:
    """Return whether `x += y` writes to `x`. Otherwise it means `x = x + y`."""
    recording = current()
    own, others = x._value.kind, recording.kind_of(other)
    if recording.is_scalar(x) or _has_no_writes(own):
        return False
    if x._value.is_tensor and not x._value.is_numpys:  # torch leaves another library's array to its own `__radd__`.
        is_foreign = _has_no_writes(others) or (not kinds.is_tensor(others) and mixing.torch_leaves_to_numpy(other))
        return not is_foreign
    return not _has_no_writes(others)  # NumPy defers to those.


def _has_no_writes(kind: Any) -> bool:
    """Return whether a class is of arrays that have arithmetic but no writes, as those of JAX and Dask are."""
    is_array = hasattr(kind, "ndim") and hasattr(kind, "__add__") and not issubclass(kind, np.generic)
    return is_array and not hasattr(kind, "__iadd__")

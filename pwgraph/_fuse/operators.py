"""Python's operators on stand-ins, with the ways in which each library departs from NumPy."""

import math
from functools import partial
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType, is_python_number, number_dtype
from pwgraph._core.errors import GraphError
from pwgraph._fuse import mixing
from pwgraph._fuse.domains import divides_by_nothing, has_masks, mask_where
from pwgraph._fuse.indexing import any_of_kind, current, rank_of
from pwgraph._fuse.pandas_types import as_pandas_does
from pwgraph._ops import Op, ops
from pwgraph._spellings import formulas, kinds
from pwgraph._spellings.formulas import apply
from pwgraph._spellings.symbolic import apply_operator

_DIVISIONS = (ops.DIV, ops.FLOOR_DIV, ops.FLOOR_MOD)
_MASKED_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.FLOOR_DIV, ops.POW)


def operator(op: Op, *operands: Any, in_place: bool = False) -> Any:
    """Apply an operator with the types and the masks that the operands' library gives its result."""
    if op is ops.MUL and any(issubclass(type(x), list | tuple) for x in operands):
        _check_not_repetition(*operands)
    if op is ops.POW and _is_bool_scalar(operands[0]):  # Only an array's power takes the short cut of `square`.
        operands = formulas.converted(operands[0], formulas.common_dtype(op, *operands)), operands[1]
    if len(operands) == 2 and mixing.torch_leaves_to_numpy(*operands):
        return mixing.operator_by_numpy(op, *operands)
    if not current().has_own_operators:
        return apply_operator(op, *operands)
    if len(operands) == 2 and any_of_kind(kinds.is_of_pandas, operands):
        ufunc = np.power if op is ops.POW else getattr(np, op.spellings(op.numpy)[0])
        return as_pandas_does(partial(apply_operator, op), ufunc, operands)
    if not has_masks(*[x for x in operands if not _is_masked_element(x)]):
        return apply_operator(op, *operands)
    if (op in _MASKED_ARITHMETIC or op.rule.by_value) and not in_place and any_of_kind(kinds.is_masked, operands):
        # numpy.ma makes an array of a number. Dask declares the type that unmasked chunks would have.
        operands = tuple(number_dtype(x).numpy.type(x) if is_python_number(x) else x for x in operands)
    result = apply_operator(op, *operands)
    if op in _DIVISIONS:
        mask_where(result, divides_by_nothing(*operands))
    if op is ops.POW or (op in (ops.DIV, ops.FLOOR_DIV) and not in_place):
        mask_where(result, apply(ops.LOGICAL_NOT, apply(ops.ISFINITE, result)))
    return result


def _is_masked_element(x: Any) -> bool:
    """Return whether a value is one element of a masked array. That is a NumPy scalar, unless it is masked."""
    is_result = formulas.is_symbolic(x) and id(x) not in current().positions
    return is_result and kinds.is_masked(x._value.kind) and not rank_of(x)


def _is_bool_scalar(x: Any) -> bool:
    return formulas.is_symbolic(x) and current().is_scalar(x) and formulas.dtype_of(x) is DataType.BOOL


def _check_not_repetition(*operands: Any) -> None:
    if any(formulas.is_symbolic(x) and current().is_scalar(x) for x in operands):
        raise GraphError(
            "a list or tuple times a NumPy scalar is repeated, which needs the scalar's value. To multiply its items, "
            "make it an array first."
        )


def equality(op: Op, x: Any, other: Any) -> Any:
    """Apply `==` or `!=` to None or a string. NumPy and the libraries that are built on it compare each element."""
    kind, answer = x._value.kind or np.ndarray, op is ops.CMP_NEQ
    if not (issubclass(kind, np.ndarray) or kinds.has_labels(kind) or kinds.is_dask(kind)):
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
    recording, kind = current(), x._value.kind
    if not _writes_in_place(x, other):
        return operator(op, x, other)
    result = operator(op, x, other, in_place=True)
    old, new = x._value.type.dtype, result._value.type.dtype
    if kinds.is_pandas(kind) and new is not old:
        if id(x) in recording.positions:
            label = recording.labels[recording.positions[id(x)]]
            raise GraphError(
                f"pandas would change the type of {label!r} from {old} to {new} here. "
                "Return the result, or cast the operand first."
            )
        x._value = result._value
        return x
    return recording.write(x, result)


def _writes_in_place(x: Any, other: Any) -> bool:
    """Return whether `x += y` writes to `x`. Otherwise it means `x = x + y`."""
    recording = current()
    own, others = x._value.kind, recording.kind_of(other)
    if recording.is_scalar(x) or _is_immutable(own) or kinds.is_pandas_index(own):
        return False
    if x._value.is_tensor and not x._value.is_numpys:  # torch leaves another library's array to its own `__radd__`.
        is_foreign = _is_immutable(others) or (not kinds.is_tensor(others) and mixing.torch_leaves_to_numpy(other))
        return not is_foreign
    return kinds.has_labels(own) or kinds.is_masked(own) or not _is_immutable(others)  # NumPy defers to those.


def _is_immutable(kind: Any) -> bool:
    """Return whether a class is of arrays that have arithmetic but no writes, as those of JAX and Dask are."""
    is_array = hasattr(kind, "ndim") and hasattr(kind, "__add__") and not issubclass(kind, np.generic)
    return is_array and not hasattr(kind, "__iadd__")

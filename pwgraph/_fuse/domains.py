"""Masks the results that numpy.ma masks: those of operands outside a function's domain."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._fuse.indexing import any_of_kind, current, rank_of
from pwgraph._ops import ops
from pwgraph._spellings import formulas, kinds
from pwgraph._spellings.formulas import apply


def divides_by_nothing(a: Any, b: Any) -> Any:
    a, b = (formulas.astype(abs(x), DataType.FLOAT64) for x in (a, b))
    return apply(ops.CMP_GE, apply(ops.MUL, a, sys.float_info.min), b)


OUTSIDE_DOMAIN: dict[str, Callable[..., Any]] = {
    "sqrt": lambda x: apply(ops.CMP_LT, x, 0),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: apply(ops.CMP_LE, x, 0)),
    **dict.fromkeys(("arcsin", "arccos"), lambda x: apply(ops.CMP_GT, abs(x), 1)),
    "arccosh": lambda x: apply(ops.CMP_LT, x, 1),
    "arctanh": lambda x: apply(ops.CMP_GT, abs(x), 1 - 1e-15),
    "divide": divides_by_nothing,
    "floor_divide": divides_by_nothing,
    "remainder": divides_by_nothing,
    "fmod": divides_by_nothing,
}
"""The ufuncs whose results numpy.ma masks, and where it does."""


def has_masks(*operands: Any) -> bool:
    """Return whether numpy.ma would do the work, for whole arrays or for the chunks of a Dask array."""
    recording = current()
    lazy = [recording.value(x) for x in operands if kinds.is_dask(recording.kind_of(x)) and rank_of(x)]
    positions = sorted({position for x in lazy for position in x.leaves})
    return any_of_kind(kinds.is_masked, operands) or bool(
        lazy and recording.leaves.ask(_have_masked_chunks, *positions)
    )


def _have_masked_chunks(*arrays: Any) -> bool:
    return any(np.ma.isMaskedArray(getattr(x, "_meta", x)) for x in arrays)


def mask_where(result: Any, condition: Any) -> None:
    """Note that whatever is computed from a result is masked where a condition holds."""
    recording = current()
    recording.notes.setdefault("invalid", []).append((recording.value(result), recording.value(condition)))

"""The definitions of the reductions in NumPy, and `ReductionMode`.

A definition takes an array with a row for each result, and its dtype. Call it within `exact_arithmetic`.
"""

import enum
import math
from typing import Any

import numpy as np

from pwgraph._core.convert import convert
from pwgraph._core.dtypes import KIND, Array, DataType, Kind, widened
from pwgraph._core.errors import GraphError, suggestion
from pwgraph._ops.exact_sum import ExactSum


class ReductionMode(enum.Enum):
    """How `Graph.reduction` combines elements, under cuDNN's names. `ReductionMode("amax")` takes a name in any case.

    AMAX is the greatest magnitude, AVG the mean, NORM1 the sum of the magnitudes, NORM2 the square root of the sum of
    the squares, and MUL_NO_ZEROS the product of the elements that are not zero.
    """

    ADD = "ADD"
    MUL = "MUL"
    MIN = "MIN"
    MAX = "MAX"
    AMAX = "AMAX"
    AVG = "AVG"
    NORM1 = "NORM1"
    NORM2 = "NORM2"
    MUL_NO_ZEROS = "MUL_NO_ZEROS"

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"ReductionMode.{self.name}"

    @classmethod
    def _missing_(cls, value: object) -> Any:
        name = str(getattr(value, "name", value)).upper()  # cuDNN's own members have a name too.
        if name in cls.__members__:
            return cls[name]
        raise GraphError(
            f"unknown reduction mode {value!r}.{suggestion(name, cls.__members__)} "
            f"The modes are {', '.join(cls.__members__)}."
        )


def as_rows(values: Array, axes: tuple[int, ...]) -> Array:
    """Return an array with a row for each result. A row has its operands in row-major order."""
    moved = np.moveaxis(values, axes, range(-len(axes), 0))
    kept = values.ndim - len(axes)
    return moved.reshape(math.prod(moved.shape[:kept]), math.prod(moved.shape[kept:]))


def total(rows: Array, dtype: DataType) -> Array:
    if KIND[dtype] is Kind.FLOAT:
        return ExactSum.of(rows, dtype).rounded(dtype, is_mean=False)
    return np.asarray(rows.sum(axis=1, dtype=rows.dtype))


def mean(rows: Array, dtype: DataType) -> Array:
    return ExactSum.of(rows, dtype).rounded(dtype if KIND[dtype] is Kind.FLOAT else DataType.FLOAT64, is_mean=True)


def product(rows: Array, dtype: DataType) -> Array:
    """Multiply neighbours, then neighbouring products, and so on. A last one without a neighbour waits."""
    level = convert(rows, dtype, widened(dtype))
    while level.shape[1] != 1:
        if level.shape[1] % 2 or not level.shape[1]:
            level = np.concatenate([level, np.ones((len(level), 2 - level.shape[1] % 2), level.dtype)], axis=1)
        level = level[:, 0::2] * level[:, 1::2]
    return convert(level[:, 0], widened(dtype), dtype)


def maximum(rows: Array, dtype: DataType) -> Array:
    values = convert(rows, dtype, widened(dtype))
    found = values.max(axis=1)
    if KIND[dtype] is Kind.FLOAT:
        found = np.where(found == 0, np.where(np.signbit(values).all(axis=1), -abs(found), abs(found)), found)
    return convert(found, widened(dtype), dtype)


def minimum(rows: Array, dtype: DataType) -> Array:
    return -maximum(-rows, dtype) if KIND[dtype] is Kind.FLOAT else np.asarray(rows.min(axis=1))

"""An approximate function of one 16-bit value is a table. The reference fills it, so all backends give its bits."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pwgraph._dtypes import FLOAT16S, Array, DataType
from pwgraph._fenv import exact_arithmetic
from pwgraph._modes import RECORDS, Accuracy, PointwiseMode, evaluate
from pwgraph._program import Number, Step

_SLOPES = (Accuracy.SLOPE, Accuracy.GATED_SLOPE)
"""The classes of the modes that are a gradient times a function of one value."""


class Table(NamedTuple):
    mode: PointwiseMode
    data_type: DataType
    attributes: tuple[Number, ...]


def table_for(step: Step) -> Table | None:
    record = RECORDS[step.mode]
    if step.compute in FLOAT16S and not record.exact and (len(step.operands) == 1 or record.accuracy in _SLOPES):
        return Table(step.mode, step.compute, tuple(map(Number.of, step.attributes)))
    return None


@lru_cache(maxsize=64)
def entries(table: Table) -> Array:
    """Indexed by the operand's bits: the results, or for a backward mode the derivative in float32."""
    every = np.arange(1 << 16, dtype=np.uint16).view(table.data_type.numpy)
    attributes = tuple(number.value for number in table.attributes)
    with exact_arithmetic():
        if RECORDS[table.mode].accuracy in _SLOPES:
            return evaluate(
                table.mode, DataType.FLOAT32, [np.ones((), np.float32), every.astype(np.float32)], attributes
            )
        return evaluate(table.mode, table.data_type, [every], attributes)

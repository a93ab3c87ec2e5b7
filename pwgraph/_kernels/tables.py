"""An approximate function of one 16-bit value is a table. The reference fills it, so all backends give its bits."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pwgraph._convert import convert
from pwgraph._dtypes import FLOAT16S, Array, DataType
from pwgraph._fenv import exact_arithmetic
from pwgraph._modes import RECORDS, Accuracy, PointwiseMode, evaluate
from pwgraph._program import Number, Step, Value

_SLOPES = (Accuracy.SLOPE, Accuracy.GATED_SLOPE)
"""The classes of the modes that are a gradient times a function of one value."""


class Table(NamedTuple):
    mode: PointwiseMode
    operand: DataType
    compute: DataType
    entry: DataType
    attributes: tuple[Number, ...]


def table_for(step: Step, values: Sequence[Value]) -> Table | None:
    """For a backward mode it holds the derivative, in float32."""
    record = RECORDS[step.mode]
    indexed_by = values[step.operands[-1]].data_type if step.compute is DataType.FLOAT32 else step.compute
    is_slope = record.accuracy in _SLOPES
    if record.exact or indexed_by not in FLOAT16S or not (is_slope or len(step.operands) == 1):
        return None
    compute = DataType.FLOAT32 if is_slope else step.compute
    entry = indexed_by if step.data_type is indexed_by and not is_slope else compute
    return Table(step.mode, indexed_by, compute, entry, tuple(map(Number.of, step.attributes)))


@lru_cache(maxsize=64)
def entries(table: Table) -> Array:
    """Indexed by the operand's bits."""
    every = np.arange(1 << 16, dtype=np.uint16).view(table.operand.numpy)
    gradient = [np.ones((), np.float32)] * (RECORDS[table.mode].accuracy in _SLOPES)
    with exact_arithmetic():
        operands = [*gradient, every.astype(table.compute.numpy)]
        results = evaluate(table.mode, table.compute, operands, tuple(number.value for number in table.attributes))
        return convert(results, table.compute, table.entry)

"""An approximate function of one 16-bit value is a table. The reference fills it, so all backends give its bits."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pwgraph._dtypes import FLOAT16S, Array, DataType
from pwgraph._fenv import exact_arithmetic
from pwgraph._modes import RECORDS, PointwiseMode, evaluate
from pwgraph._program import Number, Step


class Table(NamedTuple):
    mode: PointwiseMode
    data_type: DataType
    attributes: tuple[Number, ...]


def table_for(step: Step) -> Table | None:
    if step.compute in FLOAT16S and len(step.operands) == 1 and not RECORDS[step.mode].exact:
        return Table(step.mode, step.compute, tuple(map(Number.of, step.attributes)))
    return None


@lru_cache(maxsize=64)
def entries(table: Table) -> Array:
    """The results' bits, indexed by the operand's."""
    every = np.arange(1 << 16, dtype=np.uint16).view(table.data_type.numpy)
    with exact_arithmetic():
        results = evaluate(table.mode, table.data_type, [every], tuple(number.value for number in table.attributes))
    return results.view(np.uint16)

"""Applies a mode's definition to NumPy arrays: the meaning of one node."""

import numpy as np

from pwgraph._convert import convert
from pwgraph._dtypes import KIND, Array, DataType, Kind, widened
from pwgraph._modes.table import RECORDS, PointwiseMode


def evaluate(mode: PointwiseMode, compute: DataType, operands: list[Array], attributes: tuple[float, ...]) -> Array:
    """The result in the compute type, or as bool. Call it within `exact_arithmetic`.

    Operands are in the compute type, but for those that are only tested, which are bool.
    """
    record = RECORDS[mode]
    constants = [np.asarray(value, widened(compute).numpy) for value in attributes]
    if record.narrow:
        return np.asarray(record.reference(*operands))
    if record.exact or KIND[compute] is not Kind.FLOAT:
        working = widened(compute)
        result = np.asarray(record.reference(*(convert(x, compute, working) for x in operands), *constants))
        return result if record.rule.boolean else convert(result, working, compute)
    # NumPy picks other loops, with other last bits, for strided and broadcast operands.
    spread = np.broadcast_arrays(*operands)
    flat = [x.astype(np.float64, order="C").ravel() for x in spread]
    for x in flat:
        x *= 1  # quiets signalling NaNs, to which C99's special cases do not apply
    return convert(record.reference(*flat, *constants), DataType.FLOAT64, compute).reshape(spread[0].shape)

"""Applies an op's definition to NumPy arrays."""

import numpy as np

from pwgraph._core.convert import convert
from pwgraph._core.dtypes import KIND, Array, DataType, Kind, widened
from pwgraph._ops.definition import Op


def evaluate(op: Op, compute: DataType, operands: list[Array], attributes: tuple[float, ...]) -> Array:
    """Return the result in the compute type, or as bool. Call it within `exact_arithmetic`.

    The operands are in the compute type, except for those that are only tested, which are bool.
    """
    constants = [np.asarray(value, widened(compute).numpy) for value in attributes]
    if op.narrow:
        return np.asarray(op.reference(*operands))
    if op.exact or KIND[compute] is not Kind.FLOAT:
        working = widened(compute)
        result = np.asarray(op.reference(*(convert(x, compute, working) for x in operands), *constants))
        return result if op.rule.boolean else convert(result, working, compute)
    # NumPy picks other loops, with other last bits, for strided and broadcast operands.
    broadcast = np.broadcast_arrays(*operands)
    flat = [x.astype(np.float64, order="C").ravel() for x in broadcast]
    for x in flat:
        x *= 1  # This quiets signalling NaNs, to which C99's special cases do not apply.
    return convert(op.reference(*flat, *constants), DataType.FLOAT64, compute).reshape(broadcast[0].shape)

"""cuDNN's spellings of a number: hex floats, and the two kinds of embedded scalar."""

import re
import struct
from typing import Any, NamedTuple

import numpy as np

from pwgraph._core.dtypes import KIND, Array, DataType, Kind, PythonNumber
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import fits, rounded
from pwgraph._graph.formats.fields import expected
from pwgraph._graph.formats.problems import shown

# Index 4 is bfloat16 up to release 1.22, and double after it. Only a double is written as a plain number.
_BY_INDEX = (DataType.INT64, DataType.INT32, DataType.FLOAT16, DataType.FLOAT32, DataType.FLOAT64, DataType.BFLOAT16)
_HEX_DIGITS = re.compile(r"[0-9A-Fa-f]+")


class Scalar(NamedTuple):
    dtype: DataType
    number: PythonNumber


def read_hex_float(value: object) -> float:
    return float(_from_hex(value, DataType.FLOAT32))


def hex_float(number: float) -> str:
    with exact_arithmetic():
        return struct.pack(">f", np.float32(number)).hex().upper()


def exactly(number: PythonNumber, dtype: DataType) -> Array | None:
    """Return the number as a 0-d array, or None unless the dtype holds it exactly."""
    with exact_arithmetic():
        held = rounded(number, dtype) if fits(number, dtype) else None
        return held if held is not None and (held.item() == number or number != number) else None


def read_passed(index: int, value: object) -> Scalar:
    """Read the field `pass_by_value`."""
    if index >= len(_BY_INDEX):
        raise ValueError(f"expected the index of a type, from 0 to {len(_BY_INDEX) - 1}, got {index}.")
    dtype = DataType.BFLOAT16 if index == 4 and isinstance(value, str) else _BY_INDEX[index]
    if KIND[dtype] is Kind.FLOAT and dtype is not DataType.FLOAT64:
        return Scalar(dtype, read_hex_float(value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise expected(f"a plain number for {dtype}", value)
    return Scalar(dtype, value)


def read_compiled(dtype: DataType | None, raw: object) -> Scalar:
    """Read the field `compile_time_constant_value`."""
    if dtype is None or dtype not in _BY_INDEX:
        raise ValueError("a constant's type is one of INT32, INT64, HALF, BFLOAT16, FLOAT and DOUBLE.")
    return Scalar(dtype, _from_hex(raw, dtype))


def portable(scalar: Scalar, version: str) -> Scalar:
    """Return the value in a dtype that as many releases as possible read. A node converts it to its compute type."""
    dtype, number = scalar
    if KIND[dtype] is not Kind.FLOAT:
        widest = DataType.INT32 if version == "1.0" else DataType.INT64  # Releases 1.14 and 1.18 cut an int64 short.
        if not fits(number, widest):
            raise ValueError(
                f"the constant {shown(number)} does not fit {widest}, the widest integer that every reader of form "
                f'"{version}" keeps whole. Pass it as an input.'
            )
        narrow = dtype is not DataType.INT64 and fits(number, DataType.INT32)
        return Scalar(DataType.INT32 if narrow else widest, int(number))
    double = dtype is DataType.FLOAT64 and np.isfinite(number)
    if double and (version != "1.0" or exactly(number, DataType.FLOAT32) is None):
        return scalar
    return scalar if dtype is DataType.FLOAT16 else Scalar(DataType.FLOAT32, number)


def written(scalar: Scalar) -> dict[str, Any]:
    """Return the field `pass_by_value` for a scalar."""
    as_hex = scalar.dtype in (DataType.FLOAT16, DataType.FLOAT32)
    return {"index": _BY_INDEX.index(scalar.dtype), "value": hex_float(scalar.number) if as_hex else scalar.number}


def _from_hex(digits: object, dtype: DataType) -> PythonNumber:
    count = 2 * dtype.itemsize
    if not isinstance(digits, str) or len(digits) != count or not _HEX_DIGITS.fullmatch(digits):
        one = np.ones((), dtype.numpy).tobytes()[::-1].hex().upper()
        raise expected(f'the bits of a {dtype} as {count} hex digits ("{one}" is 1)', digits)
    with exact_arithmetic():
        number: PythonNumber = np.frombuffer(bytes.fromhex(digits)[::-1], dtype.numpy).item()
    return number

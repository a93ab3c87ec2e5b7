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
    data_type: DataType
    number: PythonNumber


def read_hex_float(value: object) -> float:
    return float(_from_hex(value, DataType.FLOAT32))


def hex_float(number: float) -> str:
    with exact_arithmetic():
        return struct.pack(">f", np.float32(number)).hex().upper()


def exactly(number: PythonNumber, data_type: DataType) -> Array | None:
    """The number as a 0-d array; None unless the type holds it exactly."""
    with exact_arithmetic():
        held = rounded(number, data_type) if fits(number, data_type) else None
        return held if held is not None and (held.item() == number or number != number) else None


def read_passed(index: int, value: object) -> Scalar:
    """From `pass_by_value`."""
    if index >= len(_BY_INDEX):
        raise ValueError(f"the index {index} is not that of a type. They go from 0 to {len(_BY_INDEX) - 1}.")
    data_type = DataType.BFLOAT16 if index == 4 and isinstance(value, str) else _BY_INDEX[index]
    if KIND[data_type] is Kind.FLOAT and data_type is not DataType.FLOAT64:
        return Scalar(data_type, read_hex_float(value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise expected(f"a plain number for {data_type}", value)
    return Scalar(data_type, value)


def read_compiled(data_type: DataType | None, raw: object) -> Scalar:
    """From `compile_time_constant_value`."""
    if data_type is None or data_type not in _BY_INDEX:
        raise ValueError("a constant's type is one of INT32, INT64, HALF, BFLOAT16, FLOAT and DOUBLE.")
    return Scalar(data_type, _from_hex(raw, data_type))


def portable(scalar: Scalar, version: str) -> Scalar:
    """The same value in a type that as many releases as possible read. Each node converts it to its compute type."""
    data_type, number = scalar
    if KIND[data_type] is not Kind.FLOAT:
        widest = DataType.INT32 if version == "1.0" else DataType.INT64  # Releases 1.14 and 1.18 cut an int64 short.
        if not fits(number, widest):
            raise ValueError(
                f"the constant {shown(number)} does not fit {widest}, the widest integer that every reader of form "
                f'"{version}" keeps whole. Pass it as an input.'
            )
        narrow = data_type is not DataType.INT64 and fits(number, DataType.INT32)
        return Scalar(DataType.INT32 if narrow else widest, int(number))
    double = data_type is DataType.FLOAT64 and np.isfinite(number)
    if double and (version != "1.0" or exactly(number, DataType.FLOAT32) is None):
        return scalar
    return scalar if data_type is DataType.FLOAT16 else Scalar(DataType.FLOAT32, number)


def written(scalar: Scalar) -> dict[str, Any]:
    """As `pass_by_value`."""
    as_hex = scalar.data_type in (DataType.FLOAT16, DataType.FLOAT32)
    return {"index": _BY_INDEX.index(scalar.data_type), "value": hex_float(scalar.number) if as_hex else scalar.number}


def _from_hex(digits: object, data_type: DataType) -> PythonNumber:
    count = 2 * data_type.itemsize
    if not isinstance(digits, str) or len(digits) != count or not _HEX_DIGITS.fullmatch(digits):
        one = np.ones((), data_type.numpy).tobytes()[::-1].hex().upper()
        raise expected(f'the bits of a {data_type} as {count} hex digits ("{one}" is 1)', digits)
    with exact_arithmetic():
        number: PythonNumber = np.frombuffer(bytes.fromhex(digits)[::-1], data_type.numpy).item()
    return number

"""Python numbers: holding them by their bits, and converting them to the 64-bit words that a kernel takes."""

from __future__ import annotations

import math
import struct
from functools import cache
from typing import NamedTuple

import numpy as np

from pwgraph._core.dtypes import KIND, SIGNED, Array, DataType, Kind, PythonNumber, float_limits
from pwgraph._core.errors import GraphError, warn


class Number(NamedTuple):
    """A Python number held by type and bits, so that 0.0, -0.0, 0 and False differ and a NaN equals itself."""

    kind: str
    bits: int

    @staticmethod
    def of(value: PythonNumber) -> Number:
        if isinstance(value, float):
            return Number("float", int.from_bytes(struct.pack("<d", value), "little"))
        return Number("bool" if isinstance(value, bool) else "int", int(value))

    @property
    def value(self) -> PythonNumber:
        if self.kind == "float":
            return float(struct.unpack("<d", self.bits.to_bytes(8, "little"))[0])
        return bool(self.bits) if self.kind == "bool" else self.bits


class _Range(NamedTuple):
    lowest: int | float
    highest: int | float
    too_large: int | float = math.inf
    """Floats: the least magnitude that rounds beyond `highest`."""
    too_small: float = 0.0
    """Floats: the greatest magnitude that rounds to zero."""
    digits: int = 0
    least_exponent: int = 0


@cache
def _range(dtype: DataType) -> _Range:
    if KIND[dtype] is Kind.BOOL:
        return _Range(0, 1)
    if KIND[dtype] is Kind.INTEGER:
        whole = np.iinfo(dtype.numpy)
        return _Range(int(whole.min), int(whole.max))
    real = float_limits(dtype)
    highest, least = float(real.max), int(real.minexp - real.nmant)
    half_step = 2 ** (math.frexp(highest)[1] - int(real.nmant) - 2)
    return _Range(-highest, highest, int(highest) + half_step, math.ldexp(1, least - 1), int(real.nmant) + 1, least)


_PACKERS = {
    DataType.FLOAT16: struct.Struct("<e").pack,
    DataType.FLOAT32: struct.Struct("<f").pack,
    DataType.FLOAT64: struct.Struct("<d").pack,
}


def limits_of(dtype: DataType) -> tuple[int | float, int | float]:
    """Return a dtype's lowest and highest finite values."""
    return _range(dtype)[:2]


def fits(number: PythonNumber, dtype: DataType) -> bool:
    limits = _range(dtype)
    if not limits.digits:
        return limits.lowest <= number <= limits.highest
    if abs(number) == math.inf:
        return dtype is not DataType.FLOAT8_E4M3FN
    return not abs(number) >= limits.too_large


def vanishes(number: PythonNumber, dtype: DataType) -> bool:
    """Return whether a number that is not zero would round to zero."""
    return 0 < abs(number) <= _range(dtype).too_small


def clamped(number: PythonNumber, dtype: DataType) -> PythonNumber:
    """Return the number, or the finite value of the type that is nearest to one that does not fit."""
    if fits(number, dtype):
        return number
    return _range(dtype).highest if number > 0 else _range(dtype).lowest


def to_word(number: PythonNumber, dtype: DataType) -> int:
    """Return the bits of a number that fits a type, rounded once, in the low end of a signed 64-bit word."""
    limits = _range(dtype)
    if not limits.digits:
        return int(number) - (number >= 2**63) * 2**64
    if not isinstance(number, float):
        number = float(_round_integer(int(number), limits.digits))
    pack = _PACKERS.get(dtype)
    if pack:
        return int.from_bytes(pack(number), "little", signed=True)
    if math.isfinite(number):
        step = max(math.frexp(number)[1] - limits.digits, limits.least_exponent)
        number = math.copysign(math.ldexp(round(math.ldexp(number, -step)), step), number)
    return int.from_bytes(dtype.numpy.type(number).tobytes(), "little", signed=True)


def _round_integer(number: int, digits: int) -> int:
    dropped = abs(number).bit_length() - digits
    if dropped <= 0:
        return number
    kept, rest = divmod(number, 1 << dropped)
    return (kept + (2 * rest + (kept & 1) > 1 << dropped)) << dropped


def from_word(word: int, dtype: DataType) -> Array:
    """Return the 0-d array that a word stands for."""
    return np.frombuffer(word.to_bytes(8, "little", signed=True), dtype.numpy, count=1).reshape(())


def rounded(number: PythonNumber, dtype: DataType) -> Array:
    """Return a number that fits a dtype as a 0-d array of it."""
    return from_word(to_word(number, dtype), dtype)


def checked_word(where: str, dtype: DataType, number: PythonNumber) -> int:
    """Return `to_word` of a user's number. Raise if it does not fit, and warn if it rounds to zero."""
    if (
        type(number) is float
        and dtype in _PACKERS
        and (limits := _range(dtype)).too_small < abs(number) < limits.highest
    ):
        return int.from_bytes(_PACKERS[dtype](number), "little", signed=True)
    if not fits(number, dtype):
        limits = _range(dtype)
        shown = repr(number) if abs(number) < 1e300 or isinstance(number, float) else "a huge integer"
        raise GraphError(
            f"{where}: {shown} does not fit {dtype}, which holds {limits.lowest} to {limits.highest}. "
            "Cast the other operand to a wider type, or set a wider compute_data_type."
        )
    if vanishes(number, dtype):
        warn(f"{where}: {number!r} rounds to zero in {dtype}. Set a wider compute_data_type.")
    return to_word(number, dtype)


def divisor_inverse(word: int, dtype: DataType) -> int:
    """Return floor((2**64 - 1) / |divisor|) for a 64-bit integer, with which a kernel divides by multiplying."""
    magnitude = abs(word) if dtype in SIGNED else word % 2**64
    return to_word((2**64 - 1) // (magnitude or 1), DataType.UINT64)

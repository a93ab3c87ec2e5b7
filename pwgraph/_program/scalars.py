"""Numbers on the host: their conversion to a kernel's words, and the work that is done on them before each run."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pwgraph._dtypes import KIND, SIGNED, Array, DataType, Kind, PythonNumber, float_limits
from pwgraph._errors import GraphError, warn
from pwgraph._fenv import exact_arithmetic, flushes_subnormals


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
def _range(data_type: DataType) -> _Range:
    if KIND[data_type] is Kind.BOOL:
        return _Range(0, 1)
    if KIND[data_type] is Kind.INTEGER:
        whole = np.iinfo(data_type.numpy)
        return _Range(int(whole.min), int(whole.max))
    real = float_limits(data_type)
    highest, least = float(real.max), int(real.minexp - real.nmant)
    half_step = 2 ** (math.frexp(highest)[1] - int(real.nmant) - 2)
    return _Range(-highest, highest, int(highest) + half_step, math.ldexp(1, least - 1), int(real.nmant) + 1, least)


_PACKERS = {
    DataType.FLOAT16: struct.Struct("<e").pack,
    DataType.FLOAT32: struct.Struct("<f").pack,
    DataType.FLOAT64: struct.Struct("<d").pack,
}


def fits(number: PythonNumber, data_type: DataType) -> bool:
    limits = _range(data_type)
    if not limits.digits:
        return limits.lowest <= number <= limits.highest
    if abs(number) == math.inf:
        return data_type is not DataType.FLOAT8_E4M3FN
    return not abs(number) >= limits.too_large


def vanishes(number: PythonNumber, data_type: DataType) -> bool:
    """Whether a number that is not zero would round to zero."""
    return 0 < abs(number) <= _range(data_type).too_small


def clamped(number: PythonNumber, data_type: DataType) -> PythonNumber:
    """The number, or the finite value of the type that is nearest to one that does not fit."""
    if fits(number, data_type):
        return number
    return _range(data_type).highest if number > 0 else _range(data_type).lowest


def to_word(number: PythonNumber, data_type: DataType) -> int:
    """The bits of a number that fits a type, rounded once, in the low end of a signed 64-bit word."""
    limits = _range(data_type)
    if not limits.digits:
        return int(number) - (number >= 2**63) * 2**64
    if not isinstance(number, float):
        number = float(_round_integer(int(number), limits.digits))
    pack = _PACKERS.get(data_type)
    if pack:
        return int.from_bytes(pack(number), "little", signed=True)
    if math.isfinite(number):
        step = max(math.frexp(number)[1] - limits.digits, limits.least_exponent)
        number = math.copysign(math.ldexp(round(math.ldexp(number, -step)), step), number)
    return int.from_bytes(data_type.numpy.type(number).tobytes(), "little", signed=True)


def _round_integer(number: int, digits: int) -> int:
    dropped = abs(number).bit_length() - digits
    if dropped <= 0:
        return number
    kept, rest = divmod(number, 1 << dropped)
    return (kept + (2 * rest + (kept & 1) > 1 << dropped)) << dropped


def from_word(word: int, data_type: DataType) -> Array:
    """The 0-d array that a word stands for."""
    return np.frombuffer(word.to_bytes(8, "little", signed=True), data_type.numpy, count=1).reshape(())


def checked_word(where: str, data_type: DataType, number: PythonNumber) -> int:
    """As `to_word`, for a user's Python number."""
    if not fits(number, data_type):
        limits = _range(data_type)
        shown = repr(number) if abs(number) < 1e300 or isinstance(number, float) else "a huge integer"
        raise GraphError(
            f"{where}: {shown} does not fit {data_type}, which holds {limits.lowest} to {limits.highest}. "
            "Cast the other operand to a wider type, or set a wider compute_data_type."
        )
    if vanishes(number, data_type):
        warn(f"{where}: {number!r} rounds to zero in {data_type}. Set a wider compute_data_type.")
    return to_word(number, data_type)


def divisor_inverse(word: int, data_type: DataType) -> int:
    """floor((2**64 - 1) / |divisor|) for a 64-bit integer, with which a kernel divides by multiplying."""
    magnitude = abs(word) if data_type in SIGNED else word % 2**64
    return to_word((2**64 - 1) // (magnitude or 1), DataType.UINT64)


class Known(NamedTuple):
    """A host value that is fixed with the graph."""

    value: Any


class Later(NamedTuple):
    """A host value that comes with each call: its place in the list of the inputs and of what follows from them."""

    place: int


class HostWork:
    """Turns a call's inputs into the words of its run-time scalars."""

    def __init__(self, input_count: int) -> None:
        self._start: list[Any] = []
        self._input_count = input_count
        self._steps: list[tuple[int, Callable[..., Any], list[int]]] = []
        self._words: list[int] = []

    def derive(self, function: Callable[..., Any], *operands: Known | Later, each_call: bool = False) -> Known | Later:
        """`function(*operands)`: now if they are known, else on each call."""
        known = [operand.value for operand in operands if isinstance(operand, Known)]
        if len(known) == len(operands) and not each_call:
            with exact_arithmetic():
                return Known(function(*known))
        places = [o.place if isinstance(o, Later) else self._reserve(o.value) for o in operands]
        self._steps.append((self._reserve(None), function, places))
        return Later(self._steps[-1][0])

    def add_scalar(self, word: Later) -> int:
        """Hand a word to the kernel; gives its slot."""
        self._words.append(word.place)
        return len(self._words) - 1

    def _reserve(self, value: Any) -> int:
        self._start.append(value)
        return self._input_count + len(self._start) - 1

    def __bool__(self) -> bool:
        return bool(self._steps)

    def __call__(self, inputs: Sequence[Any]) -> list[int]:
        if flushes_subnormals():
            with exact_arithmetic():
                return self._run(inputs)
        return self._run(inputs)

    def _run(self, inputs: Sequence[Any]) -> list[int]:
        values = [*inputs, *self._start]
        for target, function, places in self._steps:
            values[target] = function(*[values[place] for place in places])
        return [values[place] for place in self._words]

"""Numbers and arrays as strict JSON, which has no word for NaN or the infinities."""

import itertools
import math
import re
from typing import Any

import numpy as np

from pwgraph._core.convert import convert
from pwgraph._core.dtypes import DEFAULT_DTYPE, KIND, Array, DataType, Kind, PythonNumber, number_dtype
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import fits, rounded, vanishes
from pwgraph._core.shapes import MAX_RANK, Shape
from pwgraph._graph.formats.problems import JsonPath, Problem, shown, unquoting
from pwgraph._runtime.registry import required_adapter

NON_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_NON_ZERO_MANTISSA = re.compile(r"[^eE1-9]*[1-9]")


def read_number(value: object) -> PythonNumber | None:
    """Return the number that a JSON value stands for, or None if it is no number."""
    if isinstance(value, str):
        return float(value) if NON_FINITE.fullmatch(value) else None
    return value if isinstance(value, int | float) else None


def as_integer(value: object) -> object:
    """Return a whole float as an integer, as JSON and some writers mean it, unless it may have lost digits."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def lost_in_float64(digits: str, number: float) -> str | None:
    """Say what is wrong if a decimal number was parsed as an infinity or a zero that it is not."""
    if math.isinf(number) and not NON_FINITE.fullmatch(digits):
        return f'{shown(digits)} is too large for float64. Write an infinity as "inf" or "-inf".'
    if not number and _NON_ZERO_MANTISSA.match(digits):
        return f"{shown(digits)} is too small for float64. Write 0.0 if that is meant."
    return None


def written_number(number: PythonNumber) -> PythonNumber | str:
    """Return a number as a JSON value. A NaN keeps its sign, but not its payload."""
    if isinstance(number, int) or math.isfinite(number):
        return number
    return f"{'-' if math.copysign(1, number) < 0 else ''}{abs(number)}"


def read_array(data: object, dtype: DataType | None, path: JsonPath) -> Array:
    """Read an array from a number or nested lists. Without a dtype it is bool, int64 or float64."""
    shape, elements = _flattened(data, path)
    numbers: list[Any] = [x if type(x) is float else read_number(x) for x in elements]

    def problem(index: int, complaint: str) -> Problem:
        return Problem((*path, *map(int, np.unravel_index(index, shape))), f"{shown(elements[index])} {complaint}")

    if None in numbers:
        index = numbers.index(None)
        advice = unquoting(elements[index]) or ' Write a plain number, true, false, "nan" or "inf".'
        raise problem(index, f"is not a number.{advice}")
    kinds = {KIND[number_dtype(kind())] for kind in set(map(type, numbers))}
    dtype = dtype or DEFAULT_DTYPE[max(kinds, default=Kind.FLOAT)]
    whole = KIND[dtype] is not Kind.FLOAT
    with exact_arithmetic():
        for index, number in enumerate(numbers):
            if not fits(number, dtype) or (whole and number % 1):
                raise problem(index, f"does not fit {dtype}. Correct it, or declare another data_type.")
            if whole and isinstance(as_integer(number), float):
                raise problem(index, f"is a float that may have lost digits. Write the {dtype} without a point.")
            if vanishes(number, dtype):
                raise problem(index, f"would round to zero in {dtype}. Write 0, or declare a wider data_type.")
        if whole:
            return np.array([int(number) for number in numbers], dtype.numpy).reshape(shape)
        # A long integer must not be rounded twice on its way through float64.
        floats = [x if abs(x) < 2**53 or isinstance(x, float) else rounded(x, dtype).item() for x in numbers]
        return convert(np.array(floats, np.float64), DataType.FLOAT64, dtype).reshape(shape)


def written_array(array: Array, dtype: DataType) -> Any:
    """Return nested lists of the shortest decimals that read back as the same bits."""
    if KIND[dtype] is not Kind.FLOAT:
        return array.tolist()
    with exact_arithmetic():
        flat = array.ravel()
        wide = flat.astype(np.float64)
        if dtype is not DataType.FLOAT64:
            printable = flat if dtype is DataType.FLOAT16 else flat.astype(np.float32)
            short = np.array([float(np.format_float_scientific(x)) for x in printable], np.float64)
            wide = np.where(convert(short, DataType.FLOAT64, dtype) == flat, short, wide)
        return np.array([written_number(x) for x in wide.tolist()], object).reshape(array.shape).tolist()


def embedded(array: Array) -> Any:
    """Return a file's data as it is bound, so that a constant is a constant again."""
    return array if array.ndim else array[()]


def host_values(array: Any, label: str) -> Array:
    """Return a bound array's values. A lazy array is computed, and labels are left behind."""
    if np.ma.isMaskedArray(array) and np.ma.is_masked(array):
        raise Problem((), f"{label} has masked elements, and a file holds no mask. Bind its .filled(value).")
    return required_adapter(array, label).to_numpy(array, label)


def _flattened(data: object, path: JsonPath) -> tuple[Shape, list[Any]]:
    shape: Shape = ()
    level: list[Any] = [data]
    while level and isinstance(level[0], list):
        if len(shape) == MAX_RANK:
            raise Problem(path, f"it has more axes than the limit of {MAX_RANK}.")
        size = len(level[0])
        for index, row in enumerate(level):
            if not isinstance(row, list) or len(row) != size:
                got = f"one of {len(row)}" if isinstance(row, list) else shown(row)
                raise Problem(
                    (*path, *map(int, np.unravel_index(index, shape))),
                    f"expected a list of {size} like the first, got {got}. Make the rows equally long.",
                )
        shape, level = (*shape, size), list(itertools.chain.from_iterable(level))
    return shape, level

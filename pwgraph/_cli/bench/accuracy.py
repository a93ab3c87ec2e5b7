"""Checks a sample of a result against the numpy backend."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from pwgraph._arrays import library_of
from pwgraph._cli.bench.peers import as_tuple, compiled
from pwgraph._cli.bench.records import Accuracy
from pwgraph._cli.bench.rows import Row
from pwgraph._dtypes import KIND, Array, DataType, Kind, Shape, float_limits

SAMPLE_SIZE = 16384
_ENDS = 512


@cache
def _jax_gather() -> Callable[..., Any]:
    gather: Callable[..., Any] = sys.modules["jax"].jit(lambda array, index: array[index])
    return gather


class Sample:
    """Random places in a result, and both its ends, where kernels have their special cases."""

    def __init__(self, shape: Shape) -> None:
        size = math.prod(shape)
        places = np.arange(min(size, SAMPLE_SIZE))
        if size > SAMPLE_SIZE:
            places[-_ENDS:] += size - SAMPLE_SIZE
            places[_ENDS:-_ENDS] = np.random.default_rng().integers(0, size, SAMPLE_SIZE - 2 * _ENDS)
        self.shape = shape
        self._index = tuple(np.ascontiguousarray(axis) for axis in np.unravel_index(places, shape))

    def of(self, array: Any) -> Array:
        """The values at those places of an array that broadcasts to the shape. Only they come to the host."""
        index = tuple(
            axis if length > 1 else np.zeros_like(axis)
            for axis, length in zip(self._index[-array.ndim :], array.shape, strict=True)
        )
        module = type(array).__module__.partition(".")[0]
        if module.startswith("jax"):
            return np.asarray(_jax_gather()(array, index))
        if module == "cupy":
            bits = array.view(f"u{array.itemsize}")[tuple(map(sys.modules["cupy"].asarray, index))]
            return np.asarray(bits.get().view(array.dtype))
        if module == "torch":
            array = array.detach()
            index = tuple(sys.modules["torch"].from_numpy(axis).to(array.device) for axis in index)
        library = library_of(array)
        assert library is not None
        return library.to_numpy(array[index])


def expected(row: Row, operands: Sequence[Array]) -> list[Array]:
    """What the numpy backend gives, in the order of the formula's results."""

    def formula(graph: Any, *inputs: Any) -> Any:
        if row.backward:
            return row.formula(graph, *inputs[:-1]), *row.backward(graph, *inputs)
        return row.formula(graph, *inputs)

    function = compiled(formula, len(operands) + len(row.numbers), "numpy")
    named = dict(zip(function.output_names, as_tuple(function(*operands, *row.numbers)), strict=True))
    return [named[name] for name in sorted(named)]


def differences(actual: Array, wanted: Array) -> tuple[Array, Array]:
    """Where the values differ, and where only the sign of a zero does. Any NaN matches any NaN."""
    unsigned = f"u{actual.itemsize}"
    with np.errstate(all="ignore"):
        unequal = (actual.view(unsigned) != wanted.view(unsigned)) & ~((actual != actual) & (wanted != wanted))
        if KIND[DataType(actual.dtype)] is not Kind.FLOAT:
            return unequal, np.zeros_like(unequal)
    zeros = (actual.view(unsigned) | wanted.view(unsigned)) << 1 == 0
    return unequal & ~zeros, unequal & zeros


def _worst_ulp(actual: Array, wanted: Array) -> float:
    limits = float_limits(DataType(wanted.dtype))
    got, true = actual.astype(np.float64), wanted.astype(np.float64)
    with np.errstate(all="ignore"):
        exponent = np.frexp(np.maximum(np.abs(true), float(limits.smallest_normal)))[1] - 1
        errors = np.ldexp(np.abs(got - true), limits.nmant - exponent)
    errors = np.where(differences(actual, wanted)[0], errors, 0)
    return float(np.nan_to_num(errors, nan=sys.float_info.max).max())


def compare(actual: Sequence[Array], wanted: Sequence[Array], exact: bool) -> Accuracy:
    for got, true in zip(actual, wanted, strict=True):
        if got.dtype != true.dtype:
            raise TypeError(f"the result is {got.dtype.name}, not {true.dtype.name}")
    wrong, zero_sign = np.mean([differences(*pair) for pair in zip(actual, wanted, strict=True)], axis=(0, 2))
    worst = None if exact else max(map(_worst_ulp, actual, wanted))
    return Accuracy(float(wrong), float(zero_sign), worst)

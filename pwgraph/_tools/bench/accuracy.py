"""Checks a sample of a result against the numpy backend."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pwgraph import NotSupportedError
from pwgraph._core.convert import bits_differ
from pwgraph._core.dtypes import KIND, Array, DataType, Kind, float_limits
from pwgraph._core.shapes import Shape
from pwgraph._runtime import adapter_of
from pwgraph._tools.bench.devices import Host
from pwgraph._tools.bench.peers import as_tuple, compiled, fused, training_step
from pwgraph._tools.bench.records import Accuracy
from pwgraph._tools.bench.rows import Row

SAMPLE_SIZE = 16384
_ENDS = 512


@cache
def _jax_gather() -> Callable[..., Any]:
    gather: Callable[..., Any] = sys.modules["jax"].jit(lambda array, index: array[index])
    return gather


class Sample:
    """Random positions in a result, and both its ends, where kernels have their special cases."""

    def __init__(self, shape: Shape, count: int = SAMPLE_SIZE) -> None:
        size = math.prod(shape)
        positions = np.arange(min(size, count))
        self.share = len(positions) / size
        if size > count:
            positions[-_ENDS:] += size - count
            positions[_ENDS:-_ENDS] = np.random.default_rng().integers(0, size, count - 2 * _ENDS)
        self.shape = shape
        self._index = tuple(np.ascontiguousarray(axis) for axis in np.unravel_index(positions, shape))

    def of(self, array: Any) -> Array:
        """Return the sampled values of an array that broadcasts to the shape. Only they are moved to the host."""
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
        adapter = adapter_of(array)
        assert adapter is not None
        return adapter.to_numpy(array[index])

    def check_shape(self, result: Any, like: Array) -> None:
        if tuple(result.shape) != self.shape:
            raise TypeError(f"expected a result of shape {self.shape}, got {tuple(result.shape)}")

    def spoil(self, result: Any) -> None:
        """Overwrite a result, as a pool hands its memory to the next call, which must write every value itself."""
        if isinstance(result, np.ndarray):
            result[self._index] = 1
        elif hasattr(result, "fill_"):
            result.detach().fill_(1)


class Slab(Sample):
    """Some whole rows or columns of a matrix, or all of it if no axis is kept."""

    def __init__(self, shape: Shape, kept_axis: int | None) -> None:
        self.shape, self._axis = shape, kept_axis
        size = 1 if kept_axis is None else shape[kept_axis]
        count = min(size, max(4 * SAMPLE_SIZE * size // math.prod(shape), 3))
        self._positions = np.linspace(0, size - 1, count).astype(np.int64)
        self.share = count / size

    def of(self, array: Any) -> Array:
        is_torch = hasattr(array, "detach")
        array = array.detach() if is_torch else array
        if self._axis is not None and array.ndim == 2:
            array = array[(*[slice(None)] * self._axis, self._positions.tolist() if is_torch else self._positions)]
        adapter = None if type(array).__module__.startswith("jax") else adapter_of(array)
        return adapter.to_numpy(array).copy() if adapter else np.asarray(array)

    def check_shape(self, result: Any, like: Array) -> None:
        """The sample itself shows a wrong shape, as its own then differs."""
        if self.of(result).shape != like.shape:
            raise TypeError(f"a result has the wrong shape, {tuple(result.shape)}")

    def spoil(self, result: Any) -> None:
        if isinstance(result, np.ndarray):
            result.fill(1)
        else:
            super().spoil(result)


class Expected(NamedTuple):
    """What the numpy backend gives, in the order of the formula's results."""

    stepwise: Sequence[Array]
    """Rounded after every node."""
    precise: Sequence[Array] | None = None
    """For approximate rows: worked out in float64 and rounded once, as a library that keeps more precision aims at."""


def _fused_results(row: Row, arrays: Sequence[Array]) -> list[Array]:
    if not row.needs_torch:
        return [fused(row, "numpy")(*arrays)]
    tensors, function = [Host().to_torch(x) for x in arrays], fused(row, "numpy")
    found = training_step(row, function, tensors)()[:2] if row.trains else [function(*tensors)]
    return [Slab((1,), None).of(x) for x in found]


def _pointwise_results(row: Row, arrays: Sequence[Array]) -> list[Array]:
    def formula(graph: Any, *inputs: Any) -> Any:
        if row.backward:
            return row.formula(graph, *inputs[:-1]), *row.backward(graph, *inputs)
        return row.formula(graph, *inputs)

    function = compiled(formula, len(arrays) + len(row.numbers), "numpy")
    named = dict(zip(function.output_names, as_tuple(function(*arrays, *row.numbers)), strict=True))
    return [named[name] for name in sorted(named)]


def expected(row: Row, operands: Sequence[Array]) -> Expected:
    results = _fused_results if row.fused else _pointwise_results
    stepwise = results(row, operands)
    if row.exact:
        return Expected(stepwise)
    wide = results(row, [x if x.dtype.kind == "i" else x.astype(np.float64) for x in operands])
    return Expected(stepwise, [x.astype(narrow.dtype) for x, narrow in zip(wide, stepwise, strict=True)])


def differences(actual: Array, wanted: Array) -> tuple[Array, Array]:
    """Return where the values differ, and where only the sign of a zero does. Any NaN matches any NaN."""
    unsigned = f"u{actual.itemsize}"
    with np.errstate(all="ignore"):
        unequal = bits_differ(actual, wanted)
        if KIND[DataType(actual.dtype)] is not Kind.FLOAT:
            return unequal, np.zeros_like(unequal)
    zeros = (actual.view(unsigned) | wanted.view(unsigned)) << 1 == 0
    return unequal & ~zeros, unequal & zeros


def _distances(actual: Array, wanted: Array) -> Array:
    """Return the errors in ulp, and as a share of what half the digits allow, which no approximation nears."""
    limits = float_limits(DataType(wanted.dtype))
    got, true = actual.astype(np.float64), wanted.astype(np.float64)
    with np.errstate(all="ignore"):
        errors = np.where(differences(actual, wanted)[0], np.abs(got - true), 0)
        sizes = np.nan_to_num(np.abs(true), posinf=0)
        exponent = np.frexp(np.maximum(sizes, float(limits.smallest_normal)))[1] - 1
        allowed = np.maximum(sizes, 1) * 2 ** (-limits.nmant / 2)
        return np.nan_to_num([np.ldexp(errors, limits.nmant - exponent), errors / allowed], nan=sys.float_info.max)


def compare(actual: Sequence[Array], wanted: Expected) -> Accuracy:
    pairs = list(zip(actual, wanted.stepwise, strict=True))
    for got, true in pairs:
        if got.dtype != true.dtype:
            raise NotSupportedError(f"it gives {got.dtype.name}, not {true.dtype.name}")
    wrong, zero_sign = np.hstack([differences(got.ravel(), true.ravel()) for got, true in pairs]).mean(axis=1)
    if wanted.precise is None:
        return Accuracy(float(wrong), float(zero_sign), None)
    both = [
        np.hstack([_distances(a.ravel(), b.ravel()) for a, b in zip(actual, reference, strict=True)])
        for reference in (wanted.stepwise, wanted.precise)
    ]
    ulps, shares = np.minimum(*both)
    return Accuracy(float(np.mean(shares > 1)), float(zero_sign), float(ulps.max()))

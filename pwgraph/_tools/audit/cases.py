"""The operations that are audited, and their operands."""

import itertools
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pwgraph._core.dtypes import Array, DataType, float_limits
from pwgraph._tools.audit import answers
from pwgraph._tools.bench.rows import Formula

FAMILIES = ("ordinary", "random bits", "edges")
FAMILY_SIZE = 4096
CONSTANT = 49.0


class Operation(NamedTuple):
    name: str
    formula: Formula
    answer: Callable[..., float]
    data_types: tuple[str, ...]
    operands: int = 2


_F32, _FLOATS, _INTEGERS = ("float32",), ("float32", "float64", "float16", "bfloat16"), ("int32", "int64")


def _rounded_twice(a: float, b: float) -> float:
    return float(np.float32(a * b)) + a


OPERATIONS = (
    Operation("a % b", lambda m, a, b: a % b, answers.floor_mod, _FLOATS + _INTEGERS),
    Operation("fmod(a, b)", lambda m, a, b: m.mod(a, b), answers.mod, _FLOATS[:2] + _INTEGERS[1:]),
    Operation("a // b", lambda m, a, b: a // b, answers.floor_div, _FLOATS[:2] + _INTEGERS),
    Operation("a / b", lambda m, a, b: a / b, answers.div, _FLOATS),
    Operation(f"a / {CONSTANT:g}", lambda m, a: a / CONSTANT, lambda a: a / CONSTANT, _F32, operands=1),
    Operation("sqrt(a)", lambda m, a: m.sqrt(a), answers.sqrt, _F32, operands=1),
    Operation("a * b", lambda m, a, b: a * b, lambda a, b: a * b, _F32),
    Operation("a * b + a", lambda m, a, b: a * b + a, _rounded_twice, _F32),
)


class Case(NamedTuple):
    """An operation in one type: `FAMILY_SIZE` operands of each family in turn, and the right results."""

    operation: Operation
    data_type: str
    operands: tuple[Array, ...]
    expected: Array


def _random_bits(generator: np.random.Generator, dtype: Any, count: int) -> Array:
    return np.frombuffer(generator.bytes(2 * count * dtype.itemsize), dtype).reshape(2, count)


def _float_pairs(generator: np.random.Generator, element: DataType, count: int) -> list[Array]:
    dtype, limits = element.numpy, float_limits(element)
    signs = generator.choice([-1, 1], (2, count))
    ordinary = (signs * [generator.uniform(0, 100, count), generator.uniform(0.5, 10, count)]).astype(dtype)
    ends = [float(x) for x in (limits.smallest_subnormal, limits.smallest_normal, limits.max)]
    sizes = [0, 1e-10, 0.1, 1, 3, 6, CONSTANT, 180, 360, np.inf, *ends]
    special = np.array(list(itertools.product([np.nan, *sizes, *(-float(x) for x in sizes)], repeat=2))).T
    divisors = ordinary[1, special.shape[1] :]
    multiples = (generator.integers(-60, 60, len(divisors)) * divisors.astype(np.float64)).astype(dtype)
    bits = multiples.view(f"i{dtype.itemsize}")
    bits += generator.integers(-1, 2, len(bits), bits.dtype) * (multiples != 0)
    edges = np.hstack([special.astype(dtype), np.stack([multiples, divisors])])
    return [ordinary, _random_bits(generator, dtype, count), edges]


def _integer_pairs(generator: np.random.Generator, element: DataType, count: int) -> list[Array]:
    dtype, limits = element.numpy, np.iinfo(element.numpy)
    ordinary = np.stack([generator.integers(-(10**6), 10**6, count), generator.integers(-1000, 1000, count)])
    sizes = [1, 2, 3, 2**24 + 1, 2**30, 2**53 + 1, limits.max // 2 + 2, limits.max - 1, limits.max]
    values = [0, limits.min, *(sign * size for size in sizes if size <= limits.max for sign in (1, -1))]
    edges = np.resize(np.array(list(itertools.product(values, repeat=2)), dtype), (count, 2)).T
    return [ordinary.astype(dtype), _random_bits(generator, dtype, count), edges]


def _has_one_answer(operation: Operation, element: DataType, a: Array, b: Array) -> Any:
    """Return False for the pairs on which libraries differ by design."""
    if element.numpy.kind == "i":
        return (b != 0) & ~((a == np.iinfo(a.dtype).min) & (b == -1))
    if operation.answer is not answers.floor_div:
        return np.ones(len(a), bool)
    # Beyond this, even NumPy and Python can miss the floor by one.
    return np.isfinite(b) & (np.abs(a / b) < 2.0 ** (float_limits(element).nmant - 2))


def _case(operation: Operation, data_type: str) -> Case:
    element, generator = DataType(data_type), np.random.default_rng(zlib.crc32(data_type.encode()))
    integral = element.numpy.kind == "i"
    families = (_integer_pairs if integral else _float_pairs)(generator, element, FAMILY_SIZE)
    kept = [pairs.T[_has_one_answer(operation, element, *pairs)] for pairs in families]
    a, b = np.concatenate([np.resize(pairs, (FAMILY_SIZE, 2)) for pairs in kept]).T
    operands = (a.copy(), b.copy())[: operation.operands]
    numbers = [(x if integral else x.astype(np.float64)).tolist() for x in operands]
    results = np.array(list(map(operation.answer, *numbers)), np.int64 if integral else np.float64)
    return Case(operation, data_type, operands, results.astype(element.numpy))


@cache
def cases() -> list[Case]:
    """Return every operation in each of its types. The operands are the same on every run."""
    with np.errstate(all="ignore"):
        return [_case(operation, data_type) for operation in OPERATIONS for data_type in operation.data_types]

"""The digests of each mode's results on fixed inputs. `cpu` and `cupy` must give them on every machine.

The inputs are made from integers by exact operations, so they depend on no random number generator or maths library.
"""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import pwgraph
from pwgraph import DataType, Graph
from pwgraph._core.convert import convert
from pwgraph._core.dtypes import KIND, Array, Kind, float_limits
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._ops import OPS, Op
from pwgraph._tools.bench.records import reason_of

FILE = Path(__file__).with_name("digests.txt")
SIZE = 1 << 13
_DTYPES = (DataType.FLOAT16, DataType.BFLOAT16, DataType.FLOAT32, DataType.FLOAT64, DataType.INT32)
_ATTRIBUTES = {"negative_slope": 0.1, "upper_clip": 6.0, "elu_alpha": 1.67, "softplus_beta": 2.3, "swish_beta": 1.702}


def _random_words(label: str) -> Array:
    return np.frombuffer(hashlib.shake_128(label.encode()).digest(8 * SIZE), "<u8").astype(np.uint64)


def _operand(dtype: DataType, port: int) -> Array:
    """Return all pairs of edge values, and then random bits, values near 1 and everyday values in turn."""
    words, choices = (_random_words(f"{dtype} {port} {part}") for part in ("words", "choices"))
    values: Array
    random_bits = words.astype(f"u{dtype.itemsize}").view(dtype.numpy)
    if KIND[dtype] is Kind.INTEGER:
        values = random_bits >> (choices % 32).astype(dtype.numpy)
        edges = np.array([0, 1, -1, 2, -2, 31, 32, 2**31 - 1, -(2**31)], dtype.numpy)
    else:
        fraction = (words.view(np.int64) >> 10) * 2.0**-53  # from -1 to 1
        near_one = 1 + np.ldexp(fraction, -(choices % 50).astype(np.int32))
        everyday = np.ldexp(fraction, (choices % 14).astype(np.int32) - 3)
        values = convert(np.where(np.arange(SIZE) % 8 == 1, near_one, everyday), DataType.FLOAT64, dtype)
        values[::8] = random_bits[::8]
        limits = float_limits(dtype)
        ends = map(float, (limits.smallest_subnormal, limits.smallest_normal, limits.max))
        sizes = np.array([0, 0.5, 1, 2, 3, 88, 100, 710, 740, np.inf, np.nan, *ends])
        edges = convert(np.concatenate([sizes, -sizes]), DataType.FLOAT64, dtype)
    values[: edges.size**2] = np.tile(edges, edges.size) if port else np.repeat(edges, edges.size)
    return values


def _settings(op: Op) -> Iterator[dict[str, Any]]:
    """Yield the attributes that an op is run with: the defaults, and others if it has any."""
    yield {attribute.name: 0 for attribute in op.attributes if attribute.is_axis}
    if others := {name: _ATTRIBUTES[name] for name in (x.name for x in op.attributes) if name in _ATTRIBUTES}:
        yield others


def _digest(results: list[Array]) -> str:
    """Hash the results' bits, with one pattern for every NaN."""
    values = np.concatenate(results)
    bits = values.view(f"u{values.itemsize}").astype(f"<u{values.itemsize}")
    bits[values != values] = np.iinfo(bits.dtype).max
    return hashlib.sha256(bits.tobytes()).hexdigest()[:16]


def computed(backend: str) -> dict[str, str]:
    """Return a backend's digests, by names such as "EXP float32"."""
    graph, names = Graph(), []
    with exact_arithmetic():
        operands = {dtype: [_operand(dtype, port) for port in range(2)] for dtype in _DTYPES}
    # The dtypes of a mode are neighbours, so that they land in one kernel and share its compiled function.
    for (mode, op), (dtype, (a, b)) in itertools.product(OPS.items(), operands.items()):
        for attributes in _settings(op):
            if KIND[dtype] in (op.rule if attributes else op.type_rule(())).kinds:
                graph.pointwise(mode, *(a, b, a)[: len(op.ports)], **attributes)
                names.append(f"{mode} {dtype}")
    results: dict[str, list[Array]] = {}
    for name, result in zip(names, graph.execute(backend=backend), strict=True):
        results.setdefault(name, []).append(result)
    with exact_arithmetic():
        return {name: _digest(arrays) for name, arrays in results.items()}


def recorded() -> dict[str, str]:
    """Return the digests that come with pwgraph."""
    return {name: digest for name, _, digest in (line.rpartition(" ") for line in FILE.read_text().splitlines())}


@dataclass
class DigestCheck:
    """How a backend's digests compare with the recorded ones."""

    backend: str
    checked: int = 0
    different: list[str] = field(default_factory=list)
    unavailable: str | None = None
    failed: str | None = None

    @property
    def flawless(self) -> bool:
        return not (self.different or self.failed)


def check(backend: str) -> DigestCheck:
    if reason := pwgraph.probe().reason(backend):
        return DigestCheck(backend, unavailable=reason)
    try:
        actual, expected = computed(backend), recorded()
    except pwgraph.Error as error:
        return DigestCheck(backend, failed=reason_of(error))
    names = list(expected | actual)
    return DigestCheck(backend, len(names), [name for name in names if actual.get(name) != expected.get(name)])

"""Measures how often a library's functions give other bits on the GPU than on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pwgraph._core.convert import bits_differ
from pwgraph._core.dtypes import Array
from pwgraph._tools.audit.run import LIBRARIES, Audit
from pwgraph._tools.bench import peers
from pwgraph._tools.bench.accuracy import Sample
from pwgraph._tools.bench.devices import Device
from pwgraph._tools.bench.records import reason_of
from pwgraph._tools.bench.rows import Row

FUNCTIONS = ("exp", "log", "sin", "tanh")
DTYPES = ("float32", "float64")
INPUTS = np.linspace(0.01, 8, 1 << 14)
_ON_GPU = {"numpy": "cupy"}
"""The library that stands in for one that runs on a CPU only."""


@dataclass
class Agreement:
    library: str
    different: dict[str, float] = field(default_factory=dict)
    """The share of results that differ, by names such as "exp float32"."""
    failed: str | None = None


def comparable(audits: Sequence[Audit]) -> list[str]:
    """Return the libraries that were audited on the CPU, and on the GPU too."""
    ran = [(audit.library, audit.device) for audit in audits if not audit.absent]
    return [name for name, device in ran if device == "cpu" and (_ON_GPU.get(name, name), "gpu") in ran]


def _results(library: str, device: Device) -> list[Array]:
    def formula(m: object, *arrays: object) -> object:
        return tuple([getattr(m, function)(x) for function in FUNCTIONS for x in arrays])

    arrays = [device.from_numpy(INPUTS.astype(dtype)) for dtype in DTYPES]
    results = LIBRARIES[library](device).prepare(Row("functions", formula, ()), arrays)()
    return [Sample(INPUTS.shape, INPUTS.size).of(result) for result in peers.as_tuple(results)]


def compare(library: str, cpu: Device, gpu: Device) -> Agreement:
    partner = _ON_GPU.get(library, library)
    label = library if partner == library else f"{library} and {partner}"
    try:
        pairs = zip(_results(library, cpu), _results(partner, gpu), strict=True)
    except Exception as error:
        return Agreement(label, failed=reason_of(error))
    names = [f"{function} {dtype}" for function in FUNCTIONS for dtype in DTYPES]
    return Agreement(label, {name: float(bits_differ(*pair).mean()) for name, pair in zip(names, pairs, strict=True)})

"""Runs the cases on a library, and scores what it gives."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pwgraph._core.dtypes import Array
from pwgraph._tools.audit.cases import FAMILIES, Case
from pwgraph._tools.bench import peers
from pwgraph._tools.bench.accuracy import Sample, differences
from pwgraph._tools.bench.devices import Device
from pwgraph._tools.bench.records import Attempt, reason_of
from pwgraph._tools.bench.rows import Row


def _triton(device: Device) -> peers.Peer:
    from pwgraph._tools.audit.triton_peer import Triton

    return Triton(device)


LIBRARIES: dict[str, Callable[[Device], peers.Peer]] = {
    "pwgraph": partial(peers.Pwgraph, backend="auto"),
    **{name: peers.PEERS[name] for name in ("numpy", "numexpr", "torch", "torch.compile", "cupy", "jax")},
    "triton": _triton,
    "cudnn-raw": partial(peers.Pwgraph, backend="cudnn-raw"),
}


@dataclass
class Score(Attempt):
    """How a library did on one case."""

    operation: str
    data_type: str
    wrong: dict[str, float] = field(default_factory=dict)
    """For each family of operands, the share of results with a wrong value."""
    zero_sign: float = 0.0
    """The share of all results that differ only in the sign of a zero."""
    example: str | None = None
    unsupported: str | None = None
    failed: str | None = None


@dataclass
class Audit:
    """How a library did on every case, on one device."""

    library: str
    device: str
    scores: list[Score] = field(default_factory=list)
    absent: str | None = None

    @property
    def label(self) -> str:
        return f"{self.library} ({self.device})"

    @property
    def flawless(self) -> bool:
        return not self.absent and not any(score.failed or score.example or score.zero_sign for score in self.scores)


def _shown(value: Any) -> str:
    """Format a value with just the digits that tell it from its neighbours."""
    return str(np.float32(value) if value.dtype.kind == "V" else value)


def _example(case: Case, actual: Array, wrong: Array) -> str:
    """Describe the miss that is shortest to read, from the first family that has one."""
    family = np.arange(len(wrong)) * len(FAMILIES) // len(wrong)
    places = np.flatnonzero(wrong & (family == family[wrong.argmax()]))[:200]

    def sentence(place: Any) -> str:
        operands = ", ".join(f"{name} = {_shown(x[place])}" for name, x in zip("ab", case.operands, strict=False))
        return f"{operands} gave {_shown(actual[place])}, not {_shown(case.expected[place])}"

    return min(map(sentence, places), key=len)


def _fill(score: Score, case: Case, result: Any) -> None:
    actual = Sample(case.expected.shape, case.expected.size).of(result)
    if case.expected.dtype.kind == "i" and actual.dtype.kind == "f":
        score.unsupported = f"it has no form for integers, and gives {actual.dtype.name}"
        return
    if actual.dtype != case.expected.dtype:  # A wider result is a convention, not a wrong value.
        actual = actual.astype(case.expected.dtype)
    wrong, zero_sign = differences(actual, case.expected)
    score.wrong = dict(zip(FAMILIES, wrong.reshape(len(FAMILIES), -1).mean(axis=1).tolist(), strict=True))
    score.zero_sign = float(zero_sign.mean())
    if wrong.any():
        score.example = _example(case, actual, wrong)


def _results(peer: peers.Peer, group: Sequence[Case]) -> tuple[Any, ...]:
    """Run some cases as one function of all their operands."""
    formulas = [case.operation.formula for case in group]
    bounds = list(itertools.pairwise([0, *itertools.accumulate(len(case.operands) for case in group)]))

    def together(m: Any, *values: Any) -> Any:
        return tuple([formula(m, *values[low:high]) for formula, (low, high) in zip(formulas, bounds, strict=True)])

    arrays = [peer.device.from_numpy(x) for case in group for x in case.operands]
    row = Row(group[0].operation.name, together if group[1:] else formulas[0], ())
    return peers.as_tuple(peer.prepare(row, arrays)())


def audit(library: str, device: Device, cases: Sequence[Case]) -> Audit:
    found = Audit(library, "gpu" if device.on_gpu else "cpu")
    try:
        peer = LIBRARIES[library](device)
    except Exception as error:
        found.absent = reason_of(error)
        return found
    # Each call of torch.compile takes seconds, so it gets all the cases at once.
    for group in [cases] if library == "torch.compile" else [[case] for case in cases]:
        scores = [Score(case.operation.name, case.data_type) for case in group]
        try:
            with np.errstate(all="ignore"):
                for score, case, result in zip(scores, group, _results(peer, group), strict=True):
                    _fill(score, case, result)
        except Exception as error:
            for score in scores:
                score.stop(error)
        found.scores += scores
    return found

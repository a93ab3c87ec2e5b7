"""Measures each approximate mode against its true value, and holds it to its bound and to the cpu backend's bits."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from pwgraph import Graph
from pwgraph._ops import OPS
from tests.exhaustive import long_double, oracles
from tests.exhaustive.findings import Finding
from tests.exhaustive.operands import Draws, across_the_domain, differ, every_value, pairs_across_the_domain
from tests.exhaustive.oracles import TRUE_VALUES_OF_PAIRS
from tests.support.bounds import GATED, GATED_SLOPES, SLOPES, max_ulp

USUAL = 16
"""Normal inputs up to this size are the range over which fast_math's error is also given apart."""


def _definition(op):
    """Return a mode's definition in float64, which the other tests hold to its true values."""

    def true_values(x):
        with np.errstate(all="ignore"):
            return torch.from_numpy(op.reference(x.cpu().numpy())).to(x.device)

    return true_values


_OF_ONE_VALUE = [op for op in OPS.values() if op.ports == ("input",) and not op.exact]
TRUE_VALUES = {op.name: _definition(op) for op in _OF_ONE_VALUE} | oracles.TRUE_VALUES
"""An oracle in torch is optional. It is quicker on a GPU, and shares nothing with the `numpy` backend."""


@cache
def kernel(mode, backend, fast_math):
    g = Graph(fast_math=fast_math)
    g.pointwise(mode, *(g.tensor() for _ in range(2 if mode.endswith("_BWD") or mode in TRUE_VALUES_OF_PAIRS else 1)))
    return g.compile(backend)


class Truth:
    """A mode's true values on some operands, and what the contract allows there."""

    def __init__(self, mode, *operands):
        self._mode, self._operands = mode, operands
        x, limits = operands[0], torch.finfo(operands[0].dtype)
        if x.dtype == torch.float64:
            self._true, self._leftover = long_double.true_values(mode, *operands)
            # A value just below a power of two has the smaller ulp, even if it rounds up to that power.
            size = torch.where(self._leftover * self._true.sign() < 0, self._true * (1 - 2.0**-53), self._true).abs_()
        else:
            function = TRUE_VALUES_OF_PAIRS[mode] if operands[1:] else TRUE_VALUES[mode]
            self._true, self._leftover = function(*(operand.double() for operand in operands)), None
            size = self._true.abs()
        rounded = self._true.to(x.dtype)
        self._rounded = None if rounded.isfinite().all() else rounded
        if mode == "LOGADDEXP":
            size = torch.maximum(size, torch.maximum(*operands).abs())
        size = size.clamp_(1 if mode in GATED_SLOPES else limits.tiny, limits.max).nan_to_num_(1)
        self._ulp = size.view(torch.int64).bitwise_and_(0x7FF << 52).view(torch.float64).mul_(limits.eps)
        # Where the plain bound does not hold, and the one that holds there.
        self._tail, self._tail_bound = None, None
        if mode in GATED:
            near = x.double().clamp(min=-1000)  # Further out, the formula would pass any result at all.
            growing = torch.where(x < -1, 8 + near * near * (2 - near / 4), 8)
            allowed = self._ulp.new_tensor(128 * limits.tiny) / self._ulp
            self._tail, self._tail_bound = (x < -1) | (allowed > 8), torch.maximum(growing, allowed)
        elif mode in SLOPES:
            self._tail, self._tail_bound = self._true < limits.tiny, 1e300

    def judge(self, finding, actual):
        x = self._operands[0]
        if (actual.dtype, actual.shape) != (x.dtype, x.shape):
            raise TypeError(f"expected a result of {x.dtype} {x.shape}, got {actual.dtype} {actual.shape}")
        errors = actual - self._true
        if self._rounded is not None:
            errors.masked_fill_(~differ(actual, self._rounded) & ~self._rounded.isfinite(), 0)
        if finding.fast_math:
            usual = (x.abs() >= torch.finfo(x.dtype).tiny) & (x.abs() <= USUAL)
            if usual.any():
                mixed = errors.abs() / self._true.abs().clamp_(1, 2.0**128).nan_to_num_(1)
                finding.worst["usual"] = self._worst(mixed.masked_fill_(~usual, 0).nan_to_num_(math.inf, math.inf))
        ulps = errors.div_(self._ulp)
        if self._leftover is not None:
            ulps -= self._leftover / self._ulp / long_double.LEFTOVER_SCALE
        # A NaN on one side alone leaves NaN, which counts as an infinite error.
        ulps = ulps.abs_().nan_to_num_(math.inf, math.inf)
        finding.count = len(ulps)
        plain = ulps if self._tail is None else ulps.masked_fill(self._tail, 0)
        finding.worst["ulp"] = self._worst(plain)
        if finding.fast_math:  # It promises no bound.
            return finding
        shares, limit = ulps, max_ulp(self._mode)
        if self._tail is not None:
            shares, limit = torch.where(self._tail, ulps / self._tail_bound, ulps / limit), 1
        worst = finding.worst["ulp"] if shares is plain else self._worst(shares)
        finding.worst["share of bound"] = {**worst, "error": worst["error"] / limit}
        if worst["error"] >= limit:
            finding.wrong = int((shares >= limit).sum())
            finding.example = self.example(int(shares.argmax()), actual, self._true)
        return finding

    def example(self, index, actual, expected):
        operands = ", ".join(repr(operand[index].item()) for operand in self._operands)
        return f"for {operands}, expected {expected[index].item()!r}, got {actual[index].item()!r}"

    def _worst(self, errors):
        error, index = errors.max(0)
        return {"error": error.item(), "at": [operand[index].item() for operand in self._operands]}


def _on_cpu(mode, inputs):
    """Return the cpu backend's results, on the inputs' device. Pinned memory keeps the copies from setting the pace."""
    out, *copies = (torch.empty_like(x, device="cpu", pin_memory=x.is_cuda) for x in (inputs[0], *inputs))
    kernel(mode, "cpu", False)(*map(torch.Tensor.copy_, copies, inputs), out=out)
    return out.to(inputs[0].device)


class Function(NamedTuple):
    part: str
    mode: str
    dtype: torch.dtype
    total: int
    against_cpu: bool = False
    """Also require the bits of the cpu backend."""

    @property
    def name(self):
        return f"{self.mode} in {self._type}"

    @property
    def _type(self):
        return str(self.dtype).removeprefix("torch.")

    def _operands(self, draws):
        if self.mode in TRUE_VALUES_OF_PAIRS:
            return pairs_across_the_domain(draws, self.dtype)
        return ((every_value if self.dtype == torch.float32 else across_the_domain)(draws, self.dtype),)

    def run(self, chunk, backend, fast_maths):
        operands = self._operands(Draws(self.name, chunk))
        truth = Truth(self.mode, *operands)
        inputs = (torch.ones_like(operands[0]), *operands) if self.mode.endswith("_BWD") else operands
        for fast_math in fast_maths if self.part == "approximate" else [False]:
            actual = kernel(self.mode, backend, fast_math)(*inputs)
            finding = truth.judge(Finding(self.part, self._type, self.mode, fast_math), actual)
            if self.against_cpu and not fast_math:
                expected = _on_cpu(self.mode, inputs)
                different = differ(actual, expected)
                finding.compared, finding.different = len(different), int(different.sum())
                if finding.different:
                    finding.example = truth.example(int(different.to(torch.uint8).argmax()), actual, expected)
            yield finding


CHECKS = [
    *(Function("approximate", mode, torch.float32, 2**32) for mode in TRUE_VALUES),
    *(Function("approximate-float64", mode, torch.float64, 2**26) for mode in oracles.TRUE_VALUES),
    *(Function("approximate-pairs", mode, torch.float32, 2**30) for mode in TRUE_VALUES_OF_PAIRS),
    *(Function("approximate-pairs", mode, torch.float64, 2**28) for mode in TRUE_VALUES_OF_PAIRS),
]

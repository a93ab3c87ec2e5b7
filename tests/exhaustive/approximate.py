"""Measures each approximate function of one float32 value against its true value, and holds it to its bound."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from pwgraph import Graph
from pwgraph._ops import OPS
from tests.exhaustive import oracles
from tests.exhaustive.findings import Finding
from tests.exhaustive.operands import Draws, every_value


def _definition(op):
    """Return a mode's definition in float64, which the other tests hold to its true values."""

    def true_values(x):
        with np.errstate(all="ignore"):
            return torch.from_numpy(op.reference(x.cpu().numpy())).to(x.device)

    return true_values


_OF_ONE_VALUE = [op for op in OPS.values() if op.ports == ("input",) and not op.exact]
TRUE_VALUES = {op.name: _definition(op) for op in _OF_ONE_VALUE} | oracles.TRUE_VALUES
"""An oracle in torch is optional. It is quicker on a GPU, and shares nothing with the `numpy` backend."""

SMALLEST_NORMAL = 2.0**-126
USUAL = 16
"""Normal inputs up to this size are the range over which fast_math's error is also given apart."""

# The contract, written out here again so that a change to pwgraph's own records cannot loosen the check.
_ACTIVATIONS = ("SIGMOID_FWD", "ELU_FWD", "SOFTPLUS_FWD")
_GATED = ("SWISH_FWD", "GELU_FWD", "GELU_APPROX_TANH_FWD")
_SLOPES = ("TANH_BWD", "SIGMOID_BWD", "ELU_BWD", "SOFTPLUS_BWD")
_GATED_SLOPES = ("SWISH_BWD", "GELU_BWD", "GELU_APPROX_TANH_BWD")


def bound(mode):
    return 12 if mode in _SLOPES else 8 if mode in _ACTIVATIONS + _GATED + _GATED_SLOPES else 4


@cache
def kernel(mode, backend, fast_math):
    g = Graph(fast_math=fast_math)
    g.pointwise(mode, *(g.tensor() for _ in range(2 if mode.endswith("_BWD") else 1)))
    return g.compile(backend)


def _worst(errors, x):
    error, place = errors.max(0)
    return {"error": error.item(), "at": x[place].item()}


class Truth:
    """A mode's true values on some inputs, and what the contract allows there."""

    def __init__(self, mode, x):
        self._mode, self._x = mode, x
        wide = x.double()
        self._true = TRUE_VALUES[mode](wide)
        rounded = self._true.float()
        self._rounded = None if rounded.isfinite().all() else rounded
        size = self._true.abs().clamp_(1 if mode in _GATED_SLOPES else SMALLEST_NORMAL, 2.0**127)
        self._ulp = size.nan_to_num_(1).view(torch.int64).bitwise_and_(0x7FF << 52).view(torch.float64).mul_(2.0**-23)
        # Where the plain bound does not hold, and the one that holds there.
        self._tail, self._tail_bound = None, None
        if mode in _GATED:
            near = wide.clamp(min=-1000)  # Further out, the formula would pass any result at all.
            growing = torch.where(x < -1, 8 + near * near * (2 - near / 4), 8)
            allowed = 128 * SMALLEST_NORMAL / self._ulp
            self._tail, self._tail_bound = (x < -1) | (allowed > 8), torch.maximum(growing, allowed)
        elif mode in _SLOPES:
            self._tail, self._tail_bound = self._true < SMALLEST_NORMAL, 1e300

    def judge(self, finding, actual):
        if (actual.dtype, actual.shape) != (self._x.dtype, self._x.shape):
            raise TypeError(f"the result is {actual.dtype} {actual.shape}")
        errors = (actual - self._true).abs_()
        if self._rounded is not None:
            same = (actual == self._rounded) | (actual.isnan() & self._rounded.isnan())
            errors.masked_fill_(same & ~self._rounded.isfinite(), 0)
        if finding.fast_math:
            size = self._x.abs()
            usual = (size >= SMALLEST_NORMAL) & (size <= USUAL)
            if usual.any():
                mixed = errors / self._true.abs().clamp_(1, 2.0**128).nan_to_num_(1)
                finding.worst["usual"] = _worst(mixed.masked_fill_(~usual, 0).nan_to_num_(math.inf, math.inf), self._x)
        # A NaN on one side alone leaves NaN, which counts as an infinite error.
        ulps = errors.div_(self._ulp).nan_to_num_(math.inf, math.inf)
        finding.count = len(ulps)
        plain = ulps if self._tail is None else ulps.masked_fill(self._tail, 0)
        finding.worst["ulp"] = _worst(plain, self._x)
        if finding.fast_math:  # It promises no bound.
            return finding
        shares, limit = ulps, bound(self._mode)
        if self._tail is not None:
            shares, limit = torch.where(self._tail, ulps / self._tail_bound, ulps / limit), 1
        worst = finding.worst["ulp"] if shares is plain else _worst(shares, self._x)
        finding.worst["share of bound"] = {**worst, "error": worst["error"] / limit}
        if worst["error"] > limit:
            place = int(shares.argmax())
            finding.wrong = int((shares > limit).sum())
            values = (self._x[place].item(), actual[place].item(), self._true[place].item())
            finding.example = "x = {!r} gave {!r}, not {!r}".format(*values)
        return finding


class Function(NamedTuple):
    name: str
    part: str = "approximate"
    total: int = 2**32

    def run(self, chunk, backend, fast_maths):
        x = every_value(Draws(self.name, chunk), torch.float32)
        truth = Truth(self.name, x)
        inputs = (torch.ones_like(x), x) if self.name.endswith("_BWD") else (x,)
        for fast_math in fast_maths:
            actual = kernel(self.name, backend, fast_math)(*inputs)
            yield truth.judge(Finding(self.part, "float32", self.name, fast_math), actual)


CHECKS = [Function(mode) for mode in TRUE_VALUES]

"""Checks the division family, and that nothing is contracted, bit for bit on pairs of operands."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch

from pwgraph import Graph
from tests.exhaustive import operands
from tests.exhaustive.findings import Finding
from tests.exhaustive.operands import DIVIDENDS_PER_DIVISOR, Draws, bits_of, differ
from tests.exhaustive.oracles import UNSIGNED, exact_results

OPERATIONS = {
    "DIV": lambda g, a, b, dtype: g.div(a, b),
    "DIV in the type": lambda g, a, b, dtype: g.div(a, b, compute_data_type=dtype),
    "MOD": lambda g, a, b, dtype: g.mod(a, b),
    "FLOOR_MOD": lambda g, a, b, dtype: g.floor_mod(a, b),
    "FLOOR_DIV": lambda g, a, b, dtype: g.floor_div(a, b),
    "a * b + a": lambda g, a, b, dtype: a * b + a,
}


@cache
def kernel(operation, dtype, backend, fast_math):
    g = Graph(fast_math=fast_math)
    OPERATIONS[operation](g, g.tensor(), g.tensor(), dtype)
    return g.compile(backend)


def _number(values, place):
    bits = bits_of(values)[place].cpu()
    if values.dtype.is_floating_point:
        return bits.view(values.dtype).item()
    return bits.item() % 2 ** (8 * values.itemsize) if values.dtype in UNSIGNED else bits.item()


def judge(finding, actual, expected, a, b):
    """Fill in a finding by bits. Any NaN matches any NaN."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise TypeError(f"the result is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}")
    wrong = differ(actual, expected)
    finding.count = len(wrong)
    if wrong.any():
        finding.wrong, place = int(wrong.sum()), int(wrong.to(torch.uint8).argmax())
        finding.example = "a = {!r}, b = {!r} gave {!r}, not {!r}".format(
            *(_number(values, place) for values in (a, b, actual, expected))
        )
    return finding


class Pairs(NamedTuple):
    part: str
    dtype: torch.dtype
    make: Callable
    total: int

    @property
    def type_name(self):
        return str(self.dtype).removeprefix("torch.")

    @property
    def name(self):
        return f"{self.type_name}, {self.make.__name__.replace('_', ' ')}"

    def run(self, chunk, backend, fast_maths):
        a, b = self.make(Draws(self.name, chunk), self.dtype)
        divisors = None
        if self.make is operands.one_divisor:
            divisors = bits_of(b)[::DIVIDENDS_PER_DIVISOR].contiguous().cpu().numpy().view(self.type_name).tolist()
        for operation, expected in exact_results(a, b):
            for fast_math in fast_maths:
                function = kernel(operation, self.dtype, backend, fast_math)
                if divisors is None:
                    actual = function(a, b)
                else:
                    runs = list(map(function, a.split(DIVIDENDS_PER_DIVISOR), divisors))
                    actual = torch.cat([bits_of(run) for run in runs]).view(runs[0].dtype)
                yield judge(Finding(self.part, self.name, operation, fast_math), actual, expected, a, b)


AIMED = (operands.near_multiples, operands.quotients_at_cut_offs, operands.extreme_divisors, operands.special_values)
_WIDE_FLOATS = (torch.float32, torch.float64)

CHECKS = [
    *(Pairs("8-bit", dtype, operands.every_pair, 2**16) for dtype in (torch.int8, torch.uint8)),
    *(
        Pairs("16-bit", t, operands.every_pair, 2**32)
        for t in (torch.float16, torch.bfloat16, torch.int16, torch.uint16)
    ),
    *(Pairs("floats", dtype, operands.random_bits, 2**31) for dtype in _WIDE_FLOATS),
    *(Pairs("floats", dtype, make, 2**28) for dtype in _WIDE_FLOATS for make in AIMED),
    *(
        Pairs("integers", t, operands.aimed_integers, 2**28)
        for t in (torch.int32, torch.uint32, torch.int64, torch.uint64)
    ),
    *(Pairs("integers", dtype, operands.one_divisor, 2**23) for dtype in (torch.int64, torch.uint64)),
]

"""Triton, with its plain operators. This module is imported only when Triton is audited."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl

from pwgraph import NotSupportedError
from pwgraph._tools.audit.cases import CONSTANT
from pwgraph._tools.bench.devices import Call, Device
from pwgraph._tools.bench.peers import Peer
from pwgraph._tools.bench.rows import Row

_BLOCK = 1024
_BRANCHES = ("fmod(a, b)", "a / b", f"a / {CONSTANT:g}", "sqrt(a)", "a * b", "a * b + a")


def _source(first, second, out, BRANCH: tl.constexpr, DIVISOR: tl.constexpr, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(first + places)
    b = tl.load(second + places)
    if BRANCH == 0:
        result = a % b
    elif BRANCH == 1:
        result = a / b
    elif BRANCH == 2:
        result = a / DIVISOR
    elif BRANCH == 3:
        result = tl.sqrt(a)
    elif BRANCH == 4:
        result = a * b
    else:
        result = a * b + a
    tl.store(out + places, result)


class Triton(Peer):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        if device.library != "torch":
            raise NotSupportedError("it needs a torch that sees a GPU")
        self._kernel = triton.jit(_source)

    def prepare(self, row: Row, arrays: Sequence[Any]) -> Call:
        if row.name not in _BRANCHES:
            raise NotSupportedError("Triton's % and // are C's, so it has no floored forms")
        first, second, out = arrays[0], arrays[-1], torch.empty_like(arrays[0])
        blocks, rest = divmod(len(first), _BLOCK)
        assert not rest

        def call() -> Any:
            self._kernel[(blocks,)](first, second, out, _BRANCHES.index(row.name), CONSTANT, _BLOCK)
            return out

        return call

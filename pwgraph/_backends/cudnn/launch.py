"""Fills the variant packs of a lowered kernel, and runs its plans."""

import ctypes
from collections.abc import Sequence

from pwgraph._backends.cudnn.conversions import carrier
from pwgraph._backends.cudnn.installation import Execute
from pwgraph._backends.cudnn.lowering import HostNumber, Part
from pwgraph._backends.protocol import Launch
from pwgraph._core.convert import convert
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import from_word


def launcher(parts: Sequence[Part], executes: Sequence[Execute]) -> Launch:
    launches = [_PartLaunch(part, execute) for part, execute in zip(parts, executes, strict=True)]

    def launch(addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
        for one in launches:
            one(addresses, scalars, stream)

    return launches[0] if len(launches) == 1 else launch


class _PartLaunch:
    def __init__(self, part: Part, execute: Execute) -> None:
        self._execute, self._offsets = execute, part.offsets
        self._arrays = [(entry, x) for entry, x in enumerate(part.sources) if isinstance(x, int)]
        numbers = [(entry, x) for entry, x in enumerate(part.sources) if isinstance(x, HostNumber)]
        self._scalars = [(entry, x, x.scalar) for entry, x in numbers if x.scalar is not None]
        self._constants = {entry: _on_host(x, x.word) for entry, x in numbers if x.scalar is None}
        self._pack = [0] * len(part.sources)
        for entry, held in self._constants.items():
            self._pack[entry] = ctypes.addressof(held)

    def __call__(self, addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
        pack, alive = self._pack.copy(), []
        for entry, number, scalar in self._scalars:
            alive.append(_on_host(number, scalars[scalar]))
            pack[entry] = ctypes.addressof(alive[-1])
        for offsets in self._offsets:
            for entry, array in self._arrays:
                pack[entry] = addresses[array] + offsets[array]
            self._execute(pack, stream)


def _on_host(number: HostNumber, word: int) -> ctypes.Array[ctypes.c_char]:
    given, passed = number.given, carrier(number.wanted)
    held = from_word(word, given)
    if number.function or not given is number.wanted is passed:
        with exact_arithmetic():
            held = convert(convert(held, given, number.wanted), number.wanted, passed)
            held = number.function(held) if number.function else held
    return ctypes.create_string_buffer(held.tobytes(), 16)

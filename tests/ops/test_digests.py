"""Every mode gives its recorded bits, whatever the device, the compiler and the instruction set."""

import platform
from pathlib import Path

import pytest

from pwgraph._ops import OPS
from pwgraph._tools.audit import digests

# Each instruction set with the flag that /proc/cpuinfo shows for it, the widest first. Turning off the next wider
# one overrides the -march=native that pwgraph adds.
_X86_LEVELS = [("AVX-512", "avx512f", ""), ("AVX2", "avx2", "-mno-avx512f"), ("baseline", "sse2", "-mno-sse3")]


def instruction_sets():
    """Return the compiler's option for each instruction set that this machine can run."""
    description = Path("/proc/cpuinfo")
    if platform.machine() != "x86_64" or not description.exists():
        return [pytest.param("", id="native")]
    flags = description.read_text().split()
    levels = [(name, option) for name, flag, option in _X86_LEVELS if flag in flags]
    return [pytest.param(option if narrower else "", id=name) for narrower, (name, option) in enumerate(levels)]


def test_every_mode_has_a_digest():
    assert {name.split()[0] for name in digests.recorded()} == set(map(str, OPS)), "Run scripts/generate."


@pytest.mark.needs("cpu")
@pytest.mark.parametrize("option", instruction_sets())
@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++-19", marks=pytest.mark.inspector("clang"))])
def test_the_cpu_gives_the_recorded_bits(compiler, option, monkeypatch):
    monkeypatch.setenv("CXX", f"{compiler} {option}")
    assert digests.computed("cpu") == digests.recorded()


@pytest.mark.needs("cupy")
def test_the_gpu_gives_the_recorded_bits():
    assert digests.computed("cupy") == digests.recorded()


def test_the_digests_tell_a_last_bit():
    """The reference rounds a float64 result, which gives the same bits for exact modes only."""
    different = {name.split()[0] for name in digests.check("numpy").different}
    assert different == {str(mode) for mode, op in OPS.items() if not op.exact}

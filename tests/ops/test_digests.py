"""Every mode gives its recorded bits, whatever the device, the compiler and the instruction set."""

import platform
from pathlib import Path

import pytest

from pwgraph._backends import cpu_backend
from pwgraph._codegen.compilers.cxx import find_compiler, wheel_compiler
from pwgraph._ops import OPS
from pwgraph._tools.audit import digests

# Each instruction set, the widest first, with its flag in /proc/cpuinfo, the compiler's option and a macro that must
# then be undefined. Turning off the next wider set overrides the -march=native that pwgraph adds.
_X86_LEVELS = [
    ("AVX-512", "avx512f", "", None),
    ("AVX2", "avx2", "-mno-avx512f", "__AVX512F__"),
    ("baseline", "sse2", "-mno-sse3", "__FMA__"),
]


def instruction_sets():
    """Return the option and the macro of each instruction set that this machine can run."""
    description = Path("/proc/cpuinfo")
    if platform.machine() != "x86_64" or not description.exists():
        return [pytest.param("", None, id="native")]
    flags = description.read_text().split()
    levels = [(name, option, macro) for name, flag, option, macro in _X86_LEVELS if flag in flags]
    # The widest needs no option, and so shares its kernels with other tests.
    return [
        pytest.param(option if n else "", macro, id=name, marks=[pytest.mark.other_target] if n else [])
        for n, (name, option, macro) in enumerate(levels)
    ]


def test_every_mode_has_a_digest():
    assert {name.split()[0] for name in digests.recorded()} == set(map(str, OPS)), "Run scripts/generate."


@pytest.mark.needs("cpu")
@pytest.mark.usefixtures("_fresh_plans")
@pytest.mark.parametrize(("option", "absent_macro"), instruction_sets())
@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++-19", marks=pytest.mark.inspector("clang"))])
def test_the_cpu_gives_the_recorded_bits(compiler, option, absent_macro, monkeypatch):
    monkeypatch.setenv("CXX", f"{compiler} {option}")
    used, load = set(), cpu_backend._entry_point
    monkeypatch.setattr(cpu_backend, "_entry_point", lambda found, source: used.add(found) or load(found, source))
    assert digests.computed("cpu") == digests.recorded()
    [found] = used
    assert Path(found.command[0]).name == compiler
    if absent_macro:
        found.build(f"#ifdef {absent_macro}\n#error the option has no effect\n#endif\n")


@pytest.mark.needs("cpu")
def test_the_compiler_in_use_gives_the_recorded_bits():
    assert digests.computed("cpu") == digests.recorded()


@pytest.mark.inspector("ziglang")
@pytest.mark.usefixtures("_fresh_plans")
def test_the_wheels_compiler_gives_the_recorded_bits(tmp_path, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_compiler().command == wheel_compiler().command
    assert digests.computed("cpu") == digests.recorded()


@pytest.mark.needs("cupy")
def test_the_gpu_gives_the_recorded_bits():
    assert digests.computed("cupy") == digests.recorded()


def test_the_digests_tell_a_last_bit():
    """The reference rounds a float64 result, which gives the same bits for exact modes only."""
    different = {name.split()[0] for name in digests.check("numpy").different}
    assert different == {str(mode) for mode, op in OPS.items() if not op.exact}

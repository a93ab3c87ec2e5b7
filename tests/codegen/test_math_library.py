"""The maths library's constants, its machine code on a CPU, and its software FMA."""

import ctypes
import importlib.util
import platform
import re
import subprocess

import numpy as np
import pytest

from pwgraph._codegen.compilers import cxx
from pwgraph._codegen.render import Dialect
from tests.codegen.graphs import every_mode
from tests.docs.pages import ROOT
from tests.support.bits import assert_same_bits
from tests.support.kernels import sources
from tests.support.values import as_type, edges, random_bits

only_on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads or runs x86 code")


def test_the_script_reproduces_every_constant():
    spec = importlib.util.spec_from_file_location("fit_coefficients", ROOT / "scripts" / "fit_coefficients.py")
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    assert script.header() == script.HEADER.read_text(encoding="utf-8")


@only_on_x86
@pytest.mark.needs("cpu")
@pytest.mark.parametrize(
    ("level", "register", "dtype"), [("x86-64-v3", "ymm", "float64"), ("x86-64-v4", "zmm", "float32")]
)
@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++-19", marks=pytest.mark.inspector("clang"))])
@pytest.mark.other_target
def test_every_fast_path_is_vectorised_and_calls_no_library(compiler, level, register, dtype):
    [source] = sources(every_mode(dtype, exact=False), Dialect.CPU)
    command = [compiler, *cxx.FLAGS, f"-march={level}", "-mprefer-vector-width=512", "-S", "-x", "c++", "-", "-o", "-"]
    assembly = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    # The names are those of math::map and math::map_with_slow_path, one for each function.
    loops = re.findall(r"^_ZN2pw4mathL\d+map[\w.]*:.*?\.cfi_endproc", assembly, re.MULTILINE | re.DOTALL)
    assert len(loops) > 30
    for loop in loops:
        arithmetic = set(re.findall(r"\bv(?:add|sub|mul|div|sqrt|fn?m(?:add|sub)\d+)(\w\w)\s.*%([xyz]mm)", loop))
        assert arithmetic == {("ps" if dtype == "float32" else "pd", register)}, loop.partition(":")[0]
    called = set(re.findall(r"\b(?:call|jmp)q?\s+(\w+)@PLT", assembly))
    allowed = {"pthread_create", "pthread_join", "memcpy", "memset", "__stack_chk_fail"}
    assert {name for name in called if not name.startswith("_ZN") or "2pw" not in name} <= allowed


_FMA_LOOPS = """
#define PW_LANES 64
#include "prelude_cpu.h"
#define LOOP(name, F) PW_KERNEL void name(F* a, F* b, F* c, F* r, int count) \\
  { for (int i = 0; i < count; ++i) r[i] = pw::fma(a[i], b[i], c[i]); }
LOOP(float32, float) LOOP(float64, double)
"""


def fma_operands(name, rng, count=100_000):
    """Return every triple of edges, and products with addends of any size, that cancel them, or that make ties."""
    hard, size = edges(name), np.dtype(name).itemsize
    a, b, c = (random_bits(name, count, rng) for _ in range(3))
    short_a, short_b = (x.view(f"u{size}") >> 3 * size << 3 * size for x in (a, b))
    parts = [[axis.ravel() for axis in np.meshgrid(hard, hard, hard)], (a, b, c)]
    with np.errstate(all="ignore"):
        for x, y in [(a, b), (short_a.view(name), short_b.view(name))]:
            cancelling = ((-x * y).view(f"i{size}") + rng.integers(-2, 3, count, f"i{size}")).view(name)
            scaled = x * y * as_type(rng.choice([-1, 1], count) * 2.0 ** rng.integers(-110, 60, count), name)
            parts += [(x, y, cancelling), (x, y, scaled)]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@only_on_x86
@pytest.mark.needs("cpu")
@pytest.mark.parametrize("name", ["float32", "float64"])
def test_the_software_fma_gives_the_bits_of_the_instruction(name):
    native, operands = cxx.find_compiler(), fma_operands(name, np.random.default_rng(7))
    if " fma " not in native.identity:
        pytest.skip("this CPU has no FMA instruction to compare with")

    def results(compiler):
        result = np.empty_like(operands[0])
        compiler.load(_FMA_LOOPS)[name](*(ctypes.c_void_p(x.ctypes.data) for x in (*operands, result)), result.size)
        return result

    assert_same_bits(results(native._replace(target=("-march=x86-64",))), results(native), *operands)

"""A CPU kernel's threads, stack and floating-point environment. These need only NumPy, so they run emulated too."""

import ctypes
import functools
import platform

import numpy as np
import pytest

from pwgraph._backends import cpu_backend
from pwgraph._codegen.compilers.cxx import find_compiler
from tests.codegen.graphs import graph_on
from tests.support.bits import assert_same_bits

pytestmark = [pytest.mark.needs("cpu"), pytest.mark.usefixtures("_fresh_plans")]

_SOURCE = """
#define PW_LANES 64
#define PW_RANK 2
#define PW_OPERANDS 1
#define PW_WORDS 1
#define PW_FAST_MATH 0
#include "prelude_cpu.h"
#include "ops.h"
#include "loop_cpu.h"
namespace pw {
// Each thread halves one element, in a frame of many pages.
PW_KERNEL void halve(f32* x, int threads) {
  int next = 0;
  run_on_threads(threads, [&] {
    const int i = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED);
    volatile f32 frame[20000];
    frame[i] = x[i];
    x[i] = frame[i] / 2;
  });
}
// Flips flush-to-zero and the direction of rounding, as another library might.
PW_KERNEL void disturb() {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() ^ 0xE040);
#else
  u64 control;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control ^ 0x1C00000));
#endif
}
}
"""


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64", "aarch64", "arm64"), reason="uses assembly")
@pytest.mark.parametrize("threads", [1, 5])
def test_each_thread_works_once_in_the_default_environment(threads):
    library = find_compiler().load(_SOURCE)
    bits, subnormal = np.full(6, 7, np.uint32), np.uint32([7]).view(np.float32)
    library.disturb()
    try:
        library.halve(ctypes.c_void_p(bits.ctypes.data), threads)
        afterwards = subnormal / 2
    finally:
        library.disturb()
    assert bits.tolist() == [4] * threads + [7] * (6 - threads)
    assert afterwards.view(np.uint32)[0] == 0, "the caller's environment was not restored"


def test_threads_share_a_long_kernel_on_strided_arrays(monkeypatch):
    monkeypatch.setattr(cpu_backend, "allowed_threads", lambda: 5)
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(301, 403)).T, rng.normal(size=301)

    def chain(x, y):
        return functools.reduce(lambda total, n: (total + x) % (y * n), range(1, 13), x)

    assert_same_bits(graph_on(lambda _, a, b: chain(a, b), a, b).execute(backend="cpu"), chain(a, b))

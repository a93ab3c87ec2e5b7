"""Kernels with a planted fault, which the checks must catch, beside the same kernel without it, which must pass."""

import ctypes
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch

from pwgraph._codegen.compilers import cxx, nvrtc
from tests.exhaustive import operands
from tests.exhaustive.exact import AIMED, judge
from tests.exhaustive.findings import Finding
from tests.exhaustive.oracles import exact_results

# Each fault keeps the special values and the signs right, so that only its subtle part is left to find.
_ELEMENT = """
float element(float a, float b, long long which) {
  float r = fmodf(a, b);
  r = r == 0 ? copysignf(0, b) : (r < 0) != (b < 0) ? r + b : r;
  const bool plain = fabsf(a) < 1e30f && fabsf(b) < 1e30f && fabsf(a / b) < 1e6f;
  switch (which) {
    case 0: return r;
    case 1: return plain ? copysignf(a - floorf(a / b) * b, b) : r;
    case 2: return fabsf(r) < 1.17549435e-38f ? copysignf(0, r) : r;
    case 3: return a * b + a;
    default: return plain ? fmaf(a, b, a) : a * b + a;
  }
}
"""
_HEAD = "run(const float* a, const float* b, float* r, long long n, long long which)"
_CPU = f"""#include <math.h>
static {_ELEMENT}
extern "C" void {_HEAD} {{ for (long long i = 0; i < n; i++) r[i] = element(a[i], b[i], which); }}
"""
_GPU = f"""__device__ {_ELEMENT}
extern "C" __global__ void {_HEAD} {{
  const long long i = blockIdx.x * 256LL + threadIdx.x;
  if (i < n) r[i] = element(a[i], b[i], which);
}}
"""
# In the order of the switch: the operation, and the fault.
KERNELS = [
    ("FLOOR_MOD", None),
    ("FLOOR_MOD", "a - floor(a / b) * b"),
    ("FLOOR_MOD", "subnormal results flushed"),
    ("a * b + a", None),
    ("a * b + a", "one FMA"),
]


@cache
def _launcher(device):
    if device == "cpu":
        compiler = cxx.find_compiler()
        if isinstance(compiler, str):
            raise RuntimeError(compiler)
        function = compiler.load(_CPU).run
        function.argtypes, function.restype = [ctypes.c_void_p] * 3 + [ctypes.c_longlong] * 2, None
        return function
    import cupy

    arch, form = nvrtc.target(int(cupy.cuda.Device().compute_capability))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"sabotage.{form.lower()}")
        path.write_bytes(nvrtc.build(_GPU, arch, form))
        function = cupy.RawModule(path=str(path)).get_function("run").kernel
    return lambda *arguments: function(((arguments[3] + 255) // 256, 1, 1), (256, 1, 1), arguments)


class Sabotage(NamedTuple):
    name: str = "sabotaged kernels"
    part: str = "sabotage"
    total: int = 2**16

    def run(self, chunk, backend, fast_maths):
        for make in (operands.random_bits, *AIMED):
            a, b = make(operands.Draws(make.__name__, chunk), torch.float32)
            expected = dict(exact_results(a, b))
            for which, (operation, fault) in enumerate(KERNELS):
                actual = torch.empty_like(a)
                _launcher(chunk.device)(a.data_ptr(), b.data_ptr(), actual.data_ptr(), len(a), which)
                finding = Finding(self.part, fault or "no fault", operation, False, must_fail=bool(fault))
                yield judge(finding, actual, expected[operation], a, b)


CHECKS = [Sabotage()]

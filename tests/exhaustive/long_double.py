"""The true values of the approximate modes on float64 operands, from the C library's `long double` functions."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from pwgraph._codegen.compilers import cxx

LEFTOVER_SCALE = 2.0**32
"""The leftover is multiplied by this, so that it keeps its digits beside a subnormal result."""

_SAME_NAME = "exp exp2 expm1 log log1p log2 log10 cbrt erf erfc sin cos tan asin acos atan sinh cosh asinh acosh atanh"

# Each is an expression in x and y. A backward mode's is the derivative.
FORMULAS = {
    **{name.upper(): f"{name}l(x)" for name in _SAME_NAME.split()},
    **{name.upper(): f"{name}l(x, y)" for name in ("pow", "hypot", "atan2")},
    "LOGADDEXP": "x == y ? x + logl(2) : (x > y ? x : y) + log1pl(expl(-fabsl(x - y)))",
    "ERFINV": "inverse_erf(x)",
    "RSQRT": "1 / sqrtl(x)",
    "TANH_FWD": "tanhl(x)",
    "SIGMOID_FWD": "sigmoid(x)",
    "ELU_FWD": "x < 0 ? expm1l(x) : x",
    "SOFTPLUS_FWD": "x > 100 ? x : log1pl(expl(x))",
    "SWISH_FWD": "(x > 0 ? x : near(x)) * sigmoid(x)",
    "GELU_FWD": "(x > 0 ? x : near(x)) * cdf(x)",
    "GELU_APPROX_TANH_FWD": "(x > 0 ? x : near(x)) * sigmoid(cubic(x, 1))",
    "TANH_BWD": "2 / (1 + coshl(2 * x))",
    "SIGMOID_BWD": "0.5L / (1 + coshl(x))",
    "ELU_BWD": "x >= 0 ? 1 : expl(x)",
    "SOFTPLUS_BWD": "sigmoid(x)",
    "SWISH_BWD": "gate_slope(x, near(x))",
    "GELU_BWD": "cdf(x) + near(x) * expl(-x * x / 2) / sqrtl(2 * pi)",
    "GELU_APPROX_TANH_BWD": "gate_slope(cubic(x, 1), cubic(near(x), 3))",
}

_HELPERS = """
#include <float.h>
#include <math.h>
static_assert(LDBL_MANT_DIG >= 64, "the oracle needs a long double that is wider than float64");
using Real = long double;
static const Real pi = acosl(-1);
// Beyond this clamp every gate is 0 or 1 in float64, and with it no infinity meets a zero.
static Real near(Real x) { return x > 1000 ? 1000 : x < -1000 ? -1000 : x; }
static Real sigmoid(Real x) { return 1 / (1 + expl(-near(x))); }
static Real cdf(Real x) { return erfcl(-x / sqrtl(2)) / 2; }
static Real cubic(Real x, int times) { return sqrtl(8 / pi) * x * (1 + times * 0.044715L * x * x); }
static Real gate_slope(Real z, Real x_dz) { return sigmoid(z) * (1 + x_dz * sigmoid(-z)); }
// Solves log(erfc(r)) = log(1 - |x|) by Newton's method. Near zero, erf gives the logarithm its digits.
static Real inverse_erf(Real x) {
  if (!(fabsl(x) < 1)) return fabsl(x) == 1 ? x * INFINITY : NAN;
  const Real target = log1pl(-fabsl(x));
  Real r = fabsl(x) < 0.5 ? fabsl(x) * sqrtl(pi) / 2 : sqrtl(-target), step = r;
  while (fabsl(step) > r * 1e-10L) {
    const Real logarithm = r < 0.5 ? log1pl(-erfl(r)) : logl(erfcl(r));
    r += step = (logarithm - target) * expl(logarithm + r * r) * sqrtl(pi) / 2;
  }
  return copysignl(r, x);
}
"""
_LOOP = """
extern "C" void {mode}(const double* first, const double* second, double* nearest, double* leftover, long long count) {{
  for (long long i = 0; i < count; ++i) {{
    const Real x = first[i], y = second[i], value = {formula};
    nearest[i] = value;
    leftover[i] = isfinite(nearest[i]) ? (value - nearest[i]) * {scale} : 0;
  }}
}}
"""
_SLICE = 2**16


@cache
def _library():
    compiler = cxx.find_compiler()
    if isinstance(compiler, str):
        raise RuntimeError(compiler)
    loops = [_LOOP.format(mode=mode, formula=formula, scale=LEFTOVER_SCALE) for mode, formula in FORMULAS.items()]
    return compiler.load(_HELPERS + "".join(loops))


def true_values(mode, *operands):
    """Return the float64 nearest to each true value, and the scaled leftover, on the operands' device."""
    first, second = operands[0].cpu(), operands[-1].cpu()
    nearest, leftover = torch.empty_like(first), torch.empty_like(first)
    function = _library()[mode]
    function.argtypes, function.restype = [ctypes.c_void_p] * 4 + [ctypes.c_longlong], None

    def fill(*slices):
        function(*(part.data_ptr() for part in slices), len(slices[0]))

    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        list(threads.map(fill, *(array.split(_SLICE) for array in (first, second, nearest, leftover))))
    return nearest.to(operands[0].device), leftover.to(operands[0].device)

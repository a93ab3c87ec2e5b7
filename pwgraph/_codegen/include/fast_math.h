// With fast_math, these take the place of the float32 library functions on a GPU. No exact mode calls any of them.

#define PW_FAST(name, ...)                     \
  PW_FN Lanes<f32> name(const Lanes<f32>& x) { \
    Lanes<f32> r;                              \
    PW_EACH {                                  \
      const f32 a = x[i];                      \
      r[i] = __VA_ARGS__;                      \
    }                                          \
    return r;                                  \
  }

PW_FN f32 approx_div(f32 x, f32 y) { return x * hardware_reciprocal(y); }
PW_FN f32 hardware_exp(f32 x) { return hardware_exp2(x * 1.44269504f); }

// Computes tanh from an exponential, or from its Taylor series near zero, where 1 - e would cancel.
PW_FN f32 hardware_tanh(f32 x) {
  const f32 e = hardware_exp(-2 * abs(x)), square = x * x;
  const f32 series = x * fma(square, fma(square, 2.0f / 15, -1.0f / 3), 1.0f);
  return abs(x) < 0.125f ? series : copysign(approx_div(1 - e, 1 + e), x);
}

PW_FAST(exp, hardware_exp(a))
PW_FAST(log, hardware_log2(a) * 0.693147181f)
PW_FAST(log2, hardware_log2(a))
PW_FAST(log10, hardware_log2(a) * 0.301029996f)
PW_FAST(sin, hardware_sin(a))
PW_FAST(cos, hardware_cos(a))
PW_FAST(rsqrt, hardware_rsqrt(a))
PW_FAST(tanh, hardware_tanh(a))

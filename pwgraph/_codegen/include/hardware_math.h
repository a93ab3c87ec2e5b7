// This header builds float32 functions on a GPU's approximate instructions, whose bits differ between devices.
// They give results only with fast_math. Without it, they give only the estimates that tables.h checks.

namespace pw::math {

struct HardwarePrimitives {
  using V = Vec<f32>;
  static PW_FN V exp(V x) { return hardware_exp2(x.native * log2_e_hi<f32>); }
  static PW_FN V inverse(V x) { return hardware_reciprocal(x.native); }
  static PW_FN V times_gaussian(V factor, V x) { return factor * hardware_exp2((x * (-log2_e_hi<f32> / 2) * x).native); }
};

// Computes tanh from an exponential, or from its Taylor series near zero, where 1 - e would cancel.
template <class F> PW_FN Vec<F> hardware_tanh(Vec<F> x) {
  const Vec<F> e = hardware_exp2(abs(x).native * (-2 * log2_e_hi<F>)), square = x * x;
  const Vec<F> series = x * fma(square, fma(square, F(2) / 15, F(-1) / 3), 1);
  return select(abs(x) < 0.125, series, copysign((1 - e) * HardwarePrimitives::inverse(1 + e), x));
}

}  // namespace pw::math

#if PW_FAST_MATH
namespace pw {

// These overloads take precedence over the templates in functions.h.
#define PW_FAST(name, ...)                     \
  PW_FN Lanes<f32> name(const Lanes<f32>& x) { \
    Lanes<f32> r;                              \
    PW_EACH {                                  \
      const f32 a = x[i];                      \
      r[i] = __VA_ARGS__;                      \
    }                                          \
    return r;                                  \
  }
PW_FAST(exp, hardware_exp2(a * math::log2_e_hi<f32>))
PW_FAST(exp2, hardware_exp2(a))
PW_FAST(log, hardware_log2(a) * math::ln2_hi<f32>)
PW_FAST(log2, hardware_log2(a))
PW_FAST(log10, hardware_log2(a) * math::log10_2_hi<f32>)
PW_FAST(sin, hardware_sin(a))
PW_FAST(cos, hardware_cos(a))
PW_FAST(rsqrt, hardware_rsqrt(a))
PW_FAST(tanh, math::hardware_tanh<f32>(a).native)

}  // namespace pw
#endif

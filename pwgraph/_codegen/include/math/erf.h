// This header defines the error function, its complement and its inverse.

namespace pw::math {

template <class F> PW_FN Vec<F> erf(Vec<F> x) {
  constexpr F rounds_to_one = is<F, f32> ? 4 : 6;
  const Vec<F> size = clamp_max(abs(x), rounds_to_one);
  const Vec<F> complement = scaled_exp2(log2_erfc_polynomial(size - 1)).normal_value();
  return select(size > 1, copysign(1 - complement, x), fma(x, erf_polynomial(x * x), x));
}

// Beyond this argument, erfc rounds to zero.
template <class F> constexpr F erfc_saturation = is<F, f32> ? 10.4 : 27.5;

// Computes erfcx(x) = exp(x^2) erfc(x), for x from 0 to a little beyond erfc_saturation. The rounded w stands for a
// slightly different x, and the derivative 2x erfcx(x) - 2 / sqrt(pi) corrects for that.
template <class F> PW_FN Vec<F> erfcx(Vec<F> x) {
  const DoubleWord<F> sum = fast_two_sum<F>(2, x);
  const Vec<F> w = reciprocal(sum.hi) * 2, p = erfcx_polynomial(w - 0.5);
  const Vec<F> x_error = fma(fma(w, sum.hi, -2) * 0.5, sum.hi, sum.lo);
  return fma(w, p, x_error * fma(x + x, w * p, -two_over_sqrt_pi<F>));
}

template <class F> PW_FN Vec<F> erfc(Vec<F> x) {
  const Vec<F> size = clamp_max(abs(x), erfc_saturation<F>), factor = erfcx(size);
  const ScaledDoubleWord<F> e = precise_exp(two_product(-size, size));
  const Vec<F> tail = ldexp(fma(factor, e.mantissa.hi, factor * e.mantissa.lo), e.k);
  return select(x < 0, 2 - tail, tail);
}

// In terms of w = -log(1 - x^2), erfinv(x) / x is nearly linear in the middle, and erfinv(x) nearly sqrt(w) in the tails.
template <class F, class V = Vec<F>> struct Erfinv {
  static PW_FN Mask<F> is_ordinary(V x) { return abs(x) < 0.999; }
  static PW_FN V fast(V x) { return x * erfinv_polynomial(-2 - Log<F>::fast(fma(-x, x, 1))); }
  static PW_FN V slow(V x) {
    const V s = sqrt(-Log<F>::fast(fma(-x, x, 1)));
    return select(abs(x) < 1, copysign(s + erfinv_tail_polynomial(s - 3.5), x), Atanh<F>::slow(x));
  }
};

}  // namespace pw::math

// This header defines the exponentials. Each writes its argument as k ln(2) + r with |r| <= ln(2) / 2, evaluates a
// polynomial in r, and scales by 2^k.

namespace pw::math {

// Below this magnitude of x, both exp(x) and its reciprocal are normal numbers.
template <class F> constexpr F exp_normal_limit = is<F, f32> ? 87 : 708;
// Beyond this magnitude of x, exp(x) has overflowed or rounds to zero.
template <class F> constexpr F exp_saturation = is<F, f32> ? 110 : 760;

// The number mantissa * 2^k. The exponent may lie outside F's range.
template <class F> struct Scaled {
  Vec<F> mantissa;
  Integer<F> k;
  PW_FN Vec<F> normal_value() const { return add_exponent(mantissa, k); }
  PW_FN Vec<F> value() const { return ldexp(mantissa, k.value); }
};

// Returns x - k * ln2_hi, which is exact for the k nearest to x / ln(2).
template <class F> PW_FN Vec<F> reduce_by_ln2(Vec<F> x, Integer<F> k) { return fma(k.value, -ln2_hi<F>, x); }

template <class F> PW_FN Scaled<F> scaled_exp(Vec<F> x) {
  const Integer<F> k = round_product<F>(x, log2_e_hi<F>);
  const Vec<F> r = fma(k.value, -ln2_lo<F>, reduce_by_ln2(x, k));
  return {fma(fma(exp_polynomial(r), r, 1), r, 1), k};
}

// Computes 2^(x * y) without rounding the product.
template <class F> PW_FN Scaled<F> scaled_exp2(Vec<F> x, Vec<F> y = 1) {
  const Integer<F> k = round_product(x, y);
  const Vec<F> r = fma(x, y, -k.value);
  return {fma(exp2_polynomial(r), r, 1), k};
}

// Computes exp(x) for any x.
template <class F> PW_FN Vec<F> full_range_exp(Vec<F> x) { return scaled_exp(clamp_abs(x, exp_saturation<F>)).value(); }

// The number (mantissa.hi + mantissa.lo) * 2^k, where lo may reach a tenth of hi.
template <class F> struct ScaledDoubleWord {
  DoubleWord<F> mantissa;
  Vec<F> k;
};

// Computes exp(x) to about a fifth of an ulp, for |x| <= exp_saturation.
template <class F> PW_FN ScaledDoubleWord<F> precise_exp(DoubleWord<F> x) {
  const Integer<F> k = round_product<F>(x.hi, log2_e_hi<F>);
  const DoubleWord<F> r = fast_two_sum(reduce_by_ln2(x.hi, k), fma(k.value, -ln2_lo<F>, x.lo));
  const DoubleWord<F> linear = fast_two_sum<F>(1, r.hi);
  return {{linear.hi, fma(r.hi * r.hi, exp_polynomial(r.hi), fma(r.lo, linear.hi, linear.lo))}, k.value};
}

// Limits a double-word argument to the range of precise_exp. It drops `lo` there, which may be a NaN from an overflow.
template <class F> PW_FN DoubleWord<F> saturate(DoubleWord<F> x) {
  return {clamp_abs(x.hi, exp_saturation<F>), select(abs(x.hi) < exp_saturation<F>, x.lo, 0)};
}

template <class F, class V = Vec<F>> struct Exp {
  static PW_FN Mask<F> is_ordinary(V x) { return abs(x) < exp_normal_limit<F>; }
  static PW_FN V fast(V x) { return scaled_exp(x).normal_value(); }
  static PW_FN V slow(V x) { return full_range_exp(x); }
};

template <class F, class V = Vec<F>> struct Exp2 {
  static PW_FN Mask<F> is_ordinary(V x) { return abs(x) < exponent_bias<F> - 2; }
  static PW_FN V fast(V x) { return scaled_exp2(x).normal_value(); }
  static PW_FN V slow(V x) { return scaled_exp2(clamp_abs(x, exp_saturation<F> * log2_e_hi<F>)).value(); }
};

// Returns 2^k (1 + r + excess) - 1. The cancellation happens before the small term is added, and is exact.
template <class F> PW_FN Vec<F> assemble_expm1(Integer<F> k, Vec<F> r, Vec<F> excess) {
  const Vec<F> scale = add_exponent<F>(1, k);
  return fma(scale, excess, fma(scale, r, scale - 1));
}

template <class F, class V = Vec<F>> struct Expm1 {
  static PW_FN Mask<F> is_ordinary(V x) { return abs(x) < exp_normal_limit<F>; }
  static PW_FN V fast(V x) {
    const Integer<F> k = round_product<F>(x, log2_e_hi<F>);
    const V r_hi = reduce_by_ln2(x, k), r_lo = k.value * -ln2_lo<F>, r = r_hi + r_lo;
    return copysign(assemble_expm1(k, r_hi, fma(r * r, expm1_polynomial(r), r_lo)), x);
  }
  static PW_FN V slow(V x) { return full_range_exp(x) - 1; }
};

}  // namespace pw::math

// This header defines the logarithms. Each writes its argument as 2^e (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).

namespace pw::math {

template <class F> struct Decomposed {
  Vec<F> e, f;
};

template <class F> PW_FN Mask<F> is_positive_normal(Vec<F> x) { return (x >= min_normal<F>) & (x < infinity<F>()); }

// Decomposes a positive normal number, exactly.
template <class F> PW_FN Decomposed<F> decompose(Vec<F> x) {
  const Bits<F> lowest = bits(sqrt_half<F>), fraction_mask = (Bits<F>(1) << fraction_bits<F>) - 1;
  const Vec<Bits<F>> offset = to_bits(x) + (bits(F(1)) - lowest);
  const Vec<F> shifted_exponent = from_bits<F>((offset >> fraction_bits<F>) + bits(integer_threshold<F>));
  return {shifted_exponent - (integer_threshold<F> + exponent_bias<F>), from_bits<F>((offset & fraction_mask) + lowest) - 1};
}

// Decomposes a positive finite number, which may be subnormal.
template <class F> PW_FN Decomposed<F> decompose_any(Vec<F> x) {
  const Mask<F> subnormal = x < min_normal<F>;
  const Decomposed<F> d = decompose(select(subnormal, x * integer_threshold<F>, x));
  return {select(subnormal, d.e - fraction_bits<F>, d.e), d.f};
}

// Returns log(1 + f) - f + addend, for a small addend. A polynomial in f is too long for float64, which instead uses
// log(1 + f) = 2 atanh(s) with s = f / (2 + f). As 2s = f - f^2/2 + s f^2/2, the error of s reaches only a cubic term.
template <class F> PW_FN Vec<F> log1p_excess(Vec<F> f, Vec<F> addend) {
  if constexpr (is<F, f32>) {
    return fma(f * f, log1p_polynomial(f), addend);
  } else {
    const Vec<F> s = f / (f + 2), square = s * s, half = f * 0.5;
    return fma(-half, f, fma(s, fma(square, atanh_polynomial(square), half * f), addend));
  }
}

template <class F> PW_FN Vec<F> natural_log(Decomposed<F> x) {
  return fma(x.e, ln2_hi<F>, x.f + log1p_excess(x.f, x.e * ln2_lo<F>));
}

template <class F> PW_FN Vec<F> binary_log(Decomposed<F> x) {
  const Vec<F> excess = log1p_excess<F>(x.f, 0);
  return x.e + fma(x.f, log2_e_hi<F>, fma(excess, log2_e_hi<F>, x.f * log2_e_lo<F>));
}

template <class F> PW_FN Vec<F> decimal_log(Decomposed<F> x) {
  const Vec<F> excess = log1p_excess<F>(x.f, 0), low_parts = fma(x.f, log10_e_lo<F>, x.e * log10_2_lo<F>);
  return fma(x.e, log10_2_hi<F>, fma(x.f, log10_e_hi<F>, fma(excess, log10_e_hi<F>, low_parts)));
}

template <class F, Vec<F> Evaluate(Decomposed<F>), class V = Vec<F>> struct Logarithm {
  // Any x that is not a positive normal number decomposes to an exponent beyond this range.
  static PW_FN Mask<F> is_ordinary(V x) { return abs(decompose(x).e) < exponent_bias<F> - 1; }
  static PW_FN V fast(V x) { return Evaluate(decompose(x)); }
  // This is right for ordinary inputs too.
  static PW_FN V slow(V x) {
    const V positive = select(x < infinity<F>(), Evaluate(decompose_any(x)), x);
    return select(x > 0, positive, select(x == 0, V(-infinity<F>()), V(quiet_nan<F>())));
  }
};
template <class F> struct Log : Logarithm<F, natural_log<F>> {};
template <class F> struct Log2 : Logarithm<F, binary_log<F>> {};
template <class F> struct Log10 : Logarithm<F, decimal_log<F>> {};

// Computes log(x) for a double word whose reciprocal is normal.
template <class F> PW_FN Vec<F> double_word_log(DoubleWord<F> x) {
  const Decomposed<F> d = decompose(x.hi);
  return fma(d.e, ln2_hi<F>, d.f + log1p_excess(d.f, fma(x.lo, reciprocal(x.hi), d.e * ln2_lo<F>)));
}

template <class F, class V = Vec<F>> struct Log1p {
  static PW_FN Mask<F> is_ordinary(V x) { return (x > -1) & (x < 1 / min_normal<F>); }
  // The sum is exact while 1 has a bit in it. Beyond that, its low part is too small to matter.
  static PW_FN V fast(V x) { return copysign(double_word_log(fast_two_sum<F>(1, x)), x); }
  static PW_FN V slow(V x) { return Log<F>::slow(x + 1); }
};

// Computes log(x) to about 10 bits more than F has, from the series of 2 atanh(s) with s = f / (2 + f).
template <class F> PW_FN DoubleWord<F> precise_log(Decomposed<F> x) {
  const DoubleWord<F> s = divide(x.f, fast_two_sum<F>(2, x.f)).double_word(), square = multiply(s, s);
  const Vec<F> higher_terms = fma(square.hi, atanh_tail_polynomial(square.hi), two_thirds_lo<F>);
  const DoubleWord<F> cubic = multiply(multiply(square, s), fast_two_sum<F>(two_thirds_hi<F>, higher_terms));
  return fast_add(multiply<F>(x.e, {ln2_hi<F>, ln2_lo<F>}), fast_add<F>({s.hi + s.hi, s.lo + s.lo}, cubic));
}

// Computes high + log(1 + exp(low - high)). The sum may cancel, so every step keeps its rounding error.
template <class F> PW_FN Vec<F> logaddexp(Vec<F> x, Vec<F> y) {
  const Vec<F> high = select(x > y, x, y), low = select(x > y, y, x);
  const ScaledDoubleWord<F> e = precise_exp(saturate(two_sum(low, -high)));
  const DoubleWord<F> mantissa = fast_two_sum(e.mantissa.hi, e.mantissa.lo), head = fast_two_sum<F>(1, ldexp(mantissa.hi, e.k));
  // log(head.hi (1 + t)) = log(head.hi) + t - t^2/2. For a tiny exponential, t is the whole result.
  const Vec<F> inverse = reciprocal(head.hi), t_hi = head.lo * inverse, t_lo = ldexp(mantissa.lo, e.k) * inverse;
  const DoubleWord<F> log = precise_log(decompose(head.hi));
  const Vec<F> sum = add(high, add<F>(t_hi, {log.hi, log.lo + fma(t_hi * -0.5, t_hi, t_lo)})).rounded();
  return select(abs(high) < infinity<F>(), sum, select(low == low, high, low));
}

}  // namespace pw::math

// This header defines the hyperbolic functions and their inverses.

namespace pw::math {

// Returns (exp(x) + sign * exp(-x)) / 2, for x from 0 to exp_normal_limit.
template <class F> PW_FN Vec<F> half_exp_sum(Vec<F> x, F sign) {
  const Vec<F> half = Exp<F>::fast(x) * 0.5;
  return fma(reciprocal(half), sign / 4, half);
}

// Returns exp(x) / 2 for x >= 0. It stays finite a little beyond where exp(x) overflows.
template <class F> PW_FN Vec<F> half_exp(Vec<F> x) {
  const Scaled<F> e = scaled_exp(clamp_max(x, exp_saturation<F>));
  return ldexp(e.mantissa, e.k.value - 1);
}

template <class F, class V = Vec<F>> struct Cosh {
  static PW_FN Mask<F> is_ordinary(V x) { return abs(x) < exp_normal_limit<F>; }
  static PW_FN V fast(V x) { return half_exp_sum(abs(x), F(1)); }
  static PW_FN V slow(V x) { return half_exp(abs(x)); }
};

template <class F, class V = Vec<F>> struct Sinh {
  static PW_FN Mask<F> is_ordinary(V x) { return abs(x) < exp_normal_limit<F>; }
  static PW_FN V fast(V x) {
    const V size = abs(x), square = x * x, series = fma(size * square, sinh_polynomial(square), size);
    return copysign(select(size < 1, series, half_exp_sum(size, F(-1))), x);
  }
  static PW_FN V slow(V x) { return copysign(half_exp(abs(x)), x); }
};

// Computes e / (e + 2) with e = expm1(2|x|). The quotient damps the error of a large e, so the reduction needs no ln2_lo.
template <class F> PW_FN Vec<F> tanh(Vec<F> x) {
  constexpr F rounds_to_one = is<F, f32> ? 10 : 20;
  const Vec<F> twice = clamp_max(abs(x), rounds_to_one) * 2;
  const Integer<F> k = round_product<F>(twice, log2_e_hi<F>);
  const Vec<F> r = reduce_by_ln2(twice, k), e = assemble_expm1(k, r, r * r * expm1_polynomial(r));
  return copysign(divide(e, fast_two_sum<F>(2, e)).rounded(), x);
}

// Below this magnitude, asinh(x) and atanh(x) round to x. Above its inverse, asinh(x) and acosh(x) equal log(2x).
template <class F> constexpr F negligible_square = is<F, f32> ? 0x1p-13 : 0x1p-28;

// Returns log(x + sqrt(radicand)).
template <class F> PW_FN Vec<F> log_of_sum_with_root(Vec<F> x, DoubleWord<F> radicand) {
  return double_word_log(add(x, square_root(radicand)));
}

template <class F> PW_FN Vec<F> log_of_twice(Vec<F> x) {
  const Decomposed<F> d = decompose(x);
  return select(x < infinity<F>(), natural_log<F>({d.e + 1, d.f}), x);
}

template <class F, class V = Vec<F>> struct Asinh {
  static PW_FN Mask<F> is_ordinary(V x) { return abs(x) < 1 / negligible_square<F>; }
  static PW_FN V fast(V x) {
    const V r = log_of_sum_with_root(abs(x), add<F>(1, two_product(x, x)));
    return select(abs(x) < negligible_square<F>, x, copysign(r, x));
  }
  static PW_FN V slow(V x) { return copysign(log_of_twice(abs(x)), x); }
};

template <class F, class V = Vec<F>> struct Acosh {
  static PW_FN Mask<F> is_ordinary(V x) { return (x > 1) & (x < 1 / negligible_square<F>); }
  static PW_FN V fast(V x) {
    const DoubleWord<F> square = two_product(x, x);
    return log_of_sum_with_root(x, fast_two_sum(square.hi - 1, square.lo));
  }
  static PW_FN V slow(V x) { return select(x > 1, log_of_twice(x), select(x == 1, V(0), V(quiet_nan<F>()))); }
};

// Computes log(1 + 2x / (1 - x)) / 2.
template <class F, class V = Vec<F>> struct Atanh {
  static PW_FN Mask<F> is_ordinary(V x) { return abs(x) < 1; }
  static PW_FN V fast(V x) {
    const V size = abs(x);
    const DoubleWord<F> ratio = divide(size + size, fast_two_sum<F>(1, -size)).double_word();
    return select(size < negligible_square<F>, x, copysign(double_word_log(add<F>(1, ratio)) * 0.5, x));
  }
  static PW_FN V slow(V x) { return select(abs(x) == 1, x * infinity<F>(), quiet_nan<F>()); }
};

}  // namespace pw::math

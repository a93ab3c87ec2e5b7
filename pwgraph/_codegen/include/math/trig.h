// This header defines sin, cos and tan. Each writes |x| as k pi/2 + r with |r| <= pi/4, and picks a polynomial in r and
// a sign by the quadrant, which is k modulo 4.

namespace pw::math {

// Below this magnitude, three floats hold enough of pi/2 for Cody and Waite's reduction.
template <class F> constexpr F short_reduction_limit = is<F, f32> ? 0x1p17 : 0x1p30;

template <class F> struct ReducedAngle {
  DoubleWord<F> r;
  Vec<Bits<F>> quadrant;  // Only the two low bits count.
};

// Reduces an angle below the limit. The first subtraction is exact. Without `Precise`, r.lo is left at zero.
template <bool Precise, class F> PW_FN ReducedAngle<F> reduce_angle(Vec<F> x) {
  const Integer<F> k = round_product<F>(x, two_over_pi<F>);
  const Vec<F> head = fma(k.value, -half_pi_hi<F>, x);
  if constexpr (Precise) {
    const DoubleWord<F> r = add(head, two_product<F>(k.value, -half_pi_lo<F>));
    return {fast_two_sum(r.hi, fma(k.value, -half_pi_lowest<F>, r.lo)), to_bits(k.shifted)};
  } else {
    return {{fma(k.value, -half_pi_lowest<F>, fma(k.value, -half_pi_lo<F>, head)), 0}, to_bits(k.shifted)};
  }
}

// Returns 64 bits of the table of 2 / pi, from the given bit on.
PW_FN u64 two_over_pi_window(int first) {
  const int word = first / 64, shift = first % 64;
  return two_over_pi_bits[word] << shift | two_over_pi_bits[word + 1] >> 1 >> (63 - shift);
}

// Reduces one finite x >= 1 by Payne and Hanek's method, and returns the quadrant. With x = m 2^e, only 192 bits of
// 2 / pi matter: the earlier ones add whole revolutions, and the later ones lie below the worst cancellation.
PW_FN u32 reduce_huge_angle(f64 x, f64& r_hi, f64& r_lo) {
  const u64 m = (bits(x) & ((1ull << 52) - 1)) | 1ull << 52;
  const int first = int(bits(x) >> 52) - 1075 + 62;
  const u64 w0 = two_over_pi_window(first), w1 = two_over_pi_window(first + 64), w2 = two_over_pi_window(first + 128);
  // (high, low) is x * 2 / pi modulo 4, in fixed point with 126 fraction bits.
  const u64 carried = mul_high(m, w2), low = m * w1 + carried, high = m * w0 + mul_high(m, w1) + (low < carried);
  // The signed fraction splits into three pieces that float64 holds exactly.
  const f64 top = f64(i64(high << 2) >> 22) * 0x1p-42;
  const f64 middle = f64(i64((high << 44 | low >> 20) >> 22)) * 0x1p-84, bottom = f64(i64(low << 22 >> 22)) * 0x1p-126;
  const f64 upper = top + middle, lower = (middle - (upper - top)) + bottom;
  const f64 fraction = upper + lower, fraction_lo = lower - (fraction - upper);
  r_hi = fraction * half_pi_hi<f64>;
  r_lo = pw::fma(fraction_lo, half_pi_hi<f64>, pw::fma(fraction, half_pi_lo<f64>, pw::fma(fraction, half_pi_hi<f64>, -r_hi)));
  return u32((high + (1ull << 61)) >> 62);
}

// Reduces the angles from the limit up, one at a time. An infinity or a NaN gives a NaN.
template <class F> PW_FN ReducedAngle<F> reduce_huge_angles(Vec<F> x) {
  struct Elements { F at[Vec<F>::size]; } hi = bit_cast<Elements>(x), lo = {};
  struct Quadrants { Bits<F> at[Vec<F>::size]; } quadrant = {};
  for (int i = 0; i < Vec<F>::size; ++i) {
    f64 r_hi = quiet_nan<f64>(), r_lo = 0;
    if (hi.at[i] >= short_reduction_limit<F> && hi.at[i] < infinity<F>()) quadrant.at[i] = reduce_huge_angle(hi.at[i], r_hi, r_lo);
    hi.at[i] = F(r_hi + r_lo);
    lo.at[i] = F((r_hi - hi.at[i]) + r_lo);
  }
  return {{bit_cast<Vec<F>>(hi), bit_cast<Vec<F>>(lo)}, bit_cast<Vec<Bits<F>>>(quadrant)};
}

// Returns sin(quadrant * pi/2 + r), negated where the top bit of `sign` is set.
template <class F> PW_FN Vec<F> sine_in_quadrant(Vec<F> r, Vec<Bits<F>> quadrant, Vec<Bits<F>> sign) {
  const Vec<F> square = r * r;
  const Vec<F> sine = fma(r * square, sin_polynomial(square), r), cosine = fma(square, cos_polynomial(square), 1);
  // With the quadrant's two bits at the top, an even one is a zero of either sign. One float comparison tests that.
  const Vec<Bits<F>> top = quadrant << (8 * sizeof(F) - 2);
  return flip_sign(select(from_bits<F>(top) == 0, sine, cosine), sign ^ top);
}

template <class F> PW_FN Vec<F> reduced_sin(ReducedAngle<F> a, Vec<F> x) { return sine_in_quadrant(a.r.hi, a.quadrant, to_bits(x)); }
template <class F> PW_FN Vec<F> reduced_cos(ReducedAngle<F> a, Vec<F>) { return sine_in_quadrant<F>(a.r.hi, a.quadrant + 1, 0); }

// Computes tan(r) as a double word, and -1 / tan(r) in the odd quadrants.
template <class F> PW_FN Vec<F> reduced_tan(ReducedAngle<F> a, Vec<F> x) {
  const Vec<F> square = a.r.hi * a.r.hi;
  const Vec<F> excess = fma(a.r.hi * square, tan_polynomial(square), fma(a.r.lo, square, a.r.lo));
  const DoubleWord<F> tangent = fast_two_sum(a.r.hi, excess);
  return flip_sign(select((a.quadrant & 1) == 0, tangent.hi, divide<F>(-1, tangent).rounded()), to_bits(x));
}

template <class F, Vec<F> Evaluate(ReducedAngle<F>, Vec<F>), bool Precise, class V = Vec<F>> struct Trigonometric {
  static PW_FN Mask<F> is_ordinary(V x) { return abs(x) < short_reduction_limit<F>; }
  static PW_FN V fast(V x) { return Evaluate(reduce_angle<Precise>(abs(x)), x); }
  static PW_FN V slow(V x) { return Evaluate(reduce_huge_angles(abs(x)), x); }
};
template <class F> struct Sin : Trigonometric<F, reduced_sin<F>, false> {};
template <class F> struct Cos : Trigonometric<F, reduced_cos<F>, false> {};
template <class F> struct Tan : Trigonometric<F, reduced_tan<F>, true> {};

}  // namespace pw::math

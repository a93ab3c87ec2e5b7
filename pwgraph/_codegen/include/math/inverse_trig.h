// This header defines asin, acos, atan and atan2. Each is a multiple of pi/2 plus or minus an odd polynomial.

namespace pw::math {

// Returns n pi/2 + head + tail, for n = 0, 1 or 2, |head| <= 1 and a small tail.
template <class F> PW_FN Vec<F> add_right_angles(Vec<F> n, Vec<F> head, Vec<F> tail) {
  const DoubleWord<F> sum = fast_two_sum(n * half_pi_hi<F>, head);
  return sum.hi + (fma(n, half_pi_lo<F>, sum.lo) + tail);
}

// Holds asin(|x|) as head + tail for |x| <= 1/2. Above that it holds acos(|x|) = 2 asin(sqrt((1 - |x|) / 2)).
template <class F> struct ArcSine {
  Mask<F> is_complement;
  Vec<F> head, tail;
  PW_FN explicit ArcSine(Vec<F> x) : is_complement(abs(x) > 0.5) {
    const Vec<F> square = select(is_complement, fma(abs(x), -0.5, 0.5), x * x);
    head = select(is_complement, sqrt(square) * 2, abs(x));
    tail = head * square * asin_polynomial(square);
  }
};

template <class F> PW_FN Vec<F> asin(Vec<F> x) {
  const ArcSine<F> a(x);
  return copysign(select(a.is_complement, add_right_angles<F>(1, -a.head, -a.tail), a.head + a.tail), x);
}

template <class F, class V = Vec<F>> PW_FN Vec<F> acos(Vec<F> x) {
  const ArcSine<F> a(x);
  const V n = select(a.is_complement, select(x < 0, V(2), V(0)), 1);
  const Vec<Bits<F>> sign = to_bits(select(a.is_complement, x, -x));
  return add_right_angles(n, flip_sign(a.head, sign), flip_sign(a.tail, sign));
}

// Returns n pi/2 + atan(t), for |t| <= 1.
template <class F> PW_FN Vec<F> offset_atan(Vec<F> n, Vec<F> t) {
  const Vec<F> square = t * t;
  return add_right_angles(n, t, t * square * atan_polynomial(square));
}

template <class F, class V = Vec<F>> PW_FN Vec<F> atan(Vec<F> x) {
  // The clamp keeps the reciprocal normal, and lies far beyond where the result rounds to pi/2.
  const V size = abs(x), inverse = reciprocal(clamp_max(size, 0x1p100));
  return copysign(offset_atan(select(size > 1, V(1), V(0)), select(size > 1, -inverse, size)), x);
}

template <class F, class V = Vec<F>> PW_FN Vec<F> atan2(Vec<F> y, Vec<F> x) {
  const Mask<F> steep = abs(y) > abs(x), leftward = has_bit(x, sign_mask<F>);
  const V big = select(steep, abs(y), abs(x)), small = select(steep, abs(x), abs(y));
  // Two zeros count as a slope of 0, and two infinities as a slope of 1.
  const V slope = select(small == big, select(big == 0, V(0), V(1)), small / big);
  const V n = select(steep, 1, select(leftward, V(2), V(0)));
  return copysign(offset_atan(n, select(steep ^ leftward, -slope, slope)), y);
}

}  // namespace pw::math

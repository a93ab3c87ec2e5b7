// This header defines pow, cbrt and hypot. Each is well within half an ulp before its last rounding wherever the true
// result is representable, so it returns that result exactly.

namespace pw::math {

template <class F, class V = Vec<F>> struct Pow {
  static PW_FN Mask<F> is_ordinary(V x, V y) { return is_positive_normal(abs(x)) & (abs(y) < infinity<F>()); }

  static PW_FN V fast(V x, V y) { return with_sign(of_magnitude(decompose(abs(x)), y), x, y, x < 0); }

  static PW_FN V slow(V x, V y) {
    const V size = abs(x), limit = select((size > 1) ^ (y > 0), V(0), V(infinity<F>()));
    const Mask<F> finite_base = (size > 0) & (size < infinity<F>());
    V r = select(finite_base & (abs(y) < infinity<F>()), of_magnitude(decompose_any(size), y), limit);
    r = with_sign(select(size == 1, V(1), r), x, y, finite_base & (x < 0));
    return select((x == 1) | (y == 0), V(1), select((x == x) & (y == y), r, quiet_nan<F>()));
  }

  static PW_FN V of_magnitude(Decomposed<F> x, V y) {
    const ScaledDoubleWord<F> e = precise_exp(saturate(multiply(y, precise_log(x))));
    return ldexp(e.mantissa.rounded(), e.k);
  }

  // Gives r the sign of x where y is an odd integer, and makes it a NaN where y must be an integer and is not.
  static PW_FN V with_sign(V r, V x, V y, Mask<F> needs_integer) {
    const V size = abs(y), shift = select(size < integer_threshold<F>, V(integer_threshold<F>), V(0)), shifted = size + shift;
    const Mask<F> integer = shifted - shift == size, odd = integer & (size < 2 * integer_threshold<F>) & has_bit(shifted, 1);
    return select(needs_integer & !integer, quiet_nan<F>(), select(odd, copysign(r, x), r));
  }
};

template <class F, class V = Vec<F>> struct Cbrt {
  static PW_FN Mask<F> is_ordinary(V x) { return is_positive_normal(abs(x)); }
  static PW_FN V fast(V x) { return copysign(of_magnitude(decompose(abs(x))), x); }
  static PW_FN V slow(V x) {
    return select((x != 0) & (abs(x) < infinity<F>()), copysign(of_magnitude(decompose_any(abs(x))), x), x);
  }

  // Writes x as 8^k m, estimates cbrt(m) to 16 bits, and doubles those with each Newton step.
  static PW_FN V of_magnitude(Decomposed<F> x) {
    const Integer<F> k = round_product<F>(x.e, F(1) / 3);
    const V rest = fma(k.value, -3, x.e), m = (x.f + 1) * power_of_two(rest);
    V root = cbrt_polynomial(x.f) * select(rest == 0, V(1), select(rest > 0, V(cbrt_two<F>), V(cbrt_half<F>)));
    if constexpr (is<F, f64>) root = newton_step(root, m);
    return add_exponent(newton_step(root, m), k);
  }

  static PW_FN V newton_step(V root, V m) {
    const DoubleWord<F> square = two_product(root, root);
    return fma(fma(-root, square.lo, fma(-root, square.hi, m)), reciprocal(square.hi * 3), root);
  }
};

template <class F, class V = Vec<F>> struct Hypot {
  // Between these sizes of the larger operand, its square neither overflows nor loses its low part to underflow.
  static constexpr F smallest = is<F, f32> ? 0x1p-40 : 0x1p-400, largest = is<F, f32> ? 0x1p60 : 0x1p500;
  static constexpr F rescaling = is<F, f32> ? 0x1p99 : 0x1p700;

  static PW_FN Mask<F> is_ordinary(V x, V y) {
    const V sum = abs(x) + abs(y);
    return (sum > smallest) & (sum < largest);
  }

  static PW_FN V fast(V x, V y) {
    const Mask<F> ordered = abs(x) > abs(y);
    const V big = select(ordered, x, y), small = select(ordered, y, x);
    return square_root(fast_add(two_product(big, big), two_product(small, small))).rounded();
  }

  static PW_FN V slow(V x, V y) {
    const V sum = abs(x) + abs(y), scale = select(sum < 1, V(rescaling), V(1 / rescaling));
    const V r = select(sum == 0, 0, fast(x * scale, y * scale) / scale);
    return select((abs(x) == infinity<F>()) | (abs(y) == infinity<F>()), infinity<F>(), r);
  }
};

}  // namespace pw::math

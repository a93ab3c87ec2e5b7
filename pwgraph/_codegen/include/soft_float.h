// This header computes FMA and rounding to an integer in software, for x86 CPUs without those instructions.
// The compiler would call the C library for them, and not every C library's fma rounds correctly.

namespace pw {

#if PW_SOFT_FMA
// The product is exact in float64. The sum is rounded to odd, so that only the final rounding to float32 counts.
PW_FN f32 fma(f32 a, f32 b, f32 c) {
  const f64 product = f64(a) * b, sum = product + c, c_part = sum - product;
  const f64 error = (product - (sum - c_part)) + (c - c_part);
  const u64 inexact = abs(error) > 0, too_large = inexact & ((bits(error) ^ bits(sum)) >> 63);
  return f32(bit_cast<f64>((bits(sum) - too_large) | inexact));
}

// The positive number mantissa * 2^exponent.
struct Unpacked {
  unsigned __int128 mantissa;
  int exponent;

  // Unpacks the magnitude of a finite, non-zero x, with a mantissa of exactly 53 bits.
  static PW_FN Unpacked of(f64 x) {
    const int field = bits(x) >> 52 & 0x7FF;
    const Unpacked r{bits(x) << 12 >> 12 | u64(field > 0) << 52, (field > 0 ? field : 1) - 1075};
    return r.with_exponent(r.exponent + r.width() - 53);
  }

  PW_FN int width() const { return mantissa >> 64 ? 128 - __builtin_clzll(mantissa >> 64) : 64 - __builtin_clzll(mantissa); }

  // Shifts the mantissa. Any bit that is shifted out sets the lowest one.
  PW_FN Unpacked with_exponent(int target) const {
    const int shift = target - exponent;
    if (shift <= 0) return {mantissa << -shift, target};
    if (shift >= 128) return {1, target};
    return {mantissa >> shift | (mantissa << (128 - shift) != 0), target};
  }

  // Rounds to the nearest float64, with ties to even.
  PW_FN f64 rounded() const {
    const int normal_ulp = exponent + width() - 53, ulp = normal_ulp > -1074 ? normal_ulp : -1074;
    if (ulp > 971) return infinity<f64>();
    const u64 quarters = with_exponent(ulp - 2).mantissa;
    return bit_cast<f64>((u64(ulp + 1074) << 52) + ((quarters + 1 + (quarters >> 2 & 1)) >> 2));
  }
};

// Aligns the exact product and the addend in 128 bits. Bits are lost only where the two are too far apart to cancel.
PW_COLD f64 fma(f64 a, f64 b, f64 c) {
  if (a == 0 || b == 0 || !(abs(a) < infinity<f64>() && abs(b) < infinity<f64>())) return a * b + c;
  if (!(abs(c) < infinity<f64>())) return c;
  if (c == 0) return a * b;
  const Unpacked x = Unpacked::of(a), y = Unpacked::of(b), z = Unpacked::of(c);
  const Unpacked product{x.mantissa * y.mantissa, x.exponent + y.exponent};
  const int exponent = product.exponent - 20 > z.exponent - 73 ? product.exponent - 20 : z.exponent - 73;
  const auto p = product.with_exponent(exponent).mantissa, q = z.with_exponent(exponent).mantissa;
  const bool same_sign = (sign_bit(a) != sign_bit(b)) == sign_bit(c);
  if (!same_sign && p == q) return 0;
  const Unpacked sum{same_sign ? p + q : p > q ? p - q : q - p, exponent};
  return copysign(sum.rounded(), same_sign || q > p ? c : -c);
}
#endif

#if PW_SOFT_ROUNDING
template <class F> PW_FN F soft_rint(F x) {
  constexpr F threshold = is<F, f32> ? 0x1p23 : 0x1p52;  // From here up, every float is an integer.
  return abs(x) < threshold ? copysign(abs(x) + threshold - threshold, x) : x;
}
template <class F> PW_FN F soft_floor(F x) { return soft_rint(x) > x ? soft_rint(x) - 1 : soft_rint(x); }
template <class F> PW_FN F soft_ceil(F x) { return -soft_floor(-x); }
template <class F> PW_FN F soft_trunc(F x) { return copysign(soft_floor(abs(x)), x); }
#endif

}  // namespace pw

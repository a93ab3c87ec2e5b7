// This header defines the exact sum of floats, for the rows whose rounding the quick sum leaves in doubt.

namespace pw {

// A FixedPoint has a digit for every 32 bits, from the least subnormal of F up to 2^64 times its largest number. Each
// digit has 64 bits, so carries can wait for 2^30 additions. Adding two FixedPoints word by word adds their sums.
template <class F> struct FixedPoint {
  static constexpr int FRACTION = is<F, f32> ? 23 : 52, LEAST_EXPONENT = is<F, f32> ? -149 : -1074;
  static constexpr int DIGITS = is<F, f32> ? 12 : 69;
  static constexpr int NANS = DIGITS, ABOVE = DIGITS + 1, BELOW = DIGITS + 2, WORDS = DIGITS + 3;
  static_assert(WORDS + 1 == (is<F, f32> ? 16 : 73), "nest.py sizes the scratch memory by these numbers");
  i64 word[WORDS];  // the digits, the least first, and then the counts of NaNs and of each infinity

  PW_FN void clear() {
    PW_ROLLED for (int k = 0; k < WORDS; ++k) word[k] = 0;
  }

  PW_FN void add(F x) {
    if (!is_finite(x)) {
      ++word[x != x ? NANS : x > 0 ? ABOVE : BELOW];
      return;
    }
    const u64 code = bits(abs(x));
    const u32 biased = code >> FRACTION, position = biased ? biased - 1 : 0, k = position / 32, shift = position % 32;
    const u64 significand = code - (u64(position) << FRACTION), upper = significand >> (32 - shift);
    const i64 sign = sign_bit(x) ? -1 : 1;
    word[k] += sign * i64(u32(significand << shift));
    word[k + 1] += sign * i64(u32(upper));
    if constexpr (is<F, f64>) word[k + 2] += sign * i64(upper >> 32);
  }
  PW_FN void add(i64 x) { add(high_half(x)), add(low_half(x)); }
  PW_FN void add(u64 x) { add(high_half(x)), add(low_half(x)); }

  // Brings every digit but the last into the range from 0 to 2^32. The last one has the sign.
  PW_FN void carry() {
    PW_ROLLED for (int k = 0; k + 1 < DIGITS; ++k) {
      word[k + 1] += word[k] >> 32;
      word[k] &= 0xFFFFFFFF;
    }
  }
};

// Returns significand * 2^exponent in float64, for a significand of 56 bits whose last one is set if any were cut off.
PW_FN f64 round_significand(u64 significand, int exponent, bool to_odd) {
  const int dropped = maximum(3, -1074 - exponent), biased = exponent + dropped + 1074;
  if (dropped > 56) return 0;
  if (biased >= 2046) return infinity<f64>();
  const u64 kept = significand >> dropped, rest = significand - (kept << dropped), half = 1ull << (dropped - 1);
  return bit_cast<f64>((u64(biased) << 52) + (to_odd ? kept | (rest != 0) : kept + (rest + (kept & 1) > half)));
}

// Returns sum / divisor, rounded once to float64: to nearest even, or to odd if it is to be rounded again. It spoils `sum`.
template <class F> PW_COLD f64 round_quotient(FixedPoint<F>& sum, u64 divisor, bool to_odd) {
  using Sum = FixedPoint<F>;
  i64* const digit = sum.word;
  if (digit[Sum::NANS] || (digit[Sum::ABOVE] && digit[Sum::BELOW])) return quiet_nan<f64>();
  if (digit[Sum::ABOVE] || digit[Sum::BELOW]) return digit[Sum::ABOVE] ? infinity<f64>() : -infinity<f64>();
  sum.carry();
  const bool negative = digit[Sum::DIGITS - 1] < 0;
  if (negative) {
    PW_ROLLED for (int k = 0; k < Sum::DIGITS; ++k) digit[k] = -digit[k];
    sum.carry();
  }
  int top = Sum::DIGITS - 1;
  while (top >= 0 && !digit[top]) --top;
  if (top < 0) return 0;

  // This is long division, a bit at a time. `used` is the position of the last bit that has been brought down.
  u64 quotient = 0, remainder = 0;
  int used = 32 * (top + 1);
  while (quotient < 1ull << 55) {
    --used;
    remainder = 2 * remainder + (used >= 0 ? digit[used / 32] >> used % 32 & 1 : 0);
    const bool fits = remainder >= divisor;
    quotient = 2 * quotient + fits;
    remainder -= fits ? divisor : 0;
  }
  bool inexact = remainder != 0 || (used > 0 && (digit[used / 32] & ((1ll << used % 32) - 1)) != 0);
  PW_ROLLED for (int k = 0; k < used / 32; ++k) inexact |= digit[k] != 0;
  const f64 magnitude = round_significand(quotient | inexact, used + Sum::LEAST_EXPONENT, to_odd);
  return negative ? -magnitude : magnitude;
}

}  // namespace pw

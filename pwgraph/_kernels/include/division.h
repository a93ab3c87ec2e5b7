// DIV, MOD, FLOOR_MOD and FLOOR_DIV.

namespace pw {

// ---- Floats ----

// fmod(x, y) for magnitudes, whatever their quotient. Each round takes away a whole multiple of y in one FMA, whose
// result is exact, and leaves some 50 bits less of the quotient.
PW_COLD f32 long_remainder(f32 x, f32 y) {
  if (!(x < infinity<f32>() && y > 0)) return not_a_number<f32>();
  const f64 divisor = y, inverse = 1 / divisor;
  f64 r = x;
  while (magnitude(r) >= divisor) r = fused(-rounded_even(r * inverse), divisor, r);
  return f32(r < 0 ? r + divisor : r);
}

// float64 has no spare bits, but what a correctly rounded quotient leaves is always exact.
PW_COLD f64 long_remainder(f64 x, f64 y) {
  if (!(x < infinity<f64>() && y > 0)) return not_a_number<f64>();
  while (magnitude(x) >= y) {
    f64 multiple = y;  // raised until the quotient is finite
    while (magnitude(x) * 0x1p-900 >= multiple) multiple *= 0x1p900;
    x = fused(-rounded_even(x / multiple), multiple, x);
  }
  return x < 0 ? x + y : x;
}

// fmod(|a|, |b|). For x >= y and any whole q, x - q * y is a multiple of y's last bit, so the FMA is exact wherever
// its result lies within y of zero. A result in [0, y) thereby proves itself; any other is worked out again.
template <class F> PW_FN Lanes<F> remainder_of_magnitudes(const Lanes<F>& a, const Lanes<F>& b) {
  Lanes<F> r;
  Bits<F> missed = 0;
  PW_EACH {
    const F x = magnitude(a[i]), y = magnitude(b[i]);
    const F rest = fused(-quotient_estimate(x, y), y, x);
    r[i] = x < y ? x : rest < 0 ? rest + y : rest;
    missed |= !(magnitude(rest) < y);
  }
  if (missed) {
    PW_EACH if (!(r[i] >= 0 && r[i] < magnitude(b[i]))) r[i] = long_remainder(magnitude(a[i]), magnitude(b[i]));
  }
  return r;
}

template <class F> PW_FN bool floor_adds_divisor(F a, F b, F remainder) { return top_bit(bits(a) ^ bits(b)) & (remainder != 0); }

// NumPy's steps, so that its bits come out.
template <class F> PW_FN F floored_quotient(F a, F b, F remainder) {
  const F quotient = (b == 0 ? a : a - with_sign(remainder, a)) / b;
  const F lowered = floor_adds_divisor(a, b, remainder) ? quotient - 1 : quotient;
  const F below = rounded_down(lowered);
  return with_sign(lowered - below > F(0.5) ? below + 1 : below, bit_cast<F>(bits(a) ^ bits(b)));
}

template <class F> PW_FN void float_div(Lanes<F>& r, const Lanes<F>& a, const Lanes<F>& b) { PW_EACH r[i] = a[i] / b[i]; }

template <class F> PW_FN void float_mod(Lanes<F>& r, const Lanes<F>& a, const Lanes<F>& b) {
  const Lanes<F> rest = remainder_of_magnitudes(a, b);
  PW_EACH r[i] = with_sign(rest[i], a[i]);
}

template <class F> PW_FN void float_floor_mod(Lanes<F>& r, const Lanes<F>& a, const Lanes<F>& b) {
  const Lanes<F> rest = remainder_of_magnitudes(a, b);
  PW_EACH r[i] = with_sign(floor_adds_divisor(a[i], b[i], rest[i]) ? magnitude(b[i]) - rest[i] : rest[i], b[i]);
}

template <class F> PW_FN void float_floor_div(Lanes<F>& r, const Lanes<F>& a, const Lanes<F>& b) {
  const Lanes<F> rest = remainder_of_magnitudes(a, b);
  PW_EACH r[i] = floored_quotient(a[i], b[i], rest[i]);
}

// ---- Integers ----

template <class T> struct Division { T quotient, remainder; };

// 8 and 16 bits, in float32, rounding down. (a ± 1/2) / b - 1/2, with b's sign, has the floor as its nearest integer and
// lies 1 / 2|b| or more from a tie, which is far more than the estimate is off. Adding `grid` puts a whole number into a
// float's low bits, in place of slow conversion instructions.
template <class T> PW_FN Division<i32> short_division(T a, T b) {
  constexpr f32 grid = 0x1.8p23f;
  const f32 x = bit_cast<f32>(bits(grid) + a) - grid, inverse = reciprocal_estimate(bit_cast<f32>(bits(grid) + b) - grid);
  const u32 quotient = bits(fused(x, inverse, fused(magnitude(inverse), 0.5f, -0.5f)) + grid);
  return {T(quotient), T(a - quotient * b)};
}

// Toward zero, for any b but 0.
template <class T> PW_FN Division<T> long_division(T a, T b) {
  const bool negates = is_signed<T> && b == T(-1);
  const T plain = whole_quotient(a, T(negates | (b == 0) ? 1 : b));
  const Wrapping<T> quotient = negates ? 0 - Wrapping<T>(a) : plain;
  return {T(quotient), T(a - quotient * b)};
}

// With one divisor for a whole array, the host gives floor((2^64 - 1) / |b|). The high product is at most 1 short.
template <class T> PW_FN Division<T> long_division(T a, T b, u64 inverse) {
  const u64 x = magnitude(a), y = magnitude(b), low = high_product(x, inverse), rest = x - low * y;
  const u64 quotient = low + (rest >= y), remainder = rest >= y ? rest - y : rest;
  return {T((a < 0) != (b < 0) ? 0 - quotient : quotient), T(a < 0 ? 0 - remainder : remainder)};
}

template <bool Floored, class T, class... Inverse> PW_FN Division<T> integer_division(T a, T b, Inverse... inverse) {
  Wrapping<T> quotient, remainder;
  if constexpr (sizeof(T) <= 2) {
    const Division<i32> down = short_division(a, b);
    const bool step = !Floored && is_signed<T> && (down.remainder != 0) & ((a ^ b) < 0);
    quotient = down.quotient + step, remainder = down.remainder - (step ? b : 0);
  } else {
    const Division<T> in = long_division(a, b, inverse...);
    const bool step = Floored && is_signed<T> && (in.remainder != 0) & ((a ^ b) < 0);
    quotient = Wrapping<T>(in.quotient) - step, remainder = Wrapping<T>(in.remainder) + (step ? b : 0);
  }
  return {T(b == 0 ? 0 : quotient), T(b == 0 ? 0 : remainder)};
}

// ---- The modes ----

#define PW_DIVISION(name, floored, part)                                          \
  template <class T, class... Inverse>                                            \
  PW_FN Lanes<T> name(const Lanes<T>& a, const Lanes<T>& b, Inverse... inverse) { \
    Lanes<T> r;                                                                   \
    if constexpr (is_float<T>) float_##name(r, a, b);                             \
    else PW_EACH r[i] = integer_division<floored>(a[i], b[i], inverse...).part;   \
    return r;                                                                     \
  }
PW_DIVISION(div, false, quotient)
PW_DIVISION(mod, false, remainder)
PW_DIVISION(floor_mod, true, remainder)
PW_DIVISION(floor_div, true, quotient)

}  // namespace pw

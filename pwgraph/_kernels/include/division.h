// DIV, MOD, FLOOR_MOD and FLOOR_DIV.

namespace pw {

// ---- Floats ----
// A "rest" of magnitudes x and y is x less a whole multiple of y, exactly, and lies strictly between -y and y.

// A rest at any quotient. Each round's FMA is exact, and leaves some 50 bits less of the quotient.
PW_COLD f32 long_rest(f32 x, f32 y) {
  if (!(x < infinity<f32>() && y > 0)) return not_a_number<f32>();
  const f64 divisor = y, inverse = 1 / divisor;
  f64 rest = x;
  while (magnitude(rest) >= divisor) rest = fused(-rounded_even(rest * inverse), divisor, rest);
  return f32(rest);
}

// float64 has no spare bits, but what a correctly rounded quotient leaves is always exact.
PW_COLD f64 long_rest(f64 x, f64 y) {
  if (!(x < infinity<f64>() && y > 0)) return not_a_number<f64>();
  while (magnitude(x) >= y) {
    f64 multiple = y;  // raised until the quotient is finite
    while (magnitude(x) * 0x1p-900 >= multiple) multiple *= 0x1p900;
    x = fused(-rounded_even(x / multiple), multiple, x);
  }
  return x;
}

// Picks the lanes to work out again. Were it to see the fast path's own test here, a GPU's compiler would keep each
// lane's answer in a register, which leaves room for fewer threads.
template <class F> PW_FN bool reaches(F x, F bound) { return !(magnitude(opaque(x)) < magnitude(bound)); }

// With q whole, and 0 below x = y / 2, the FMA x - q * y is exact wherever it lands within y of zero. So a result
// there proves itself, and any other is worked out again.
template <class F> PW_FN Lanes<F> rests(const Lanes<F>& a, const Lanes<F>& b) {
  Lanes<F> r;
  Bits<F> missed = 0;
  PW_EACH {
    const F x = magnitude(a[i]), y = magnitude(b[i]);
    r[i] = fused(-quotient_estimate(x, y), y, x);
    missed |= !(magnitude(r[i]) < y);
  }
  if (missed) {
    PW_EACH if (reaches(r[i], b[i])) r[i] = long_rest(magnitude(a[i]), magnitude(b[i]));
  }
  return r;
}

// x, negated where the signs of a and b differ.
template <class F> PW_FN F times_signs(F x, F a, F b) {
  return bit_cast<F>(Bits<F>(bits(x) ^ ((bits(a) ^ bits(b)) & bits(F(-0.0)))));
}

template <class F> PW_FN F lifted(F rest, F divisor) { return rest < 0 ? rest + magnitude(divisor) : rest; }

// NumPy's steps, so that its bits come out at quotients where they are not the true floor.
template <class F> PW_COLD F long_floor_div(F a, F b) {
  const F remainder = lifted(long_rest(magnitude(a), magnitude(b)), b), sign = times_signs(F(1), a, b);
  if (b == 0) return a / b;
  const F quotient = (a - with_sign(remainder, a)) / b - (sign < 0 && remainder != 0), below = rounded_down(quotient);
  return with_sign(quotient - below > F(0.5) ? below + 1 : below, sign);
}

template <class F> PW_FN void float_div(Lanes<F>& r, const Lanes<F>& a, const Lanes<F>& b) {
  PW_EACH r[i] = a[i] / b[i];
}

template <class F> PW_FN void float_mod(Lanes<F>& r, const Lanes<F>& a, const Lanes<F>& b) {
  const Lanes<F> rest = rests(a, b);
  PW_EACH r[i] = with_sign(lifted(rest[i], b[i]), a[i]);
}

template <class F> PW_FN void float_floor_mod(Lanes<F>& r, const Lanes<F>& a, const Lanes<F>& b) {
  const Lanes<F> rest = rests(a, b);
  PW_EACH r[i] = with_sign(lifted(times_signs(rest[i], a[i], b[i]), b[i]), b[i]);
}

// Below `limit`, NumPy's two roundings move a quotient by 1/8 at most, so its result is the true floor.
template <class F> PW_FN void float_floor_div(Lanes<F>& r, const Lanes<F>& a, const Lanes<F>& b) {
  constexpr F limit = is<F, f32> ? 0x1p20 : 0x1p49;
  Bits<F> missed = 0;
  PW_EACH {
    const F x = magnitude(a[i]), y = magnitude(b[i]), q = quotient_estimate(x, y), rest = fused(-q, y, x);
    const F nearest = times_signs(q, a[i], b[i]), down = times_signs(rest, a[i], b[i]) < 0 ? nearest - 1 : nearest;
    r[i] = magnitude(rest) < y ? down : limit;
    missed |= !(magnitude(r[i]) < limit);
  }
  if (missed) {
    PW_EACH if (reaches(r[i], limit)) r[i] = long_floor_div(a[i], b[i]);
  }
}

// ---- Integers ----

enum Part { quotient, remainder };

// 8 and 16 bits, in float32. (x ± 1/2) / y - 1/2, with y's sign, has the floor of x / y as its nearest integer, and lies
// 1 / 2|y| or more from a tie: far more than the estimate is off. Adding `grid` rounds, and leaves a whole number in a
// float's low bits. A zero divisor gives NaN or an infinity, and so 0.
template <bool Floored, Part P, class T> PW_FN Lanes<T> short_division(const Lanes<T>& a, const Lanes<T>& b) {
  constexpr f32 grid = 0x1.8p23f;
  const Lanes<f32> x = exactly_as_float(a), y = exactly_as_float(b);
  Lanes<T> r;
  PW_EACH {
    const f32 top = Floored ? x[i] : magnitude(x[i]), inverse = reciprocal_estimate(Floored ? y[i] : magnitude(y[i]));
    const f32 down = fused(top, inverse, fused(magnitude(inverse), 0.5f, -0.5f)) + grid - grid;
    const f32 q = Floored ? down : times_signs(down, x[i], y[i]);
    const f32 result = (P == quotient ? q : fused(-q, y[i], x[i])) + grid;
    r[i] = T(bits(positive_part(result)));
  }
  return r;
}

template <class T> struct Division { T quotient, remainder; };

// Finishes a division of magnitudes from a quotient that is at most 1 short.
PW_FN Division<u64> finished(u64 x, u64 y, u64 low) {
  const u64 rest = x - low * y;
  return {low + (rest >= y), rest >= y ? rest - y : rest};
}

// The factor keeps both estimates below the truth. The first is off by less than 2^15, and the second by less than 1.
PW_FN Division<u64> long_division(u64 x, u64 y) {
  const f64 inverse = (1 - 0x1p-50) / f64(y + (y == 0));
  const u64 first = u64(f64(x) * inverse), left = y == 0 ? 0 : x - first * y;
  return finished(x, y, first + u64(f64(left) * inverse));
}

// With one divisor for a whole array, the host gives floor((2^64 - 1) / y).
PW_FN Division<u64> long_division(u64 x, u64 y, u64 inverse) { return finished(x, y, high_product(x, inverse)); }

PW_FN Division<u32> long_division(u32 x, u32 y) {
  const u32 q = whole_quotient(x, y + (y == 0));
  return {q, x - q * y};
}

template <bool Floored, Part P, class T, class... Inverse> PW_FN T integer_division(T a, T b, Inverse... inverse) {
  using U = Wrapping<T>;
  const U y = magnitude(b);
  const Division<U> d = long_division(U(magnitude(a)), y, inverse...);
  const bool opposite = (a < 0) != (b < 0), step = Floored & opposite & (d.remainder != 0);
  const U size = P == quotient ? d.quotient + step : step ? y - d.remainder : d.remainder;
  const bool negative = P == quotient ? opposite : Floored ? b < 0 : a < 0;
  return b == 0 ? 0 : T(negative ? 0 - size : size);
}

// ---- The modes ----

#define PW_DIVISION(name, floored, part)                                          \
  template <class T, class... Inverse>                                            \
  PW_FN Lanes<T> name(const Lanes<T>& a, const Lanes<T>& b, Inverse... inverse) { \
    Lanes<T> r;                                                                   \
    if constexpr (is_float<T>) float_##name(r, a, b);                             \
    else if constexpr (sizeof(T) <= 2) r = short_division<floored, part>(a, b);   \
    else PW_EACH r[i] = integer_division<floored, part>(a[i], b[i], inverse...);  \
    return r;                                                                     \
  }
PW_DIVISION(div, false, quotient)
PW_DIVISION(mod, false, remainder)
PW_DIVISION(floor_mod, true, remainder)
PW_DIVISION(floor_div, true, quotient)

}  // namespace pw

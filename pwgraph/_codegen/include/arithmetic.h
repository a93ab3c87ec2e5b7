// This header defines the exact modes, except for the division family.

namespace pw {

// These modes take 16-bit floats without widening, so that a prelude can overload them with packed instructions.
// On bool, a result that is not zero is true.
#define PW_ARITHMETIC(name, symbol)                                               \
  PW_BINARY(wide_##name, T, Wrapping<T>(a) symbol Wrapping<T>(b))                 \
  template <class T> PW_FN Lanes<T> name(const Lanes<T>& x, const Lanes<T>& y) {  \
    if constexpr (is_half<T>) return convert<T>(wide_##name(widen(x), widen(y))); \
    else if constexpr (is<T, bool>) return normalize_bool(wide_##name(x, y));     \
    else return wide_##name(x, y);                                                \
  }
PW_ARITHMETIC(add, +)
PW_ARITHMETIC(sub, -)
PW_ARITHMETIC(mul, *)

template <class T> PW_FN Lanes<T> add_square(const Lanes<T>& x, const Lanes<T>& y) { return add(x, mul(y, y)); }
template <class T> PW_FN Lanes<T> identity(const Lanes<T>& x) { return x; }

template <class T> PW_FN Lanes<T> binary_select(const Lanes<T>& x, const Lanes<T>& y, const Lanes<bool>& mask) {
  Lanes<T> r;
  PW_EACH {
    const Raw<T> a = x[i], b = y[i];
    r[i] = mask[i] ? a : b;
  }
  return r;
}

// These are IEEE 754's minimum and maximum: they propagate a NaN and order -0 below +0.
template <class T> PW_FN T minimum(T a, T b) {
  if constexpr (is_float<T>) return a == b ? bit_cast<T>(Bits<T>(bits(a) | bits(b))) : (a < b) | (a != a) ? a : b;
  else return a < b ? a : b;
}
template <class T> PW_FN T maximum(T a, T b) {
  if constexpr (is_float<T>) return a == b ? bit_cast<T>(Bits<T>(bits(a) & bits(b))) : (a > b) | (a != a) ? a : b;
  else return a > b ? a : b;
}

template <class T> PW_FN bool is_negative(T a) {
  if constexpr (is_float<T>) return sign_bit(a) & (a == a);
  else return a < 0;
}
template <class T> PW_FN bool is_finite(T a) {
  if constexpr (is_float<T>) return abs(a) < infinity<T>();
  else return true;
}

PW_UNARY(neg, T, -Wrapping<T>(a))
PW_UNARY(abs, T, abs(a))
PW_BINARY(min, T, minimum(a, b))
PW_BINARY(max, T, maximum(a, b))
PW_UNARY(sqrt, T, sqrt(a))
PW_UNARY(reciprocal, T, 1 / a)
PW_UNARY(floor, T, floor(a))
PW_UNARY(ceil, T, ceil(a))
PW_UNARY(trunc, T, trunc(a))
PW_UNARY(round, T, rint(a))
PW_UNARY(sign, T, a > 0 ? T(1) : a < 0 ? T(-1) : a == 0 ? T(0) : a)
PW_BINARY(copysign, T, is_negative(b) ? -abs(a) : abs(a))
PW_UNARY(signbit, bool, is_negative(a))
PW_UNARY(isnan, bool, a != a)
PW_UNARY(isinf, bool, !is_finite(a) & (a == a))
PW_UNARY(isfinite, bool, is_finite(a))

PW_BINARY(cmp_eq, bool, a == b)
PW_BINARY(cmp_neq, bool, a != b)
PW_BINARY(cmp_gt, bool, a > b)
PW_BINARY(cmp_ge, bool, a >= b)
PW_BINARY(cmp_lt, bool, a < b)
PW_BINARY(cmp_le, bool, a <= b)
PW_BINARY(logical_and, bool, a & b)
PW_BINARY(logical_or, bool, a | b)
PW_BINARY(logical_xor, bool, a ^ b)
PW_UNARY(logical_not, bool, a ^ 1)
PW_BINARY(bitwise_and, T, a & b)
PW_BINARY(bitwise_or, T, a | b)
PW_BINARY(bitwise_xor, T, a ^ b)
PW_UNARY(bitwise_invert, T, is<T, bool> ? a ^ 1 : ~a)
PW_BINARY(bitwise_left_shift, T, Bits<T>(b) < 8 * sizeof(T) ? Wrapping<T>(a) << b : 0)
PW_BINARY(bitwise_right_shift, T, Bits<T>(b) < 8 * sizeof(T) ? T(a >> b) : T(a < 0 ? -1 : 0))

template <class T> PW_FN Lanes<T> nextafter(const Lanes<T>& from, const Lanes<T>& toward) {
  using F = Conditional<is_half<T>, f32, T>;
  constexpr Bits<T> sign = Bits<T>(1) << (8 * sizeof(Bits<T>) - 1);
  const Lanes<F> x = convert<F>(from), y = convert<F>(toward);
  Lanes<T> r;
  PW_EACH {
    const Bits<T> a = bits(from[i]), b = bits(toward[i]);
    const Bits<T> moved = x[i] == 0 ? (b & sign) | 1 : (x[i] < y[i]) == (x[i] > 0) ? a + 1 : a - 1;
    r[i] = bit_cast<Raw<T>>(x[i] != x[i] ? a : (y[i] != y[i]) | (x[i] == y[i]) ? b : moved);
  }
  return r;
}

PW_UNARY(relu, T, a <= 0 ? T(0) : a)
PW_BINARY(relu_backward, T, b > 0 ? a : T(0))

template <class F> PW_FN Lanes<F> relu(const Lanes<F>& x, F slope, F lower, F upper) {
  Lanes<F> r;
  PW_EACH {
    const F y = slope == 0 ? maximum(x[i], lower) : x[i] < lower ? lower + slope * (x[i] - lower) : x[i];
    r[i] = y > upper ? upper : y;
  }
  return r;
}

template <class F> PW_FN Lanes<F> relu_backward(const Lanes<F>& gradient, const Lanes<F>& x, F slope, F lower, F upper) {
  Lanes<F> r;
  PW_EACH {
    const F g = gradient[i];
    r[i] = x[i] <= lower ? g * slope : (x[i] >= upper) & (upper != infinity<F>()) ? 0 : g;
  }
  return r;
}

}  // namespace pw

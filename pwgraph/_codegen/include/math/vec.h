// This header defines Vec, the value that the maths library computes with, and the drivers that apply a function of Vec
// to Lanes. A Vec is two SIMD registers on a CPU and one element on a GPU, so no function relies on auto-vectorisation.
// Every operation on it is an IEEE or integer operation on each element alone, so every device gives the same bits.

namespace pw::math {

// A number converts to a Vec implicitly, and is rounded to T first. Use select() to choose by a comparison's Mask.
template <class T> struct Vec {
  using Native = pw::Native<T>;
  using Mask = decltype(Native{} < Native{});
  static constexpr int size = sizeof(Native) / sizeof(T);
  Native native;

  Vec() = default;
  PW_FN Vec(T x) : native(broadcast(x)) {}
  static PW_FN Vec of(Native native) {
    Vec r;
    r.native = native;
    return r;
  }

#define PW_OPERATOR(symbol) \
  friend PW_FN Vec operator symbol(Vec a, Vec b) { return of(a.native symbol b.native); }
#define PW_COMPARISON(symbol) \
  friend PW_FN Mask operator symbol(Vec a, Vec b) { return a.native symbol b.native; }
  PW_OPERATOR(+) PW_OPERATOR(-) PW_OPERATOR(*) PW_OPERATOR(/) PW_OPERATOR(&) PW_OPERATOR(|) PW_OPERATOR(^)
  PW_COMPARISON(<) PW_COMPARISON(<=) PW_COMPARISON(>) PW_COMPARISON(>=) PW_COMPARISON(==) PW_COMPARISON(!=)
  friend PW_FN Vec operator-(Vec a) { return of(-a.native); }
  friend PW_FN Vec operator<<(Vec a, int count) { return of(a.native << count); }
  friend PW_FN Vec operator>>(Vec a, int count) { return of(a.native >> count); }

  friend PW_FN Vec select(Mask mask, Vec a, Vec b) { return of(blend(mask, a.native, b.native)); }
  friend PW_FN Vec fma(Vec a, Vec b, Vec c) { return of(pw::fma(a.native, b.native, c.native)); }
  friend PW_FN Vec sqrt(Vec a) { return of(pw::sqrt(a.native)); }
  friend PW_FN Vec abs(Vec a) { return of(pw::abs(a.native)); }
  // Returns the correctly rounded 1 / a. Both a and the result must be normal numbers, or the result is unspecified.
  friend PW_FN Vec reciprocal(Vec a) { return of(normal_reciprocal(a.native)); }
  // These propagate a NaN in x.
  friend PW_FN Vec clamp_min(Vec x, Vec low) { return of(pw::clamp_min(x.native, low.native)); }
  friend PW_FN Vec clamp_max(Vec x, Vec high) { return of(pw::clamp_max(x.native, high.native)); }
  friend PW_FN Vec clamp_abs(Vec x, Vec bound) { return clamp_max(clamp_min(x, -bound), bound); }
};

template <class F> using Mask = typename Vec<F>::Mask;

// ---- The representation of floats ----

template <class F> constexpr int fraction_bits = is<F, f32> ? 23 : 52;
template <class F> constexpr int exponent_bias = is<F, f32> ? 127 : 1023;
template <class F> constexpr Bits<F> sign_mask = Bits<F>(1) << (8 * sizeof(F) - 1);
template <class F> constexpr F min_normal = is<F, f32> ? 0x1p-126 : 0x1p-1022;
// From this number up, every float is an integer.
template <class F> constexpr F integer_threshold = Bits<F>(1) << fraction_bits<F>;
// Adding this number rounds to an integer, which then fills the low bits of the sum in two's complement.
template <class F> constexpr F rounding_shift = integer_threshold<F> * F(1.5);

template <class F> PW_FN Vec<Bits<F>> to_bits(Vec<F> x) { return Vec<Bits<F>>::of(reinterpret<Bits<F>>(x.native)); }
template <class F> PW_FN Vec<F> from_bits(Vec<Bits<F>> x) { return Vec<F>::of(reinterpret<F>(x.native)); }

template <class F> PW_FN Mask<F> has_bit(Vec<F> x, Bits<F> bit) { return (to_bits(x) & bit) != 0; }

// Negates x where the top bit of `sign` is set.
template <class F> PW_FN Vec<F> flip_sign(Vec<F> x, Vec<Bits<F>> sign) { return from_bits<F>(to_bits(x) ^ (sign & sign_mask<F>)); }

template <class F> PW_FN Vec<F> copysign(Vec<F> x, Vec<F> sign) {
  if constexpr (Vec<F>::size == 1) return pw::copysign(x.native, sign.native);  // A GPU has one instruction for it.
  else return from_bits<F>((to_bits(x) & ~sign_mask<F>) | (to_bits(sign) & sign_mask<F>));
}

// An integer, held both as a float and in the low bits of another.
template <class F> struct Integer {
  Vec<F> value, shifted;
};

// Rounds x * y to the nearest integer, whose magnitude must be below integer_threshold / 2.
template <class F> PW_FN Integer<F> round_product(Vec<F> x, Vec<F> y) {
  const Vec<F> shifted = fma(x, y, rounding_shift<F>);
  return {shifted - rounding_shift<F>, shifted};
}

// Returns x * 2^k by adding k to the exponent field. Both x and the result must be normal numbers.
template <class F> PW_FN Vec<F> add_exponent(Vec<F> x, Integer<F> k) {
  return from_bits<F>(to_bits(x) + (to_bits(k.shifted) << fraction_bits<F>));
}

// Returns 2^k for an integer k in the range of normal exponents.
template <class F> PW_FN Vec<F> power_of_two(Vec<F> k) {
  return from_bits<F>(to_bits(k + (rounding_shift<F> + exponent_bias<F>)) << fraction_bits<F>);
}

// Returns x * 2^k for x near 1 and an integer k of up to twice that range. It overflows and underflows as IEEE does.
template <class F> PW_FN Vec<F> ldexp(Vec<F> x, Vec<F> k) {
  const Integer<F> half = round_product<F>(k, 0.5);
  return x * add_exponent<F>(1, half) * power_of_two(k - half.value);
}

// ---- Polynomials ----

// Evaluates the terms from c[First] up by Horner's rule.
template <int First, class F, int Terms> PW_FN Vec<F> horner(Vec<F> x, const F (&c)[Terms]) {
  if constexpr (First + 1 == Terms) return c[First];
  else return fma(horner<First + 1>(x, c), x, c[First]);
}

// Does the same in x^2 on pairs of terms, which halves the chain of dependent operations.
template <int First, class F, int Terms> PW_FN Vec<F> horner_in_pairs(Vec<F> x, Vec<F> square, const F (&c)[Terms]) {
  if constexpr (First + 2 >= Terms) return horner<First>(x, c);
  else return fma(horner_in_pairs<First + 2>(x, square, c), square, fma(x, c[First + 1], c[First]));
}

// Evaluates a polynomial whose constant term comes first. Only the long ones of float64 gain from the pairs.
template <class F, int Terms> PW_FN Vec<F> polynomial(Vec<F> x, const F (&c)[Terms]) {
  if constexpr (is<F, f32> || Terms < 10) return horner<0>(x, c);
  else return fma(horner_in_pairs<1>(x, x * x, c), x, c[0]);
}

// ---- Drivers ----

template <class F> PW_FN Vec<F> vec_at(const Lanes<F>& x, int i) { return Vec<F>::of(get_native(x, i)); }
template <class F> PW_FN Vec<F> vec_at(F x, int) { return x; }

// Applies a function of Vec to every lane. An operand after the first may also be one number.
template <auto Function, class F, class... More> PW_LOOP_FN Lanes<F> map(const Lanes<F>& x, const More&... more) {
  static_assert(N % Vec<F>::size == 0, "the lanes must fill whole vectors");
  Lanes<F> r;
  PW_EACH_VEC(Vec<F>::size) set_native(r, i, Function(vec_at(x, i), vec_at(more, i)...).native);
  return r;
}

// A function with rare inputs is a struct of three: `is_ordinary` tells where `fast` is right, and `slow` is right
// everywhere else. Only is_ordinary decides which of them gives an element's result, so its neighbours have no say.
template <class Function, class F, class... More> PW_COLD Vec<F> with_rare_results(Vec<F> fast, Vec<F> x, More... more) {
  const Mask<F> ordinary = Function::is_ordinary(x, more...);
  return all(ordinary) ? fast : select(ordinary, fast, Function::slow(x, more...));
}

// Applies such a function to every lane, with one branch for all of them.
template <template <class...> class Family, class F, class... More>
PW_LOOP_FN Lanes<F> map_with_slow_path(const Lanes<F>& x, const More&... more) {
  using Function = Family<F>;
  Lanes<F> r;
  Mask<F> ordinary = !Mask<F>{};
  PW_EACH_VEC(Vec<F>::size) {
    ordinary = ordinary & Function::is_ordinary(vec_at(x, i), vec_at(more, i)...);
    set_native(r, i, Function::fast(vec_at(x, i), vec_at(more, i)...).native);
  }
  if (__builtin_expect(!all(ordinary), 0)) {
    PW_EACH_VEC(Vec<F>::size) {
      set_native(r, i, with_rare_results<Function>(vec_at(r, i), vec_at(x, i), vec_at(more, i)...).native);
    }
  }
  return r;
}

}  // namespace pw::math

// The element types, and Lanes: the PW_LANES elements that every operation handles at once.
// A prelude defines PW_FN, PW_COLD, PW_EACH and PW_C before it includes this.

namespace pw {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// The narrow floats are held as their bits. These only name them.
struct f16;
struct bf16;
struct f8_e4m3fn;
struct f8_e5m2;

template <class A, class B> constexpr bool is = false;
template <class A> constexpr bool is<A, A> = true;
template <class T> constexpr bool is_float = is<T, f32> || is<T, f64>;
template <class T> constexpr bool is_half = is<T, f16> || is<T, bf16>;
template <class T> constexpr bool is_narrow = is_half<T> || is<T, f8_e4m3fn> || is<T, f8_e5m2>;
template <class T> constexpr bool is_signed = is<T, i8> || is<T, i16> || is<T, i32> || is<T, i64>;

template <bool First, class A, class B> struct Choice { using type = A; };
template <class A, class B> struct Choice<false, A, B> { using type = B; };
template <bool First, class A, class B> using Either = typename Choice<First, A, B>::type;

// How an element is held. A bool is a byte that is 0 or 1.
template <class T> using Raw = Either<is_half<T>, u16, Either<is_narrow<T> || is<T, bool>, u8, T>>;
template <int Bytes> using Unsigned = Either<Bytes == 1, u8, Either<Bytes == 2, u16, Either<Bytes == 4, u32, u64>>>;
template <class T> using Bits = Unsigned<sizeof(Raw<T>)>;
// The type in which T's arithmetic has no undefined overflow.
template <class T> using Wrapping = Either<is_float<T>, T, Either<sizeof(Raw<T>) == 8, u64, u32>>;

constexpr int N = PW_LANES;

template <class T> struct Lanes {
  Raw<T> lane[N];
  PW_FN Raw<T>& operator[](int i) { return lane[i]; }
  PW_FN Raw<T> operator[](int i) const { return lane[i]; }
};

template <class To, class From> PW_FN To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "sizes differ");
  To to;
  PW_C(memcpy)(&to, &from, sizeof to);
  return to;
}

template <class T> PW_FN Bits<T> bits(T x) { return bit_cast<Bits<T>>(x); }

template <class T> PW_FN Lanes<T> splat(Raw<T> x) {
  Lanes<T> r;
  PW_EACH r[i] = x;
  return r;
}

// A scalar argument: its bits are the low end of a word.
template <class T> PW_FN Raw<T> from_word(i64 word) { return bit_cast<Raw<T>>(Bits<T>(word)); }
template <class T> PW_FN Lanes<T> scalar(i64 word) { return splat<T>(from_word<T>(word)); }

// An operation whose result, of type R, is an expression in one lane's `a`, or `a` and `b`, of type T.
#define PW_UNARY(name, R, ...)                                \
  template <class T> PW_FN Lanes<R> name(const Lanes<T>& x) { \
    Lanes<R> r;                                               \
    PW_EACH {                                                 \
      const Raw<T> a = x[i];                                  \
      r[i] = Raw<R>(__VA_ARGS__);                             \
    }                                                         \
    return r;                                                 \
  }
#define PW_BINARY(name, R, ...)                                                  \
  template <class T> PW_FN Lanes<R> name(const Lanes<T>& x, const Lanes<T>& y) { \
    Lanes<R> r;                                                                  \
    PW_EACH {                                                                    \
      const Raw<T> a = x[i], b = y[i];                                           \
      r[i] = Raw<R>(__VA_ARGS__);                                                \
    }                                                                            \
    return r;                                                                    \
  }

// C's exact functions on one element. Rounding leaves an integer as it is.
#define PW_ROUNDING(name, c)                      \
  template <class T> PW_FN T name(T x) { return x; } \
  PW_FN f32 name(f32 x) { return PW_C(c##f)(x); } \
  PW_FN f64 name(f64 x) { return PW_C(c)(x); }
PW_ROUNDING(rounded_down, floor)
PW_ROUNDING(rounded_up, ceil)
PW_ROUNDING(rounded_in, trunc)
PW_ROUNDING(rounded_even, rint)

template <class T> PW_FN T magnitude(T x) { return x < 0 ? T(0 - Wrapping<T>(x)) : x; }
PW_FN f32 magnitude(f32 x) { return PW_C(fabsf)(x); }
PW_FN f64 magnitude(f64 x) { return PW_C(fabs)(x); }
PW_FN f32 root(f32 x) { return PW_C(sqrtf)(x); }
PW_FN f64 root(f64 x) { return PW_C(sqrt)(x); }
PW_FN f32 with_sign(f32 x, f32 sign) { return PW_C(copysignf)(x, sign); }
PW_FN f64 with_sign(f64 x, f64 sign) { return PW_C(copysign)(x, sign); }
PW_FN f32 fused(f32 a, f32 b, f32 c) { return PW_C(fmaf)(a, b, c); }
PW_FN f64 fused(f64 a, f64 b, f64 c) { return PW_C(fma)(a, b, c); }

template <class T> PW_FN bool top_bit(T x) { return Either<sizeof(T) == 8, i64, i32>(bits(x)) < 0; }
template <class F> PW_FN F infinity() { return bit_cast<F>(Bits<F>(is<F, f32> ? 0x7F800000 : 0x7FF0000000000000)); }
template <class F> PW_FN F largest() { return bit_cast<F>(Bits<F>(bits(infinity<F>()) - 1)); }
template <class F> PW_FN F not_a_number() { return bit_cast<F>(Bits<F>(~Bits<F>(0) >> 1)); }

// What a prelude may improve on, with an overload for one type.

// Hides a value's origin from the compiler.
template <class F> PW_FN F opaque(F x) { return x; }
// Within 2 ulp of 1 / x, for a magnitude from 1 to 2^16.
template <class F> PW_FN F reciprocal_estimate(F x) { return 1 / x; }
// For magnitudes, a whole number near x / y that is 0 below x = y / 2. Its users check it: a poor one costs only time.
template <class F> PW_FN F quotient_estimate(F x, F y) { return rounded_even(x / y); }
// Division inside approximate modes, by a number from 1 to 4.
template <class F> PW_FN F ratio(F x, F y) { return x / y; }
// 8-bit and 16-bit integers.
template <class T> PW_FN Lanes<f32> exactly_as_float(const Lanes<T>& x) {
  Lanes<f32> r;
  PW_EACH r[i] = x[i];
  return r;
}
// 0 for a NaN too.
template <class F> PW_FN F positive_part(F x) { return x > 0 ? x : 0; }
// By a divisor that is not zero.
template <class T> PW_FN T whole_quotient(T a, T b) { return a / b; }

}  // namespace pw

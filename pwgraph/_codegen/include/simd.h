// This header defines what the maths library computes on, on a CPU: pairs of SIMD vectors, with the operations that
// the compilers' vector extension lacks.

namespace pw {

template <class T> struct VectorOf { typedef T type __attribute__((vector_size(PW_VECTOR_BYTES))); };
template <class T> using Vector = typename VectorOf<T>::type;
using VectorF32 = Vector<f32>;
using VectorF64 = Vector<f64>;

template <class V, class T> PW_FN V get_vector(const Lanes<T>& x, int i) {
  V v;
  __builtin_memcpy(&v, x.lane + i, sizeof v);
  return v;
}
template <class V, class T> PW_FN void set_vector(Lanes<T>& x, int i, V v) {
  __builtin_memcpy(x.lane + i, &v, sizeof v);
}

#ifndef __has_builtin
#define __has_builtin(name) 0
#endif

// FMA and the square root come from the first of these that exists: clang's portable builtin, g++'s builtin for Arm or
// for x86 at this vector width, or a loop over the elements. The macros take the type's suffix on x86 and on Arm.
#if __has_builtin(__builtin_elementwise_fma) && __has_builtin(__builtin_elementwise_sqrt) && !PW_SOFT_FMA
#define PW_VECTOR_FMA(x86, arm) __builtin_elementwise_fma(a, b, c)
#define PW_VECTOR_SQRT(x86, arm) __builtin_elementwise_sqrt(a)
#elif __has_builtin(__builtin_aarch64_fmav4sf) && __has_builtin(__builtin_aarch64_sqrtv4sf)
#define PW_VECTOR_FMA(x86, arm) __builtin_aarch64_fma##arm(a, b, c)
#define PW_VECTOR_SQRT(x86, arm) __builtin_aarch64_sqrt##arm(a)
#elif !defined(__FMA__) || defined(__clang__)
#define PW_VECTOR_FMA(x86, arm) fma_by_element(a, b, c)
#define PW_VECTOR_SQRT(x86, arm) sqrt_by_element(a)
#elif PW_VECTOR_BYTES == 64  // The last two arguments select every element and the current rounding mode.
#define PW_VECTOR_FMA(x86, arm) __builtin_ia32_vfmadd##x86##512_mask(a, b, c, -1, 4)
#define PW_VECTOR_SQRT(x86, arm) __builtin_ia32_sqrt##x86##512_mask(a, a, -1, 4)
#elif PW_VECTOR_BYTES == 32
#define PW_VECTOR_FMA(x86, arm) __builtin_ia32_vfmadd##x86##256(a, b, c)
#define PW_VECTOR_SQRT(x86, arm) __builtin_ia32_sqrt##x86##256(a)
#else
#define PW_VECTOR_FMA(x86, arm) __builtin_ia32_vfmadd##x86(a, b, c)
#define PW_VECTOR_SQRT(x86, arm) __builtin_ia32_sqrt##x86(a)
#endif

#if PW_SOFT_FMA
#define PW_BY_ELEMENT PW_COLD  // Inlining every software FMA would take seconds to compile.
#else
#define PW_BY_ELEMENT PW_FN
#endif
template <class V> PW_BY_ELEMENT V fma_by_element(V a, V b, V c) {
  V r;
  for (int i = 0; i < int(sizeof a / sizeof a[0]); ++i) r[i] = fma(a[i], b[i], c[i]);
  return r;
}
template <class V> PW_FN V sqrt_by_element(V a) {
  V r;
  for (int i = 0; i < int(sizeof a / sizeof a[0]); ++i) r[i] = sqrt(a[i]);
  return r;
}

PW_FN VectorF32 fma(VectorF32 a, VectorF32 b, VectorF32 c) { return PW_VECTOR_FMA(ps, v4sf); }
PW_FN VectorF64 fma(VectorF64 a, VectorF64 b, VectorF64 c) { return PW_VECTOR_FMA(pd, v2df); }
PW_FN VectorF32 sqrt(VectorF32 a) { return PW_VECTOR_SQRT(ps, v4sf); }
PW_FN VectorF64 sqrt(VectorF64 a) { return PW_VECTOR_SQRT(pd, v2df); }
PW_FN VectorF32 abs(VectorF32 a) { return VectorF32(Vector<u32>(a) & (~0u >> 1)); }
PW_FN VectorF64 abs(VectorF64 a) { return VectorF64(Vector<u64>(a) & (~0ull >> 1)); }

// Tells whether a comparison held for every element.
template <class Mask> PW_FN bool all(Mask mask) {
#if PW_VECTOR_BYTES == 64 && defined(__AVX512DQ__)
  return __builtin_ia32_cvtd2mask512(Vector<i32>(mask)) == 0xFFFF;
#elif PW_VECTOR_BYTES == 32
  return __builtin_ia32_movmskps256(VectorF32(mask)) == 0xFF;
#else
  const auto words = Vector<u64>(mask);
  u64 common = words[0];
  for (int i = 1; i < PW_VECTOR_BYTES / 8; ++i) common &= words[i];
  return common == ~0ull;
#endif
}

// A Pair is two vectors whose operations alternate. A polynomial is one long chain of dependent FMAs, and a CPU's
// scheduler does not look far enough ahead to overlap two such chains by itself.
template <class V> struct Pair {
  V first, second;
};

#define PW_PAIR_OPERATOR(symbol)                                                                     \
  template <class V> PW_FN auto operator symbol(Pair<V> a, Pair<V> b) {                              \
    return Pair<decltype(a.first symbol b.first)>{a.first symbol b.first, a.second symbol b.second}; \
  }
PW_PAIR_OPERATOR(+) PW_PAIR_OPERATOR(-) PW_PAIR_OPERATOR(*) PW_PAIR_OPERATOR(/)
PW_PAIR_OPERATOR(&) PW_PAIR_OPERATOR(|) PW_PAIR_OPERATOR(^)
PW_PAIR_OPERATOR(<) PW_PAIR_OPERATOR(<=) PW_PAIR_OPERATOR(>) PW_PAIR_OPERATOR(>=) PW_PAIR_OPERATOR(==) PW_PAIR_OPERATOR(!=)
template <class V> PW_FN Pair<V> operator-(Pair<V> a) { return {-a.first, -a.second}; }
template <class V> PW_FN Pair<V> operator!(Pair<V> a) { return {!a.first, !a.second}; }
template <class V> PW_FN Pair<V> operator<<(Pair<V> a, int count) { return {a.first << count, a.second << count}; }
template <class V> PW_FN Pair<V> operator>>(Pair<V> a, int count) { return {a.first >> count, a.second >> count}; }
template <class V> PW_FN Pair<V> abs(Pair<V> a) { return {abs(a.first), abs(a.second)}; }
template <class V> PW_FN Pair<V> sqrt(Pair<V> a) { return {sqrt(a.first), sqrt(a.second)}; }
template <class V> PW_FN Pair<V> normal_reciprocal(Pair<V> a) { return {normal_reciprocal(a.first), normal_reciprocal(a.second)}; }
template <class V> PW_FN Pair<V> fma(Pair<V> a, Pair<V> b, Pair<V> c) {
  return {fma(a.first, b.first, c.first), fma(a.second, b.second, c.second)};
}
template <class M, class V> PW_FN Pair<V> blend(Pair<M> mask, Pair<V> a, Pair<V> b) {
  return {blend(mask.first, a.first, b.first), blend(mask.second, a.second, b.second)};
}
template <class M> PW_FN bool all(Pair<M> mask) { return all(mask.first & mask.second); }

template <class T> using Native = Pair<Vector<T>>;
// Subtracting zero copies x to every element, and keeps the sign of a zero.
template <class T> PW_FN Native<T> broadcast(T x) { return {x - Vector<T>{}, x - Vector<T>{}}; }

// These move each vector alone, because g++ would copy a whole Pair through the stack.
template <class T> PW_FN Native<T> get_native(const Lanes<T>& x, int i) {
  return {get_vector<Vector<T>>(x, i), get_vector<Vector<T>>(x, i + PW_VECTOR_BYTES / sizeof(T))};
}
template <class T> PW_FN void set_native(Lanes<T>& x, int i, Native<T> value) {
  set_vector(x, i, value.first);
  set_vector(x, i + PW_VECTOR_BYTES / sizeof(T), value.second);
}
template <class To, class V> PW_FN Native<To> reinterpret(Pair<V> x) { return {Vector<To>(x.first), Vector<To>(x.second)}; }

}  // namespace pw

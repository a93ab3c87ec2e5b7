// The CPU prelude defines the platform's macros and primitives for g++ and clang++.
// Every loop over lanes is a whole number of vectors long, so no element meets a scalar tail.
// PW_LIBMVEC is what linking found: 0 for no vector math library, 1 for glibc 2.22's functions, 2 for glibc 2.35's.

#define PW_FN __attribute__((always_inline)) inline
#define PW_COLD __attribute__((noinline)) static
#ifdef __clang__
#define PW_EACH _Pragma("clang loop vectorize(enable) unroll(disable)") for (int i = 0; i < N; ++i)
#else
#define PW_EACH for (int i = 0; i < N; ++i)
#endif
#define PW_C(name) __builtin_##name

#include "lanes.h"

#if defined(__AVX512F__)
#define PW_VECTOR_BYTES 64
#define PW_ABI_F32 "_ZGVeN16"
#define PW_ABI_F64 "_ZGVeN8"
#elif defined(__AVX2__)
#define PW_VECTOR_BYTES 32
#define PW_ABI_F32 "_ZGVdN8"
#define PW_ABI_F64 "_ZGVdN4"
#else
#define PW_VECTOR_BYTES 16
#define PW_ABI_F32 "_ZGVbN4"
#define PW_ABI_F64 "_ZGVbN2"
#endif

namespace pw {

PW_FN u64 mul_high(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
template <class T> PW_FN T table_entry(const T* table, u16 index) { return table[index]; }

// Divides in float64, which truncates to the exact quotient, because CPUs have no vector integer division.
PW_FN u32 integer_quotient(u32 a, u32 b) { return u32(f64(a) / f64(b)); }

using VectorF32 = f32 __attribute__((vector_size(PW_VECTOR_BYTES)));
using VectorF64 = f64 __attribute__((vector_size(PW_VECTOR_BYTES)));

template <class Vector, class T> PW_FN Vector get_vector(const Lanes<T>& x, int i) {
  Vector v;
  __builtin_memcpy(&v, x.lane + i, sizeof v);
  return v;
}
template <class Vector, class T> PW_FN void set_vector(Lanes<T>& x, int i, Vector v) {
  __builtin_memcpy(x.lane + i, &v, sizeof v);
}

#if defined(__F16C__) && defined(__AVX2__)
// These convert float16 with inline assembly, because <immintrin.h> would double the compile time.
using VectorF16 = u16 __attribute__((vector_size(PW_VECTOR_BYTES / 2)));
PW_FN Lanes<f32> widen(const Lanes<f16>& x) {
  Lanes<f32> r;
  for (int i = 0; i < N; i += PW_VECTOR_BYTES / 4) {
    VectorF32 wide;
    asm("vcvtph2ps %1, %0" : "=x"(wide) : "x"(get_vector<VectorF16>(x, i)));
    set_vector(r, i, wide);
  }
  return r;
}
PW_FN void narrow(Lanes<f16>& r, const Lanes<f32>& x) {
  for (int i = 0; i < N; i += PW_VECTOR_BYTES / 4) {
    VectorF16 half;
    asm("vcvtps2ph $0, %1, %0" : "=x"(half) : "x"(get_vector<VectorF32>(x, i)));
    set_vector(r, i, half);
  }
}
#endif

// Calls one variant of a libmvec function by name, because the variants differ in their last bits.
template <class Vector, class... More, class T, class... Operands>
PW_FN Lanes<T> by_vector(Vector (*function)(Vector, More...), const Lanes<T>& x, const Operands&... y) {
  Lanes<T> r;
  for (int i = 0; i < N; i += sizeof(Vector) / sizeof(T)) {
    set_vector(r, i, function(get_vector<Vector>(x, i), get_vector<Vector>(y, i)...));
  }
  return r;
}

#define PW_VECTOR1(name)                                                          \
  extern "C" VectorF32 pw_##name##_f32(VectorF32) asm(PW_ABI_F32 "v_" #name "f"); \
  extern "C" VectorF64 pw_##name##_f64(VectorF64) asm(PW_ABI_F64 "v_" #name);     \
  template <class T> PW_FN Lanes<T> name(const Lanes<T>& x) {                     \
    if constexpr (is<T, f32>) return by_vector(pw_##name##_f32, x);               \
    else return by_vector(pw_##name##_f64, x);                                    \
  }
#define PW_VECTOR2(name)                                                                      \
  extern "C" VectorF32 pw_##name##_f32(VectorF32, VectorF32) asm(PW_ABI_F32 "vv_" #name "f"); \
  extern "C" VectorF64 pw_##name##_f64(VectorF64, VectorF64) asm(PW_ABI_F64 "vv_" #name);     \
  template <class T> PW_FN Lanes<T> name(const Lanes<T>& x, const Lanes<T>& y) {              \
    if constexpr (is<T, f32>) return by_vector(pw_##name##_f32, x, y);                        \
    else return by_vector(pw_##name##_f64, x, y);                                             \
  }
#define PW_SCALAR1(name) PW_UNARY(name, T, is<T, f32> ? __builtin_##name##f(a) : __builtin_##name(a))
#define PW_SCALAR2(name) PW_BINARY(name, T, is<T, f32> ? __builtin_##name##f(a, b) : __builtin_##name(a, b))

#if PW_LIBMVEC >= 1
#define PW_COMMON1 PW_VECTOR1
#define PW_COMMON2 PW_VECTOR2
#else
#define PW_COMMON1 PW_SCALAR1
#define PW_COMMON2 PW_SCALAR2
#endif
#if PW_LIBMVEC >= 2
#define PW_LIBRARY1 PW_VECTOR1
#define PW_LIBRARY2 PW_VECTOR2
#else
#define PW_LIBRARY1 PW_SCALAR1
#define PW_LIBRARY2 PW_SCALAR2
#endif

}  // namespace pw

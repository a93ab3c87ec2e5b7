// The CPU prelude defines the platform's macros and primitives for g++ and clang++.
// Every loop over lanes is a whole number of vectors long, so no element meets a scalar tail.

#define PW_GPU 0
#define PW_FN __attribute__((always_inline)) inline
#define PW_COLD __attribute__((noinline)) static
#define PW_LOOP_FN PW_COLD  // A kernel compiles each maths function once, however often it calls it.
#ifdef __clang__
#define PW_EACH _Pragma("clang loop vectorize(enable) unroll(disable)") for (int i = 0; i < N; ++i)
#else
#define PW_EACH for (int i = 0; i < N; ++i)
#endif
#define PW_EACH_VEC(size) _Pragma("GCC unroll 1") for (int i = 0; i < N; i += size)
#define PW_TABLE static const
#define PW_C(name) __builtin_##name

#if defined(__AVX512F__)
#define PW_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define PW_VECTOR_BYTES 32
#else
#define PW_VECTOR_BYTES 16
#endif

#if defined(__x86_64__) && !defined(__FMA__)
#define PW_SOFT_FMA 1
#endif
#if defined(__x86_64__) && !defined(__SSE4_1__)
#define PW_SOFT_ROUNDING 1
#endif

#include "system_cpu.h"
#include "lanes.h"
#include "simd.h"

namespace pw {

PW_FN u64 mul_high(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
template <class T> PW_FN T table_entry(const T* table, u16 index) { return table[index]; }

// Divides in float64, which truncates to the exact quotient, because CPUs have no vector integer division.
PW_FN u32 integer_quotient(u32 a, u32 b) { return u32(f64(a) / f64(b)); }

// These convert float16 with inline assembly, because <immintrin.h> or <arm_neon.h> would double the compile time.
#if defined(__F16C__) && defined(__AVX2__)
#define PW_WIDEN(to, from) asm("vcvtph2ps %1, %0" : "=x"(to) : "x"(from))
#define PW_NARROW(to, from) asm("vcvtps2ph $0, %1, %0" : "=x"(to) : "x"(from))
#elif defined(__aarch64__)
#define PW_WIDEN(to, from) asm("fcvtl %0.4s, %1.4h" : "=w"(to) : "w"(from))
#define PW_NARROW(to, from) asm("fcvtn %0.4h, %1.4s" : "=w"(to) : "w"(from))
#endif
#ifdef PW_WIDEN
using VectorF16 = u16 __attribute__((vector_size(PW_VECTOR_BYTES / 2)));
PW_FN Lanes<f32> widen(const Lanes<f16>& x) {
  Lanes<f32> r;
  for (int i = 0; i < N; i += PW_VECTOR_BYTES / 4) {
    VectorF32 wide;
    PW_WIDEN(wide, get_vector<VectorF16>(x, i));
    set_vector(r, i, wide);
  }
  return r;
}
PW_FN void narrow(Lanes<f16>& r, const Lanes<f32>& x) {
  for (int i = 0; i < N; i += PW_VECTOR_BYTES / 4) {
    VectorF16 half;
    PW_NARROW(half, get_vector<VectorF32>(x, i));
    set_vector(r, i, half);
  }
}
#endif

#ifdef __aarch64__
// NEON cannot convert 64-bit integers to float32, and clang's vectoriser goes through float64, which rounds twice.
// These overloads take precedence over the template in convert.h.
template <class To> struct IfFloat32 {};
template <> struct IfFloat32<f32> { using Result = Lanes<f32>; };
#define PW_TO_FLOAT32(From, instruction)                                                   \
  template <class To> PW_FN typename IfFloat32<To>::Result convert(const Lanes<From>& x) { \
    Lanes<f32> r;                                                                          \
    for (int i = 0; i < N; ++i) asm(#instruction " %s0, %x1" : "=w"(r[i]) : "r"(x[i]));    \
    return r;                                                                              \
  }
PW_TO_FLOAT32(i64, scvtf)
PW_TO_FLOAT32(u64, ucvtf)
#endif

}  // namespace pw

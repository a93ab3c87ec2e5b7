// The HIP prelude defines the platform's macros and primitives. It needs no header and no device library.
// CUDA's _rn intrinsics and __builtin_fmodf are inexact here, so only operators and IEEE builtins are used.

#define PW_GPU 1
#define PW_FN __attribute__((device, always_inline)) inline
#define PW_COLD __attribute__((device, noinline)) inline
#define PW_LOOP_FN PW_FN
#define PW_UNROLL _Pragma("unroll")
#define PW_EACH PW_UNROLL for (int i = 0; i < N; ++i)
#define PW_EACH_VEC(size) PW_EACH
#define PW_TABLE static __attribute__((device)) const
#define PW_C(name) __builtin_##name
#define PW_KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, PW_THREADS)))
#define PW_SHARED __attribute__((shared))

#include "lanes.h"

namespace pw {

PW_FN u32 thread_index() { return __builtin_amdgcn_workitem_id_x(); }
PW_FN u32 block_index() { return __builtin_amdgcn_workgroup_id_x(); }
PW_FN void block_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
PW_FN bool block_any(bool x) {
  PW_SHARED u32 found;
  if (thread_index() == 0) found = 0;
  block_barrier();
  if (x) __atomic_store_n(&found, 1, __ATOMIC_RELAXED);
  block_barrier();
  const bool answer = found;
  block_barrier();
  return answer;
}
// A wavefront's width differs between GPUs, so each thread counts as a warp, and threads meet in shared memory alone.
enum : int { WARP = 1 };
PW_FN bool warp_any(bool x) { return x; }
PW_FN u32 warp_exchange(u32 x, int) { return x; }
PW_FN void atomic_add(i64* to, i64 x) { __atomic_fetch_add(to, x, __ATOMIC_RELAXED); }
PW_FN u32 mul_high(u32 a, u32 b) { return u64(a) * b >> 32; }
PW_FN u64 mul_high(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
template <class T> PW_FN T table_entry(const T* table, u16 index) { return table[index]; }

PW_FN void prefetch(const void*) {}

using Chunk16 = u32 __attribute__((vector_size(16)));

// Hides a value's origin. Otherwise the compiler would merge a conversion with its neighbours into a mixed-precision
// FMA, which rounds once where two nodes round twice, or into a 16-bit division that is not correctly rounded.
PW_FN f32 opaque(f32 x) {
  asm("" : "+v"(x));
  return x;
}
PW_FN Lanes<f32> widen(const Lanes<f16>& x) {
  Lanes<f32> r;
  PW_EACH r[i] = opaque(f32(bit_cast<_Float16>(x[i])));
  return r;
}
PW_FN void narrow(Lanes<f16>& r, const Lanes<f32>& x) { PW_EACH r[i] = bit_cast<u16>(_Float16(opaque(x[i]))); }

PW_FN f32 hardware_exp2(f32 x) { return __builtin_amdgcn_exp2f(x); }
PW_FN f32 hardware_reciprocal(f32 x) { return __builtin_amdgcn_rcpf(x); }

#if PW_FAST_MATH
// The hardware's log2 and rsqrt accept no subnormal. Its sin and cos take an angle in revolutions, up to 256.
PW_FN f32 hardware_log2(f32 x) { return x < 0x1p-126f ? __builtin_amdgcn_logf(x * 0x1p24f) - 24 : __builtin_amdgcn_logf(x); }
PW_FN f32 hardware_rsqrt(f32 x) { return x < 0x1p-126f ? __builtin_amdgcn_rsqf(x * 0x1p24f) * 0x1p12f : __builtin_amdgcn_rsqf(x); }
PW_FN f32 to_turns(f32 x) { return x * 0.15915494f - rint(x * 0.15915494f); }
PW_FN f32 hardware_sin(f32 x) { return __builtin_amdgcn_sinf(to_turns(x)); }
PW_FN f32 hardware_cos(f32 x) { return __builtin_amdgcn_cosf(to_turns(x)); }
#endif

}  // namespace pw

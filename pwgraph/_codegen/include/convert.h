// This header converts between the element types. Each conversion rounds once.

namespace pw {

// Format describes a narrow float. Its codes leave out the sign bit.
template <class T> struct Format;
template <> struct Format<f16> { enum : u32 { fraction = 10, bias = 15, infinite = 0x7C00, overflow = 0x7C00, nan = 0x7E00 }; };
template <> struct Format<f8_e5m2> { enum : u32 { fraction = 2, bias = 15, infinite = 0x7C, overflow = 0x7B, nan = 0x7E }; };
template <> struct Format<f8_e4m3fn> { enum : u32 { fraction = 3, bias = 7, infinite = 0x7F, overflow = 0x7E, nan = 0x7F }; };

// `widen` and `narrow` convert to and from float32 in plain arithmetic, where the prelude has no instruction for it.
template <class T> PW_FN Lanes<f32> widen(const Lanes<T>& x) {
  Lanes<f32> r;
  if constexpr (is<T, bf16>) {
    PW_EACH r[i] = bit_cast<f32>(u32(x[i]) << 16);
  } else {
    using F = Format<T>;
    constexpr int sign_at = 8 * sizeof(Raw<T>) - 1;
    PW_EACH {
      const u32 code = x[i] & ((1u << sign_at) - 1), moved = code << (23 - F::fraction);
      const u32 finite = bits(bit_cast<f32>(moved) * bit_cast<f32>((254 - F::bias) << 23));
      r[i] = bit_cast<f32>((code >= F::infinite ? moved | 0x7F800000 : finite) | u32(x[i]) >> sign_at << 31);
    }
  }
  return r;
}

template <int Dropped> PW_FN u32 shift_round_even(u32 x) { return (x + (1u << (Dropped - 1)) - 1 + (x >> Dropped & 1)) >> Dropped; }

template <class T> PW_FN void narrow(Lanes<T>& r, const Lanes<f32>& x) {
  if constexpr (is<T, bf16>) {
    PW_EACH r[i] = x[i] == x[i] ? shift_round_even<16>(bits(x[i])) : 0x7FC0;
  } else {
    using F = Format<T>;
    // This number's ulp is the spacing of T's subnormals, so adding it rounds to that spacing.
    constexpr u32 grid = (151 - F::bias - F::fraction) << 23;
    PW_EACH {
      const u32 size = bits(abs(x[i]));
      const u32 subnormal = bits(abs(x[i]) + bit_cast<f32>(grid)) - grid;
      const u32 normal = shift_round_even<23 - F::fraction>(size - ((127 - F::bias) << 23));
      u32 code = size < (128 - F::bias) << 23 ? subnormal : normal < F::overflow ? normal : u32(F::overflow);
      code = size < 0x7F800000 ? code : size == 0x7F800000 ? F::infinite : F::nan;
      r[i] = code | bits(x[i]) >> 31 << (8 * sizeof(Raw<T>) - 1);
    }
  }
}

// Rounds toward zero and makes an inexact result odd, so that a further rounding to fewer bits is the only one that counts.
template <class T> PW_FN f32 round_to_odd(T x) {
  if constexpr (sizeof(T) <= 2) {
    return x;
  } else {
    f64 wide = x;
    if constexpr (sizeof(T) == 8 && !is_float<T>) {
      wide = abs(wide) >= 0x1p53 && (x & 0xFFF) ? f64((x & ~T(0xFFF)) | 0x800) : wide;
    }
    const f32 near = f32(wide);
    return bit_cast<f32>((bits(near) - u32(abs(f64(near)) > abs(wide))) | u32(f64(near) != wide));
  }
}

template <class To, class F> PW_FN To saturating_cast(F x) {
  constexpr To highest = To(Bits<To>(~0ull) >> is_signed<To>), lowest = is_signed<To> ? To(~highest) : 0;
  constexpr F beyond = 2 * F(highest / 2 + 1);
  const F inside = x >= F(lowest) && x < beyond ? x : x < 0 ? F(lowest) : 0;
  return x >= beyond ? highest : To(Conditional<sizeof(To) <= 2, i32, To>(inside));
}

template <class To, class From> PW_FN Lanes<To> convert(const Lanes<From>& x) {
  if constexpr (is<To, From>) {
    return x;
  } else if constexpr (is_narrow<From>) {
    return convert<To>(widen(x));
  } else {
    Lanes<To> r;
    if constexpr (is_narrow<To> && is<From, f32>) {
      narrow(r, x);
    } else if constexpr (is_narrow<To>) {
      Lanes<f32> odd;
      PW_EACH odd[i] = round_to_odd(x[i]);
      narrow(r, odd);
    } else if constexpr (is<To, bool>) {
      PW_EACH r[i] = x[i] != 0;
    } else if constexpr (is_float<From> && !is_float<To>) {
      PW_EACH r[i] = saturating_cast<To>(x[i]);
    } else {
      PW_EACH r[i] = To(x[i]);
    }
    return r;
  }
}

// Maps a bool to 0 or 1, because memory may hold any non-zero byte for true.
template <class T> PW_FN Lanes<T> normalize_bool(Lanes<T> x) {
  if constexpr (is<T, bool>) PW_EACH x[i] = x[i] != 0;
  return x;
}

}  // namespace pw

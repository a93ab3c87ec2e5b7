// This header defines the modes that are elementary functions. The prelude binds the platform's math library.

namespace pw {

PW_COMMON1(exp) PW_COMMON1(log) PW_COMMON1(sin) PW_COMMON1(cos)
PW_LIBRARY1(expm1) PW_LIBRARY1(log1p) PW_LIBRARY1(log2) PW_LIBRARY1(log10) PW_LIBRARY1(erf) PW_LIBRARY1(erfc)
PW_LIBRARY1(tan) PW_LIBRARY1(asin) PW_LIBRARY1(acos) PW_LIBRARY1(atan) PW_LIBRARY2(atan2)
PW_LIBRARY1(sinh) PW_LIBRARY1(cosh) PW_LIBRARY1(tanh) PW_LIBRARY1(asinh) PW_LIBRARY1(acosh) PW_LIBRARY1(atanh)
PW_LIBRARY1(cbrt)
PW_UNARY(rsqrt, T, 1 / sqrt(a))

namespace library {
PW_COMMON2(pow) PW_LIBRARY2(hypot)
}

#if PW_FAST_MATH
#include "fast_math.h"
#endif

template <class T> PW_FN T integer_pow(T base, T exponent) {
  if (exponent < 0) return base == 1 || base == T(-1) ? (exponent & 1 ? base : 1) : 0;
  Wrapping<T> result = 1;
  for (Wrapping<T> square = base; exponent; exponent >>= 1, square *= square) result *= exponent & 1 ? square : 1;
  return T(result);
}

// Where C99 lets one operand decide, some libraries still pass on a signalling NaN from the other.
template <class T> PW_FN Lanes<T> pow(const Lanes<T>& x, const Lanes<T>& y) {
  Lanes<T> r;
  if constexpr (is_float<T>) {
    r = library::pow(x, y);
    PW_EACH r[i] = (x[i] == 1) | (y[i] == 0) ? 1 : r[i];
  } else {
    PW_EACH r[i] = integer_pow(x[i], y[i]);
  }
  return r;
}

// CUDA's can round the largest number up to infinity beside an operand too small to count.
template <class F> PW_FN Lanes<F> hypot(const Lanes<F>& x, const Lanes<F>& y) {
  Lanes<F> r = library::hypot(x, y);
  PW_EACH {
    const F a = abs(x[i]), b = abs(y[i]), negligible = is<F, f32> ? 0x1p-13 : 0x1p-28;
    r[i] = (a == infinity<F>()) | (b < a * negligible) ? a : (b == infinity<F>()) | (a < b * negligible) ? b : r[i];
  }
  return r;
}

// In float64, and with what the subtraction loses put back: the exponential would magnify that.
template <class F> PW_FN Lanes<F> logaddexp(const Lanes<F>& x, const Lanes<F>& y) {
  const Lanes<f64> high = convert<f64>(max(x, y)), low = convert<f64>(min(x, y));
  Lanes<f64> gap;
  PW_EACH gap[i] = low[i] == high[i] ? 0 : low[i] - high[i];
  Lanes<f64> e = exp(gap);
  PW_EACH {
    const f64 taken = low[i] - gap[i], lost = (low[i] - (gap[i] + taken)) + (taken - high[i]);
    e[i] = is_finite(lost) ? fma(e[i], lost, e[i]) : e[i];
  }
  return convert<F>(add(high, log1p(e)));
}

// Evaluates a function of one 16-bit value from a table of its 65,536 results.
template <class R, class T> PW_FN Lanes<R> look_up(const Lanes<T>& x, i64 table) {
  Lanes<R> r;
  PW_EACH r[i] = table_entry(reinterpret_cast<const Raw<R>*>(table), x[i]);
  return r;
}

// Gives the same bits with fewer lookups. A warp's float16 values are spread over so many cache lines that the table
// cannot keep up with memory, so half the lanes are computed. If both ends of an interval far wider than the estimate's
// error round to the same value, that value is the table's entry.
template <class R> PW_FN Lanes<R> look_up(const Lanes<R>& x, i64 table, const Lanes<f32>& estimate) {
  constexpr f32 margin = 0x1p-15f;
  Lanes<R> r = convert<R>(mul(estimate, splat<f32>(1 - margin)));
  const Lanes<f32> near = widen(r), far = widen(convert<R>(mul(estimate, splat<f32>(1 + margin))));
  PW_EACH {
    const bool settled = i % 4 < 2 && near[i] == far[i];
    if (!settled) r[i] = table_entry(reinterpret_cast<const Raw<R>*>(table), x[i]);
  }
  return r;
}

}  // namespace pw

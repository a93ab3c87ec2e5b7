// This header defines the modes that are elementary functions, by applying the maths library to Lanes.

namespace pw {

#define PW_FUNCTION(name, ...) \
  template <class F, class... More> PW_FN Lanes<F> name(const Lanes<F>& x, const More&... more) { return __VA_ARGS__(x, more...); }
#define PW_BRANCH_FREE(name) PW_FUNCTION(name, math::map<math::name<F>>)
#define PW_WITH_SLOW_PATH(name, Function) PW_FUNCTION(name, math::map_with_slow_path<math::Function>)

PW_WITH_SLOW_PATH(exp, Exp)
PW_WITH_SLOW_PATH(exp2, Exp2)
PW_WITH_SLOW_PATH(expm1, Expm1)
PW_WITH_SLOW_PATH(log, Log)
PW_WITH_SLOW_PATH(log2, Log2)
PW_WITH_SLOW_PATH(log10, Log10)
PW_WITH_SLOW_PATH(log1p, Log1p)
PW_BRANCH_FREE(logaddexp)
PW_WITH_SLOW_PATH(cbrt, Cbrt)
PW_WITH_SLOW_PATH(hypot, Hypot)
PW_WITH_SLOW_PATH(sin, Sin)
PW_WITH_SLOW_PATH(cos, Cos)
PW_WITH_SLOW_PATH(tan, Tan)
PW_BRANCH_FREE(asin)
PW_BRANCH_FREE(acos)
PW_BRANCH_FREE(atan)
PW_BRANCH_FREE(atan2)
PW_WITH_SLOW_PATH(sinh, Sinh)
PW_WITH_SLOW_PATH(cosh, Cosh)
PW_BRANCH_FREE(tanh)
PW_WITH_SLOW_PATH(asinh, Asinh)
PW_WITH_SLOW_PATH(acosh, Acosh)
PW_WITH_SLOW_PATH(atanh, Atanh)
PW_BRANCH_FREE(erf)
PW_BRANCH_FREE(erfc)
PW_WITH_SLOW_PATH(erfinv, Erfinv)
PW_UNARY(rsqrt, T, 1 / sqrt(a))

template <class T> PW_FN T integer_pow(T base, T exponent) {
  if (exponent < 0) return base == 1 || base == T(-1) ? (exponent & 1 ? base : 1) : 0;
  Wrapping<T> result = 1;
  for (Wrapping<T> square = base; exponent; exponent >>= 1, square *= square) result *= exponent & 1 ? square : 1;
  return T(result);
}

template <class T> PW_FN Lanes<T> pow(const Lanes<T>& x, const Lanes<T>& y) {
  if constexpr (is_float<T>) {
    return math::map_with_slow_path<math::Pow>(x, y);
  } else {
    Lanes<T> r;
    PW_EACH r[i] = integer_pow(x[i], y[i]);
    return r;
  }
}

}  // namespace pw

// This header evaluates a function of one 16-bit value from a table of its 65,536 results.

namespace pw {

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

// `estimate::name<f32>(x)` is the estimate of a mode for look_up. Naming the type passes over fast_math's overloads,
// whose error is not small beside every result. Most modes are their own estimate; these have a cheaper one.
namespace estimate {
using namespace pw;
#if PW_GPU
PW_FUNCTION(tanh, math::map<math::hardware_tanh<F>>)
PW_FUNCTION(gelu, math::map<math::gelu<F, math::HardwarePrimitives>>)
#endif
}  // namespace estimate

}  // namespace pw

// This header defines the approximate activations and their derivatives, in forms that stay accurate in both tails.

namespace pw::math {

// The activations are built on these primitives. fast_math replaces them with the hardware's, in float32.
template <class F, class V = Vec<F>> struct PortablePrimitives {
  // Computes exp(x), for |x| < exp_normal_limit.
  static PW_FN V exp(V x) { return Exp<F>::fast(x); }
  static PW_FN V inverse(V x) { return reciprocal(x); }
  // Computes factor * exp(-x^2 / 2), for |x| <= gaussian_saturation. A lift of the exponent delays any underflow.
  static PW_FN V times_gaussian(V factor, V x) {
    constexpr F lift = is<F, f32> ? 32 : 160, drop = is<F, f32> ? 0x1p-32 : 0x1p-160;
    Scaled<F> e = scaled_exp2(x * (-log2_e_hi<F> / 2), x);
    e.k.shifted = e.k.shifted + lift;
    return factor * e.normal_value() * drop;
  }
};
struct HardwarePrimitives;
template <class F> using Primitives = Conditional<PW_FAST_MATH && is<F, f32>, HardwarePrimitives, PortablePrimitives<F>>;

// Returns beta * x. A zero beta gives zero for an infinite x too.
template <class F> PW_FN Vec<F> times_beta(Vec<F> x, Vec<F> beta) { return select(beta == 0, select(x == x, 0, x), x * beta); }

template <class F> PW_FN Mask<F> exp_is_normal(Vec<F> x) { return abs(x) < exp_normal_limit<F>; }

// Returns factor * exp(-|z|) in the far tails, where exp(-|z|) alone would underflow before the product does.
// An infinite factor counts as the largest finite one, so that the limit at infinity is zero.
template <class F> PW_FN Vec<F> times_tail(Vec<F> factor, Vec<F> z) {
  const Vec<F> root = full_range_exp(abs(z) * -0.5);
  return clamp_abs(factor, max_finite<F>()) * root * root;
}

template <class F, class V = Vec<F>> struct Sigmoid {
  static PW_FN Mask<F> is_ordinary(V x) { return exp_is_normal(x); }
  static PW_FN V fast(V x) { return Primitives<F>::inverse(Primitives<F>::exp(-x) + 1); }
  static PW_FN V slow(V x) { return select(x > 0, 1, full_range_exp(x)); }
};

template <class F, class V = Vec<F>> struct SigmoidDerivative {
  static PW_FN Mask<F> is_ordinary(V x) { return exp_is_normal(x); }
  static PW_FN V fast(V x) {
    const V e = Primitives<F>::exp(-abs(x));
    return e * Primitives<F>::inverse(fma(e, e + 2, 1));
  }
  static PW_FN V slow(V x) { return full_range_exp(-abs(x)); }
};

// Computes x * sigmoid(z).
template <class F, class V = Vec<F>> struct Gate {
  static PW_FN Mask<F> is_ordinary(V, V z) { return exp_is_normal(z); }
  static PW_FN V fast(V x, V z) { return x * Sigmoid<F>::fast(z); }
  static PW_FN V slow(V x, V z) { return select(z > 0, x, times_tail(x, z)); }
};

// Computes the derivative of x * sigmoid(z), given x * dz/dx.
template <class F, class V = Vec<F>> struct GateDerivative {
  static PW_FN Mask<F> is_ordinary(V z, V) { return exp_is_normal(z); }
  static PW_FN V fast(V z, V x_dz) {
    const V e = Primitives<F>::exp(-abs(z)), high = Primitives<F>::inverse(e + 1), low = e * high;
    return fma(x_dz, low * high, select(z < 0, low, high));
  }
  static PW_FN V slow(V z, V x_dz) { return select(z > 0, 1, times_tail(x_dz + 1, z)); }
};

template <class F> PW_FN Vec<F> elu(Vec<F> x, Vec<F> alpha) {
  return select(x < 0, alpha * Expm1<F>::fast(clamp_min(x, -exp_normal_limit<F>)), x);
}

template <class F, class V = Vec<F>> struct EluDerivative {
  static PW_FN Mask<F> is_ordinary(V x, V) { return x > -exp_normal_limit<F>; }
  static PW_FN V fast(V x, V alpha) { return select(x >= 0, 1, alpha * Primitives<F>::exp(x)); }
  static PW_FN V slow(V x, V alpha) { return times_tail(alpha, x); }
};

// Computes log(1 + exp(z)) / beta, for z = beta * x.
template <class F, class V = Vec<F>> struct Softplus {
  static PW_FN Mask<F> is_ordinary(V, V z, V) { return exp_is_normal(z); }
  static PW_FN V fast(V x, V z, V beta) {
    const V excess = Log1p<F>::fast(Primitives<F>::exp(-abs(z))) / beta;
    return select(z > 0, x + excess, excess);
  }
  static PW_FN V slow(V x, V z, V beta) { return select(z > 0, x, times_tail(1 / beta, z)); }
};

// Beyond this magnitude, the normal distribution's tail and density round to zero.
template <class F> constexpr F gaussian_saturation = is<F, f32> ? 14.5 : 40;

// Returns the normal distribution's mass beyond t >= 0, over exp(-t^2 / 2). In float32, a polynomial that is only as
// accurate as GELU's bound requires saves a third of erfcx's work.
template <class P, class F> PW_FN Vec<F> scaled_normal_tail(Vec<F> t) {
  if constexpr (is<F, f32>) {
    const Vec<F> w = t * P::inverse(t + 3);
    return fma(w, normal_tail_polynomial(w), 0.5);
  } else {
    return erfcx(t * sqrt_half<F>) * 0.5;
  }
}

// Computes max(x, 0) - |x| * (the mass beyond |x|). Unlike 1 + erf, this does not cancel in the left tail.
template <class F, class P = Primitives<F>> PW_FN Vec<F> gelu(Vec<F> x) {
  const Vec<F> t = clamp_max(abs(x), gaussian_saturation<F>);
  return copysign(fma(-t, P::times_gaussian(scaled_normal_tail<P>(t), t), clamp_min(x, 0)), x);
}

template <class F, class P = Primitives<F>> PW_FN Vec<F> gelu_derivative(Vec<F> x) {
  const Vec<F> t = clamp_max(abs(x), gaussian_saturation<F>);
  const Vec<F> at_minus_t = P::times_gaussian(fma(t, -inverse_sqrt_two_pi<F>, scaled_normal_tail<P>(t)), t);
  return select(x < 0, at_minus_t, 1 - at_minus_t);
}

// Computes z, twice the argument of tanh in GELU's tanh form. With the cubic term tripled, it gives x * dz/dx.
template <class F, int CubicTimes> PW_FN Vec<F> gelu_tanh_argument(Vec<F> x) {
  return x * fma(x * x, CubicTimes * gelu_cubic<F>, gelu_linear<F>);
}

}  // namespace pw::math

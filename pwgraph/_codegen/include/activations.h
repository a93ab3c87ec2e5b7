// This header defines the approximate activations and their gradients, in forms that stay accurate in both tails.

namespace pw {

// These clamp with one comparison for each bound, and propagate a NaN.
template <class F> PW_FN F clamp_min(F x, F bound) { return x < bound ? bound : x; }
template <class F> PW_FN F clamp_max(F x, F bound) { return x > bound ? bound : x; }
template <class F> PW_FN F clamp_abs(F x, F bound) { return clamp_max(clamp_min(x, -bound), bound); }

// Evaluates a polynomial by Horner's rule. The constant term comes first.
template <class... Higher> PW_FN f32 polynomial(f32 x, f32 constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) return constant;
  else return fma(x, polynomial(x, higher...), constant);
}

template <class F> PW_FN Lanes<F> times_beta(Lanes<F> x, F beta) {
  if (beta == 0) PW_EACH x[i] = x[i] == x[i] ? 0 : x[i];
  else if (beta != 1) PW_EACH x[i] *= beta;
  return x;
}

// Holds exp(-|z|) as e * scale. Multiplying by `scale` last keeps a product in the far tail from underflowing early.
template <class F> struct SplitExp {
  Lanes<F> e, scale;
  PW_FN explicit SplitExp(const Lanes<F>& z) {
    constexpr F shift = is<F, f32> ? 64 : 512, shifted = is<F, f32> ? 1.603810890548638e-28 : 4.377491037053051e-223;
    PW_EACH {
      const F size = abs(z[i]);
      e[i] = size > shift ? shift - size : -size;
      scale[i] = size > shift ? shifted : 1;
    }
    e = exp(e);
  }
};

template <class F> PW_FN Lanes<F> sigmoid(const Lanes<F>& x) {
  Lanes<F> r = exp(neg(abs(x)));
  PW_EACH r[i] = approx_div(x[i] < 0 ? r[i] : 1, 1 + r[i]);
  return r;
}

template <class F> PW_FN Lanes<F> sigmoid_derivative(const Lanes<F>& x) {
  Lanes<F> r = exp(neg(abs(x)));
  PW_EACH r[i] = approx_div(r[i], fma(r[i], 2 + r[i], F(1)));
  return r;
}

// Computes x * sigmoid(z).
template <class F> PW_FN Lanes<F> gate(const Lanes<F>& x, const Lanes<F>& z) {
  const SplitExp<F> d(z);
  Lanes<F> r;
  PW_EACH {
    const F share = approx_div(z[i] < 0 ? d.e[i] : 1, fma(d.e[i], d.scale[i], F(1)));
    r[i] = z[i] < 0 ? clamp_abs(x[i], max_finite<F>()) * share * d.scale[i] : x[i] * share;
  }
  return r;
}

// Computes the derivative of x * sigmoid(z), given x * dz/dx.
template <class F> PW_FN Lanes<F> gate_derivative(const Lanes<F>& z, const Lanes<F>& x_dz) {
  Lanes<F> r = exp(neg(abs(z)));
  PW_EACH {
    const F high = approx_div(F(1), 1 + r[i]), low = r[i] * high;
    r[i] = fma(clamp_abs(x_dz[i], max_finite<F>()), low * high, z[i] < 0 ? low : high);
  }
  return r;
}

template <class F> PW_FN Lanes<F> elu(const Lanes<F>& x, F alpha) {
  Lanes<F> r = expm1(neg(abs(x)));
  PW_EACH r[i] = x[i] < 0 ? alpha * r[i] : x[i];
  return r;
}

template <class F> PW_FN Lanes<F> softplus(const Lanes<F>& x, F beta) {
  const Lanes<F> z = times_beta(x, beta);
  const SplitExp<F> d(z);
  Lanes<F> r = log1p(d.e);
  PW_EACH {
    const F excess = (d.scale[i] == 1 ? r[i] : d.e[i]) / beta * d.scale[i];
    r[i] = z[i] > 0 ? x[i] + excess : excess;
  }
  return r;
}

template <class F> PW_FN Lanes<F> swish(const Lanes<F>& x, F beta) { return gate(x, times_beta(x, beta)); }

// Clamps x to the range outside which the normal distribution and its density no longer change a result.
template <class F> PW_FN Lanes<F> clamp_to_normal_range(Lanes<F> x) {
  constexpr F low = is<F, f32> ? -15 : -40, high = is<F, f32> ? 7 : 10;
  PW_EACH x[i] = clamp_max(clamp_min(x[i], low), high);
  return x;
}

template <class F> PW_FN Lanes<F> gaussian(const Lanes<F>& x) { return exp(mul(mul(x, splat<F>(-0.5)), x)); }

PW_FN Lanes<f64> normal_cdf(const Lanes<f64>& x) { return mul(splat<f64>(0.5), erfc(mul(x, splat<f64>(-0.7071067811865476)))); }

// Computes the normal CDF with half the work of erfc, accurately in the left tail. The mass beyond t is gaussian(t) times a
// minimax polynomial in t / (t + 3), fitted on [0, 14.5] with the most weight below t = 1.
PW_FN Lanes<f32> normal_cdf(const Lanes<f32>& x) {
  Lanes<f32> r = gaussian(x);
  PW_EACH {
    const f32 t = abs(x[i]), w = t * reciprocal_estimate(t + 3);
    const f32 share = polynomial(w, 0.5f, -1.1968263f, 1.0531495f, -0.28691244f, -0.15905464f, 0.06307567f,
                                 0.0076147183f, 0.08556927f, -0.09409848f, 0.027488729f);
    r[i] = x[i] < 0 ? r[i] * share : fma(-r[i], share, 1.0f);
  }
  return r;
}

template <class F> PW_FN Lanes<F> gelu(const Lanes<F>& x) {
  Lanes<F> r = normal_cdf(clamp_to_normal_range(x));
  PW_EACH r[i] *= clamp_min(x[i], -max_finite<F>());
  return r;
}

// Computes z, twice the argument of tanh in GELU's tanh form. With the cubic term tripled, it gives x * dz/dx.
template <class F> PW_FN Lanes<F> gelu_cubic(const Lanes<F>& x, F cubic_times) {
  Lanes<F> z;
  PW_EACH {
    const F c = clamp_abs(x[i], F(40));
    z[i] = c * fma(c * c, cubic_times * F(0.07135481627260025), F(1.5957691216057308));
  }
  return z;
}

template <class F> PW_FN Lanes<F> gelu_approx_tanh(const Lanes<F>& x) { return gate(x, gelu_cubic(x, F(1))); }

template <class F> PW_FN Lanes<F> tanh_backward(const Lanes<F>& gradient, const Lanes<F>& x) {
  return mul(gradient, mul(splat<F>(4), sigmoid_derivative(add(x, x))));
}

template <class F> PW_FN Lanes<F> sigmoid_backward(const Lanes<F>& gradient, const Lanes<F>& x) {
  return mul(gradient, sigmoid_derivative(x));
}

template <class F> PW_FN Lanes<F> elu_backward(const Lanes<F>& gradient, const Lanes<F>& x, F alpha) {
  const SplitExp<F> d(x);
  Lanes<F> r;
  PW_EACH r[i] = x[i] >= 0 ? gradient[i] : gradient[i] * (alpha * d.e[i] * d.scale[i]);
  return r;
}

template <class F> PW_FN Lanes<F> softplus_backward(const Lanes<F>& gradient, const Lanes<F>& x, F beta) {
  return mul(gradient, sigmoid(times_beta(x, beta)));
}

template <class F> PW_FN Lanes<F> swish_backward(const Lanes<F>& gradient, const Lanes<F>& x, F beta) {
  const Lanes<F> z = times_beta(x, beta);
  return mul(gradient, gate_derivative(z, z));
}

template <class F> PW_FN Lanes<F> gelu_backward(const Lanes<F>& gradient, const Lanes<F>& x) {
  const Lanes<F> c = clamp_to_normal_range(x), height = gaussian(c);
  Lanes<F> r = normal_cdf(c);
  PW_EACH r[i] = gradient[i] * fma(c[i] * F(0.3989422804014327), height[i], r[i]);
  return r;
}

template <class F> PW_FN Lanes<F> gelu_approx_tanh_backward(const Lanes<F>& gradient, const Lanes<F>& x) {
  return mul(gradient, gate_derivative(gelu_cubic(x, F(1)), gelu_cubic(x, F(3))));
}

}  // namespace pw

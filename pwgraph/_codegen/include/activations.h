// This header defines the modes that are approximate activations or their gradients, by applying the maths library to Lanes.

namespace pw {

PW_WITH_SLOW_PATH(sigmoid, Sigmoid)
PW_BRANCH_FREE(gelu)

// Returns beta * x, rounded in the attribute's type A. That is F, except where float64 fills a 16-bit table.
template <class F, class A> PW_FN Lanes<F> times_beta(const Lanes<F>& x, A beta) {
  return beta == 1 ? x : convert<F>(math::map<math::times_beta<A>>(convert<A>(x), beta));
}

template <class F, class A> PW_FN Lanes<F> elu(const Lanes<F>& x, A alpha) { return math::map<math::elu<F>>(x, F(alpha)); }

template <class F, class A> PW_FN Lanes<F> softplus(const Lanes<F>& x, A beta) {
  return math::map_with_slow_path<math::Softplus>(x, times_beta(x, beta), F(beta));
}

template <class F, class A> PW_FN Lanes<F> swish(const Lanes<F>& x, A beta) {
  return math::map_with_slow_path<math::Gate>(x, times_beta(x, beta));
}

template <class F> PW_FN Lanes<F> gelu_approx_tanh(const Lanes<F>& x) {
  return math::map_with_slow_path<math::Gate>(x, math::map<math::gelu_tanh_argument<F, 1>>(x));
}

template <class F> PW_FN Lanes<F> tanh_backward(const Lanes<F>& gradient, const Lanes<F>& x) {
  return mul(gradient, mul(splat<F>(4), math::map_with_slow_path<math::SigmoidDerivative>(add(x, x))));
}

template <class F> PW_FN Lanes<F> sigmoid_backward(const Lanes<F>& gradient, const Lanes<F>& x) {
  return mul(gradient, math::map_with_slow_path<math::SigmoidDerivative>(x));
}

template <class F, class A> PW_FN Lanes<F> elu_backward(const Lanes<F>& gradient, const Lanes<F>& x, A alpha) {
  return mul(gradient, math::map_with_slow_path<math::EluDerivative>(x, F(alpha)));
}

template <class F, class A> PW_FN Lanes<F> softplus_backward(const Lanes<F>& gradient, const Lanes<F>& x, A beta) {
  return mul(gradient, sigmoid(times_beta(x, beta)));
}

template <class F, class A> PW_FN Lanes<F> swish_backward(const Lanes<F>& gradient, const Lanes<F>& x, A beta) {
  const Lanes<F> z = times_beta(x, beta);
  return mul(gradient, math::map_with_slow_path<math::GateDerivative>(z, z));
}

template <class F> PW_FN Lanes<F> gelu_backward(const Lanes<F>& gradient, const Lanes<F>& x) {
  return mul(gradient, math::map<math::gelu_derivative<F>>(x));
}

template <class F> PW_FN Lanes<F> gelu_approx_tanh_backward(const Lanes<F>& gradient, const Lanes<F>& x) {
  const Lanes<F> z = math::map<math::gelu_tanh_argument<F, 1>>(x), x_dz = math::map<math::gelu_tanh_argument<F, 3>>(x);
  return mul(gradient, math::map_with_slow_path<math::GateDerivative>(z, x_dz));
}

}  // namespace pw

// This header defines double-word arithmetic, which holds a number as the unevaluated sum of two floats.
// Unless a function says otherwise, it leaves `lo` within a few ulp of `hi`, and does not renormalise.

namespace pw::math {

template <class F> struct DoubleWord {
  Vec<F> hi, lo;
  PW_FN Vec<F> rounded() const { return hi + lo; }
};

// Adds exactly, provided that a is zero or its exponent is at least b's.
template <class F> PW_FN DoubleWord<F> fast_two_sum(Vec<F> a, Vec<F> b) {
  const Vec<F> sum = a + b;
  return {sum, b - (sum - a)};
}

// Adds exactly.
template <class F> PW_FN DoubleWord<F> two_sum(Vec<F> a, Vec<F> b) {
  const Vec<F> sum = a + b, b_part = sum - a;
  return {sum, (a - (sum - b_part)) + (b - b_part)};
}

// Multiplies exactly.
template <class F> PW_FN DoubleWord<F> two_product(Vec<F> a, Vec<F> b) {
  const Vec<F> product = a * b;
  return {product, fma(a, b, -product)};
}

// Adds under the condition of fast_two_sum.
template <class F> PW_FN DoubleWord<F> fast_add(DoubleWord<F> a, DoubleWord<F> b) {
  const DoubleWord<F> sum = fast_two_sum(a.hi, b.hi);
  return {sum.hi, sum.lo + (a.lo + b.lo)};
}

template <class F> PW_FN DoubleWord<F> add(Vec<F> a, DoubleWord<F> b) {
  const DoubleWord<F> sum = two_sum(a, b.hi);
  return {sum.hi, sum.lo + b.lo};
}

template <class F> PW_FN DoubleWord<F> multiply(Vec<F> a, DoubleWord<F> b) {
  const DoubleWord<F> product = two_product(a, b.hi);
  return {product.hi, fma(a, b.lo, product.lo)};
}

template <class F> PW_FN DoubleWord<F> multiply(DoubleWord<F> a, DoubleWord<F> b) {
  const DoubleWord<F> product = multiply(a.hi, b);
  return {product.hi, fma(a.lo, b.hi, product.lo)};
}

// A quotient, and the exact remainder's share, which is left as a product so that adding it takes one FMA.
template <class F> struct Quotient {
  Vec<F> hi, remainder, inverse;
  PW_FN Vec<F> rounded() const { return fma(remainder, inverse, hi); }
  PW_FN DoubleWord<F> double_word() const { return {hi, remainder * inverse}; }
};

// Divides by a number whose reciprocal is normal.
template <class F> PW_FN Quotient<F> divide(Vec<F> a, DoubleWord<F> b) {
  const Vec<F> inverse = reciprocal(b.hi), q = a * inverse;
  return {q, fma(-q, b.lo, fma(-q, b.hi, a)), inverse};
}

// Takes the square root of a positive number.
template <class F> PW_FN DoubleWord<F> square_root(DoubleWord<F> a) {
  const Vec<F> root = sqrt(a.hi);
  return {root, (fma(-root, root, a.hi) + a.lo) * reciprocal(root + root)};
}

}  // namespace pw::math

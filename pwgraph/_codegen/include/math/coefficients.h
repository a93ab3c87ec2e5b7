// This header holds the maths library's constants and polynomials. scripts/fit_coefficients.py writes it.
// A constant with the suffixes _hi, _lo and _lowest is the sum of those parts. Beside a polynomial stands
// the relative error that it adds to its function, in units of u = 2^-24 for float32 and 2^-53 for float64.

namespace pw::math {

template <class F> constexpr F ln2_hi = is<F, f32> ? 0x1.62e43p-1f : 0x1.62e42fefa39efp-1;
template <class F> constexpr F ln2_lo = is<F, f32> ? -0x1.05c61p-29f : 0x1.abc9e3b39803fp-56;
template <class F> constexpr F log2_e_hi = is<F, f32> ? 0x1.715476p+0f : 0x1.71547652b82fep+0;
template <class F> constexpr F log2_e_lo = is<F, f32> ? 0x1.4ae0cp-26f : 0x1.777d0ffda0d24p-56;
template <class F> constexpr F log10_2_hi = is<F, f32> ? 0x1.344136p-2f : 0x1.34413509f79ffp-2;
template <class F> constexpr F log10_2_lo = is<F, f32> ? -0x1.ec10cp-27f : -0x1.9dc1da994fd21p-59;
template <class F> constexpr F log10_e_hi = is<F, f32> ? 0x1.bcb7b2p-2f : 0x1.bcb7b1526e50ep-2;
template <class F> constexpr F log10_e_lo = is<F, f32> ? -0x1.5b235ep-27f : 0x1.95355baaafad3p-57;
template <class F> constexpr F half_pi_hi = is<F, f32> ? 0x1.921fb6p+0f : 0x1.921fb54442d18p+0;
template <class F> constexpr F half_pi_lo = is<F, f32> ? -0x1.777a5cp-25f : 0x1.1a62633145c07p-54;
template <class F> constexpr F half_pi_lowest = is<F, f32> ? -0x1.ee59dap-50f : -0x1.f1976b7ed8fbcp-110;
template <class F> constexpr F two_over_pi = is<F, f32> ? 0x1.45f306p-1f : 0x1.45f306dc9c883p-1;
template <class F> constexpr F two_thirds_hi = is<F, f32> ? 0x1.555556p-1f : 0x1.5555555555555p-1;
template <class F> constexpr F two_thirds_lo = is<F, f32> ? -0x1.555556p-26f : 0x1.5555555555555p-55;
template <class F> constexpr F sqrt_half = is<F, f32> ? 0x1.6a09e6p-1f : 0x1.6a09e667f3bcdp-1;
template <class F> constexpr F cbrt_two = is<F, f32> ? 0x1.428a3p+0f : 0x1.428a2f98d728bp+0;
template <class F> constexpr F cbrt_half = is<F, f32> ? 0x1.965feap-1f : 0x1.965fea53d6e3dp-1;
template <class F> constexpr F two_over_sqrt_pi = is<F, f32> ? 0x1.20dd76p+0f : 0x1.20dd750429b6dp+0;
template <class F> constexpr F inverse_sqrt_two_pi = is<F, f32> ? 0x1.988454p-2f : 0x1.9884533d43651p-2;
template <class F> constexpr F gelu_linear = is<F, f32> ? 0x1.988454p+0f : 0x1.9884533d43651p+0;
template <class F> constexpr F gelu_cubic = is<F, f32> ? 0x1.2444f2p-4f : 0x1.2444f2a4d8b4bp-4;

// These are the bits of 2 / pi. The binary point follows the first word.
PW_TABLE u64 two_over_pi_bits[] = {
  0x0000000000000000, 0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561,
  0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484, 0xE99C7026B45F7E41,
  0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F, 0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7,
  0x4F463F669E5FEA2D, 0x7527BAC7EBE5F17B, 0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB,
};

// exp(r) = 1 + r + r^2 P(r), for |r| <= ln(2) / 2.
template <class F> PW_FN Vec<F> exp_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.052 u
    return polynomial(x, {0x1.fffffcp-2f, 0x1.555492p-3f, 0x1.5558a8p-5f, 0x1.12397ep-7f, 0x1.6a561cp-10f});
  }
  if constexpr (is<F, f64>) {  // error 0.034 u
    return polynomial(x, {0x1.000000000000ap-1, 0x1.5555555555501p-3, 0x1.55555555506b4p-5, 0x1.1111111125fd3p-7,
        0x1.6c16c18479501p-10, 0x1.a01a0133a1c56p-13, 0x1.a01999585240fp-16, 0x1.71df10eec92f6p-19,
        0x1.28ae0310a27f2p-22, 0x1.ad9f4063d7653p-26});
  }
}

// expm1(r) = r + r^2 P(r), for |r| <= ln(2) / 2.
template <class F> PW_FN Vec<F> expm1_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.23 u
    return polynomial(x, {0x1.fffffep-2f, 0x1.5554bp-3f, 0x1.555716p-5f, 0x1.122792p-7f, 0x1.6b734p-10f});
  }
  if constexpr (is<F, f64>) {  // error 0.0027 u
    return polynomial(x, {0x1p-1, 0x1.5555555555559p-3, 0x1.555555555554dp-5, 0x1.111111110f658p-7, 0x1.6c16c16c1abp-10,
        0x1.a01a01b001326p-13, 0x1.a01a018e0c6c1p-16, 0x1.71ddf8177abfap-19, 0x1.27e51345e0987p-22,
        0x1.af5f1abe504f8p-26, 0x1.1f1a174506c2ep-29});
  }
}

// 2^r = 1 + r P(r), for |r| <= 1/2.
template <class F> PW_FN Vec<F> exp2_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.066 u
    return polynomial(x, {0x1.62e43p-1f, 0x1.ebfbd6p-3f, 0x1.c6af76p-5f, 0x1.3b3208p-7f, 0x1.5f0b86p-10f,
        0x1.3eb4cep-13f});
  }
  if constexpr (is<F, f64>) {  // error 0.048 u
    return polynomial(x, {0x1.62e42fefa39efp-1, 0x1.ebfbdff82c5a4p-3, 0x1.c6b08d704a127p-5, 0x1.3b2ab6fba01b2p-7,
        0x1.5d87fe78a0007p-10, 0x1.4309130ebe96fp-13, 0x1.ffcbfc5e6f9b4p-17, 0x1.62bfc7d7e4f78p-20,
        0x1.b5253539ec68ep-24, 0x1.e61af3b2fa4c3p-28, 0x1.e955aea037fcep-32});
  }
}

// log(1 + f) = f + f^2 P(f), for 1 + f from sqrt(1/2) to sqrt(2).
template <class F> PW_FN Vec<F> log1p_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.07 u
    return polynomial(x, {-0x1.fffff8p-2f, 0x1.55555p-2f, -0x1.000432p-2f, 0x1.99a416p-3f, -0x1.5425cp-3f,
        0x1.226e7p-3f, -0x1.0f4054p-3f, 0x1.085d9ep-3f, -0x1.383b16p-4f});
  }
}

// 2 atanh(s) = 2s + s^3 P(s^2), for |s| <= 0.1716.
template <class F> PW_FN Vec<F> atanh_polynomial(Vec<F> x) {
  if constexpr (is<F, f64>) {  // error 0.011 u
    return polynomial(x, {0x1.5555555555592p-1, 0x1.999999997ff79p-2, 0x1.24924941d94c6p-2, 0x1.c71c521c14352p-3,
        0x1.74663b30f0a3bp-3, 0x1.39a217a30e4dfp-3, 0x1.2f01d79eda061p-3});
  }
}

// 2 atanh(s) = 2s + 2/3 s^3 + s^5 P(s^2), for |s| <= 0.1716.
template <class F> PW_FN Vec<F> atanh_tail_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.00014 u
    return polynomial(x, {0x1.999ap-2f, 0x1.245286p-2f, 0x1.df9f0ep-3f});
  }
  if constexpr (is<F, f64>) {  // error 0.0001 u
    return polynomial(x, {0x1.9999999999b2fp-2, 0x1.2492492457f4ep-2, 0x1.c71c722d39d67p-3, 0x1.745ce9f2fd9a5p-3,
        0x1.3b1ee928d3d79p-3, 0x1.0f802e4aa877fp-3, 0x1.0e402174d1161p-3});
  }
}

// cbrt(1 + f) = P(f) to 16 bits, for 1 + f from sqrt(1/2) to sqrt(2).
template <class F> PW_FN Vec<F> cbrt_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 1.5e+02 u
    return polynomial(x, {0x1.000048p+0f, 0x1.5536fp-2f, -0x1.c8e71cp-4f, 0x1.0d729p-4f, -0x1.3579f8p-5f});
  }
  if constexpr (is<F, f64>) {  // error 8.3e+10 u
    return polynomial(x, {0x1.00004745b642fp+0, 0x1.5536eb2271e55p-2, -0x1.c8e5bc27f091dp-4, 0x1.0d73cfca3f956p-4,
        -0x1.358bddc62dbfdp-5});
  }
}

// sin(r) = r + r^3 P(r^2), for |r| <= pi/4.
template <class F> PW_FN Vec<F> sin_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.07 u
    return polynomial(x, {-0x1.555544p-3f, 0x1.1106dp-7f, -0x1.99214cp-13f});
  }
  if constexpr (is<F, f64>) {  // error 0.034 u
    return polynomial(x, {-0x1.5555555555548p-3, 0x1.111111110f75ep-7, -0x1.a01a019bf26f3p-13, 0x1.71de355f6baa2p-19,
        -0x1.ae5e54db17b5dp-26, 0x1.5d8e59e8879bap-33});
  }
}

// cos(r) = 1 + r^2 P(r^2), for |r| <= pi/4.
template <class F> PW_FN Vec<F> cos_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.0022 u
    return polynomial(x, {-0x1p-1f, 0x1.55554ap-5f, -0x1.6c0c1ap-10f, 0x1.99e13ep-16f});
  }
  if constexpr (is<F, f64>) {  // error 0.00056 u
    return polynomial(x, {-0x1p-1, 0x1.555555555554ap-5, -0x1.6c16c16c14e4bp-10, 0x1.a01a019c68d2cp-16,
        -0x1.27e4f7d938d9fp-22, 0x1.1ee9ccfaf685dp-29, -0x1.8f9f8a0221192p-37});
  }
}

// tan(r) = r + r^3 P(r^2), for |r| <= pi/4.
template <class F> PW_FN Vec<F> tan_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.025 u
    return polynomial(x, {0x1.555562p-2f, 0x1.110d1cp-3f, 0x1.baf052p-5f, 0x1.5bd8c4p-6f, 0x1.678274p-7f,
        -0x1.66c4a2p-14f, 0x1.2490bep-8f});
  }
  if constexpr (is<F, f64>) {  // error 0.0077 u
    return polynomial(x, {0x1.555555555555dp-2, 0x1.11111111106e4p-3, 0x1.ba1ba1bab1bbbp-5, 0x1.664f485fe26ecp-6,
        0x1.226e3a2bce10ep-7, 0x1.d6d2f54f65d4bp-9, 0x1.7db0d0b6af0b6p-10, 0x1.34c36d0417fcdp-11, 0x1.fec71baeb1373p-13,
        0x1.6086979524217p-14, 0x1.163c842901804p-14, -0x1.9b643bf5c294bp-16, 0x1.903b2163d9c87p-15,
        -0x1.8f9809da685aap-16, 0x1.456797d872e6fp-17});
  }
}

// asin(s) = s + s^3 P(s^2), for |s| <= 1/2.
template <class F> PW_FN Vec<F> asin_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.081 u
    return polynomial(x, {0x1.5555c8p-3f, 0x1.33020ap-4f, 0x1.747adep-5f, 0x1.8c4864p-6f, 0x1.5952cap-5f});
  }
  if constexpr (is<F, f64>) {  // error 0.13 u
    return polynomial(x, {0x1.555555555539p-3, 0x1.333333336e816p-4, 0x1.6db6db4279eafp-5, 0x1.f1c72c391d09cp-6,
        0x1.6e89f43d2c17dp-6, 0x1.1c6be1cba4bfdp-6, 0x1.c6fdbf8b99705p-7, 0x1.8ec3047b32694p-7, 0x1.abcf580d2451bp-8,
        0x1.3ff47b215ad05p-6, -0x1.09d287e274999p-6, 0x1.056d14c9f0ae3p-5});
  }
}

// atan(t) = t + t^3 P(t^2), for |t| <= 1.
template <class F> PW_FN Vec<F> atan_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.044 u
    return polynomial(x, {-0x1.55553ep-2f, 0x1.9991ecp-3f, -0x1.242118p-3f, 0x1.c09442p-4f, -0x1.582544p-4f,
        0x1.da9954p-5f, -0x1.fe76b8p-6f, 0x1.654a7cp-7f, -0x1.d593fap-10f});
  }
  if constexpr (is<F, f64>) {  // error 0.042 u
    return polynomial(x, {-0x1.5555555555526p-2, 0x1.99999999955b7p-3, -0x1.249249237f66ep-3, 0x1.c71c717fd35e3p-4,
        -0x1.745d11aebda11p-4, 0x1.3b13669d92da5p-4, -0x1.110e51433b528p-4, 0x1.e1bba7befd801p-5, -0x1.ae5e78af28621p-5,
        0x1.82daebdccd617p-5, -0x1.59a434893a631p-5, 0x1.2c2eca24d09b2p-5, -0x1.e9fb6a533a394p-6, 0x1.683e7877b39a7p-6,
        -0x1.c792fe25d601cp-7, 0x1.d7bdb39eec774p-8, -0x1.7a3e5082e521cp-9, 0x1.b4017d4c86a9cp-11,
        -0x1.3f3c22978024ep-13, 0x1.bbf705b9038dep-17});
  }
}

// sinh(x) = x + x^3 P(x^2), for |x| <= 1.
template <class F> PW_FN Vec<F> sinh_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.006 u
    return polynomial(x, {0x1.555556p-3f, 0x1.1110eap-7f, 0x1.a01c26p-13f, 0x1.767614p-19f});
  }
  if constexpr (is<F, f64>) {  // error 0.0027 u
    return polynomial(x, {0x1.5555555555556p-3, 0x1.111111111103fp-7, 0x1.a01a01a031b1ap-13, 0x1.71de3a4037e97p-19,
        0x1.ae646b65b10cfp-26, 0x1.6118d62645ce5p-33, 0x1.b5317b58aac0ap-41});
  }
}

// erf(x) = x + x P(x^2), for |x| <= 1.
template <class F> PW_FN Vec<F> erf_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.025 u
    return polynomial(x, {0x1.06eba8p-3f, -0x1.81273ep-2f, 0x1.ce2cf2p-4f, -0x1.b7f88cp-6f, 0x1.54017p-8f,
        -0x1.a3d7ecp-11f, 0x1.4916f4p-14f});
  }
  if constexpr (is<F, f64>) {  // error 0.12 u
    return polynomial(x, {0x1.06eba8214db68p-3, -0x1.812746b0379b2p-2, 0x1.ce2f21a0408cfp-4, -0x1.b82ce311edfd5p-6,
        0x1.565bccf7e09d2p-8, -0x1.c02db0144cf5ep-11, 0x1.f9a2b74d36e83p-14, -0x1.f4ca1fcd55b11p-17,
        0x1.b97e3f23c197p-20, -0x1.5bfe570859d25p-23, 0x1.d6e30453558bcp-27, -0x1.ab133879df409p-31});
  }
}

// erf(x) = 1 - 2^P(x - 1), for x from 1 to where erf(x) rounds to 1.
template <class F> PW_FN Vec<F> log2_erfc_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.089 u
    return polynomial(x, {-0x1.558eaep+1f, -0x1.e75318p+1f, -0x1.376416p+0f, -0x1.ea429ap-5f, 0x1.d2518p-7f,
        -0x1.560358p-9f, 0x1.12735p-12f});
  }
  if constexpr (is<F, f64>) {  // error 0.063 u
    return polynomial(x, {-0x1.558eada6637f3p+1, -0x1.e75328fe78c2fp+1, -0x1.37627e9b5d78p+0, -0x1.eb31368614093p-5,
        0x1.da576416a78e2p-7, -0x1.7603da73af52ap-9, 0x1.6701c680452a4p-12, 0x1.3e3bd175e2e93p-15,
        -0x1.4926447794168p-15, 0x1.d415b2901a7a9p-17, -0x1.9c73b8dd7616cp-19, 0x1.3b328a9cc4ac2p-22,
        0x1.6bbd65451596cp-24, -0x1.a0fd4fbd2abap-25, 0x1.a99781ea87b53p-27, -0x1.07d607c06e081p-29,
        0x1.7e4beb28fe8d1p-33, -0x1.f361e48bc2ccap-38});
  }
}

// exp(x^2) erfc(x) = w P(w - 1/2) with w = 2 / (x + 2), for x from 0 to where erfc(x) underflows.
template <class F> PW_FN Vec<F> erfcx_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.29 u
    return polynomial(x, {0x1.058672p-1f, 0x1.5fd388p-1f, 0x1.1e2dc2p-1f, 0x1.2a86e4p-3f, -0x1.604f42p-3f,
        -0x1.a843bp-4f, 0x1.907a4cp-4f, 0x1.b2cd9cp-5f, -0x1.321586p-4f, -0x1.8649e8p-7f, 0x1.16e512p-5f});
  }
  if constexpr (is<F, f64>) {  // error 0.16 u
    return polynomial(x, {0x1.058671b52c776p-1, 0x1.5fd386754effap-1, 0x1.1e2deea6b1134p-1, 0x1.2a88e6107cd1p-3,
        -0x1.606e41551c912p-3, -0x1.a89eaff7d27e1p-4, 0x1.9517bb6719989p-4, 0x1.b6fbf944e8184p-5, -0x1.5ba4367d6a8fdp-4,
        -0x1.2053dc16d5d17p-7, 0x1.2ef9f365237cp-4, -0x1.1e77afca7f9dbp-5, -0x1.6bf901f496659p-5, 0x1.0e82dd5e79576p-4,
        -0x1.2fc858b1d1229p-7, -0x1.ea0e5bafea267p-5, 0x1.0ec01ccc69b3p-4, 0x1.6ae5b0d9efdcfp-11, -0x1.41454d67c0576p-4,
        0x1.4e4f967232c82p-4, 0x1.fc55f62118c55p-7, -0x1.bd15cc69c7402p-4, 0x1.14d6ccc7ec8eep-4, 0x1.63a0683f53a68p-5,
        -0x1.0666ea00372afp-4, 0x1.29d4414cbbb81p-6});
  }
}

// erfinv(x) = x P(w - 2) with w = -log(1 - x^2), for w <= 6.25.
template <class F> PW_FN Vec<F> erfinv_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.67 u
    return polynomial(x, {0x1.60912ep+0f, 0x1.ff8666p-3f, -0x1.01fb88p-9f, -0x1.bb92ecp-10f, 0x1.c4f0e8p-13f,
        0x1.f993aap-18f, -0x1.466eaap-18f, 0x1.61a8dp-22f, 0x1.06f948p-24f, -0x1.b26946p-27f, 0x1.87c5cp-31f});
  }
  if constexpr (is<F, f64>) {  // error 0.47 u
    return polynomial(x, {0x1.60912d150286bp+0, 0x1.ff8666bb1460ep-3, -0x1.01f7f04aa3c13p-9, -0x1.bb9627a1f13c4p-10,
        0x1.c4dab7c5eb1b6p-13, 0x1.fcca0b2e4061cp-18, -0x1.471ec4d36761ep-18, 0x1.545098a998ap-22,
        0x1.289ea140983f3p-24, -0x1.bb1aca0ecb3d9p-27, -0x1.19d53fd34e14dp-32, 0x1.4329e56e9f8d5p-32,
        -0x1.759631b1ee1dap-36, -0x1.309c4ea899755p-38, 0x1.dc1a6ff83169ap-41, 0x1.264df90e2d915p-46,
        -0x1.63291325b5a4cp-46, 0x1.a7037e76e1239p-50, 0x1.4942cf183b182p-52, -0x1.1529528ce546cp-54,
        0x1.8e0d7377327bfp-61, 0x1.41800c7905774p-60, -0x1.845fc0325a16dp-63, 0x1.984bdcb131c06p-67,
        -0x1.5895e4fee1797p-72});
  }
}

// erfinv(x) = s + P(s - 3.5) with s = sqrt(-log(1 - x^2)), for s >= 2.49.
template <class F> PW_FN Vec<F> erfinv_tail_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.068 u
    return polynomial(x, {-0x1.50f10ep-3f, 0x1.e66cfcp-8f, 0x1.973d0ep-9f, -0x1.c29cap-10f, 0x1.3a8786p-11f,
        -0x1.7b5db2p-13f, 0x1.b95274p-15f, 0x1.a7a856p-16f});
  }
  if constexpr (is<F, f64>) {  // error 0.021 u
    return polynomial(x, {-0x1.50f10c61b6ffbp-3, 0x1.e66cf1e189281p-8, 0x1.9722770795187p-9, -0x1.c2bb385255b73p-10,
        0x1.3e65c707a0a9dp-11, -0x1.6b17911905152p-13, 0x1.2d94eded8b942p-15, -0x1.11d89d269a73ep-21,
        -0x1.36fdb22600c5cp-18, 0x1.824ada893da96p-19, -0x1.0507b7cd21652p-20, 0x1.a49a40665c23bp-24,
        0x1.a95ba165e1e93p-24, -0x1.20c85537a474fp-24, 0x1.4d0b631ec6e49p-26, 0x1.aeea76f733795p-33,
        -0x1.8519ba1ff7f4ap-29, 0x1.6a2260330d521p-30, -0x1.0914aaf170d59p-32, -0x1.f1dbe5f0c4992p-35,
        0x1.dc1fe062ae39p-35, -0x1.2baa3349291d5p-36, 0x1.db3c589e7fa8dp-40, 0x1.a2ebbdf12557fp-41,
        -0x1.99b088c2a228cp-42, 0x1.54a1c45e9556dp-44, -0x1.2901c2d74db0fp-47, 0x1.bb0fecb98d44ap-52});
  }
}

// The normal distribution's mass beyond t is exp(-t^2 / 2) (1/2 + w P(w)) with w = t / (t + 3), for t <= 14.5.
template <class F> PW_FN Vec<F> normal_tail_polynomial(Vec<F> x) {
  if constexpr (is<F, f32>) {  // error 0.073 u
    return polynomial(x, {-0x1.32633ap+0f, 0x1.0d9bdp+0f, -0x1.25eddap-2f, -0x1.43fb0cp-3f, 0x1.ea33a8p-5f,
        0x1.e2c48ap-7f, 0x1.393d0ep-4f, -0x1.67d5cap-4f, 0x1.a528e2p-6f});
  }
}

}  // namespace pw::math

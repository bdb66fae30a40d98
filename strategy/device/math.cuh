// The scalar functions that expressions call, under PyTorch's names and with its special values.
// float versions keep a relative error near 1e-6 at any magnitude, within the 50 or so instructions
// that an element may take before a pointwise kernel stops being bound by memory.
#pragma once

#include "strategy/device/common.cuh"

#ifdef SCE_EMULATE
#define SCE_LIBM(name) __builtin_##name
#else
#define SCE_LIBM(name) ::name
#endif

namespace sce::math {

template <class T>
constexpr bool kIsFloat = kSameType<T, float> || kSameType<T, double>;

template <class T = float>
SCE_DEVICE T infinity() {
  return bit_cast<float>(0x7f800000u);
}
template <class T = float>
SCE_DEVICE T quiet_nan() {
  return bit_cast<float>(0x7fffffffu);
}

// The special function unit's instructions, good to about 2^-22. approx_exp2 and
// approx_reciprocal flush subnormal numbers to zero. Near 1, the error of approx_log2 is absolute.
#ifdef SCE_EMULATE
inline float flush(float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0.0f : x; }
inline float approx_exp2(float x) { return flush(__builtin_exp2f(x)); }
inline float approx_reciprocal(float x) { return flush(1.0f / flush(x)); }
inline float approx_log2(float x) { return __builtin_log2f(x); }
inline float divide(float a, float b) { return a / b; }
inline float rsqrt(float x) { return 1.0f / __builtin_sqrtf(x); }
inline float sqrt(float x) { return __builtin_sqrtf(x); }
#else
SCE_DEVICE float approx_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
SCE_DEVICE float approx_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
SCE_DEVICE float approx_log2(float x) {
  asm("lg2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
// These three cover the whole range within two units in the last place, and have no slow path.
SCE_DEVICE float divide(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
SCE_DEVICE float rsqrt(float x) { return ::rsqrtf(x); }
SCE_DEVICE float sqrt(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
#endif
SCE_DEVICE double divide(double a, double b) { return a / b; }
SCE_DEVICE double sqrt(double x) { return SCE_LIBM(sqrt)(x); }
SCE_DEVICE double rsqrt(double x) { return 1.0 / sqrt(x); }

#define SCE_UNARY(name, libm)                                     \
  SCE_DEVICE float name(float x) { return SCE_LIBM(libm##f)(x); } \
  SCE_DEVICE double name(double x) { return SCE_LIBM(libm)(x); }
#define SCE_BINARY(name)                                                      \
  SCE_DEVICE float name(float a, float b) { return SCE_LIBM(name##f)(a, b); } \
  SCE_DEVICE double name(double a, double b) { return SCE_LIBM(name)(a, b); }
// clang-format off
SCE_UNARY(abs, fabs)    SCE_UNARY(floor, floor)   SCE_UNARY(ceil, ceil)    SCE_UNARY(trunc, trunc)
SCE_UNARY(round, rint)  SCE_UNARY(exp, exp)       SCE_UNARY(exp2, exp2)    SCE_UNARY(erfc, erfc)
SCE_UNARY(log2, log2)   SCE_UNARY(log10, log10)   SCE_UNARY(sin, sin)      SCE_UNARY(lgamma, lgamma)
SCE_UNARY(cos, cos)     SCE_UNARY(tan, tan)       SCE_UNARY(asin, asin)    SCE_UNARY(acos, acos)
SCE_UNARY(atan, atan)   SCE_UNARY(sinh, sinh)     SCE_UNARY(cosh, cosh)    SCE_UNARY(tanh, tanh)
SCE_UNARY(asinh, asinh) SCE_UNARY(acosh, acosh)   SCE_UNARY(atanh, atanh)  SCE_UNARY(erf, erf)
SCE_BINARY(pow)  SCE_BINARY(atan2)  SCE_BINARY(hypot)  SCE_BINARY(copysign)  SCE_BINARY(fmod)
SCE_BINARY(fmax) SCE_BINARY(fmin)
// clang-format on
#undef SCE_UNARY
#undef SCE_BINARY

                                SCE_DEVICE float fma(float a, float b, float c) {
  return SCE_LIBM(fmaf)(a, b, c);
}
SCE_DEVICE double fma(double a, double b, double c) { return SCE_LIBM(fma)(a, b, c); }

// Two instructions. The relative error grows as 1e-7 |x|, so this suits x <= 0, where the large
// errors belong to results that are negligible beside 1.
SCE_DEVICE float fast_exp(float x) { return approx_exp2(x * 1.4426950408889634f); }
SCE_DEVICE double fast_exp(double x) { return exp(x); }

// NaN wins.
template <class T>
SCE_DEVICE T maximum(T a, T b) {
#if SCE_SM >= 80 && defined(__CUDA_ARCH__)
  if constexpr (kSameType<T, float>) asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  if constexpr (kSameType<T, float>) return a;
#endif
  return a > b || a != a ? a : b;
}
template <class T>
SCE_DEVICE T minimum(T a, T b) {
#if SCE_SM >= 80 && defined(__CUDA_ARCH__)
  if constexpr (kSameType<T, float>) asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  if constexpr (kSameType<T, float>) return a;
#endif
  return a < b || a != a ? a : b;
}

// clang-format off
template <class T> SCE_DEVICE T abs(T x) { return x < 0 ? -x : x; }
template <class T> SCE_DEVICE T neg(T x) { return -x; }
template <class T> SCE_DEVICE T sign(T x) { return static_cast<T>((x > 0) - (x < 0)); }
template <class T> SCE_DEVICE T frac(T x) { return x - trunc(x); }
template <class T> SCE_DEVICE T reciprocal(T x) { return divide(T{1}, x); }
template <class T> SCE_DEVICE bool isnan(T x) { return x != x; }
template <class T> SCE_DEVICE bool isinf(T x) { return abs(x) == infinity(); }
template <class T> SCE_DEVICE bool isfinite(T x) { return abs(x) < infinity(); }
template <class T> SCE_DEVICE T bitwise_xor(T a, T b) { return a ^ b; }
template <class T> SCE_DEVICE T shift_left(T a, T b) { return b < 0 || b >= 8 * int{sizeof(T)} ? 0 : static_cast<uint64_t>(a) << b; }
template <class T> SCE_DEVICE T shift_right(T a, T b) { return b < 0 || b >= 8 * int{sizeof(T)} ? -(a < 0) : a >> b; }
// The nearest value that the type holds.
template <class T> SCE_DEVICE float round_to_float32(T x) { return static_cast<float>(x); }
template <class T> SCE_DEVICE T round_to_float16(T x) { return widen(narrow<Half>(x)); }
template <class T> SCE_DEVICE T round_to_bfloat16(T x) { return widen(narrow<BFloat16>(x)); }
template <class T> SCE_DEVICE T round_to_float8_e4m3fn(T x) { return widen(narrow<Float8E4M3>(x)); }
template <class T> SCE_DEVICE T round_to_float8_e5m2(T x) { return widen(narrow<Float8E5M2>(x)); }
// clang-format on

// Correctly rounded, and never fused with another operation, whatever the compiler's flags.
#ifdef SCE_EMULATE
// clang-format off
template <class T> T exact_multiply(T a, T b) { const volatile T product = a * b; return product; }
template <class T> T exact_subtract(T a, T b) { return a - b; }
template <class T> T exact_divide(T a, T b) { return a / b; }
template <class T> T exact_sqrt(T x) { return sqrt(x); }
// clang-format on
#else
SCE_DEVICE float exact_multiply(float a, float b) { return __fmul_rn(a, b); }
SCE_DEVICE double exact_multiply(double a, double b) { return __dmul_rn(a, b); }
SCE_DEVICE float exact_subtract(float a, float b) { return __fsub_rn(a, b); }
SCE_DEVICE double exact_subtract(double a, double b) { return __dsub_rn(a, b); }
SCE_DEVICE float exact_divide(float a, float b) { return __fdiv_rn(a, b); }
SCE_DEVICE double exact_divide(double a, double b) { return __ddiv_rn(a, b); }
SCE_DEVICE float exact_sqrt(float x) { return __fsqrt_rn(x); }
SCE_DEVICE double exact_sqrt(double x) { return __dsqrt_rn(x); }
#endif

// Puts the byte into the last places of a float, since the conversion unit is too slow for weights
// that arrive at the memory's rate. `zero`, a small whole number, is subtracted.
SCE_DEVICE float byte_to_float(uint8_t x, float zero = 0) {
  return bit_cast<float>(0x4b400000u | x) - (0x1.8p23f + zero);
}
SCE_DEVICE float byte_to_float(int8_t x, float zero = 0) {
  return byte_to_float(static_cast<uint8_t>(x ^ 0x80), zero + 128);
}

// An index out of range ends the launch with an error, as PyTorch's device-side assertion does.
template <class T>
SCE_DEVICE T check_index(bool in_range, T value) {
#ifdef SCE_EMULATE
  if (!in_range) emulation::fail("an index that the program looks up is out of range");
#else
  if (!in_range) __trap();
#endif
  return value;
}

// See strategy/ir/half_intermediates.h.
SCE_DEVICE bool is_escape(float x) { return x != x; }

// Keys whose unsigned order is that of maximum(), so NaN is last. Zero stands for no value.
SCE_DEVICE uint32_t to_ordered_bits(float x) {
  const int32_t bits = bit_cast<int32_t>(x);
  return x != x ? 0xffffffffu : bits ^ (bits >> 31 | 0x80000000u);
}
SCE_DEVICE float from_ordered_bits(int32_t key) {
  return key == 0 ? -infinity() : bit_cast<float>(key ^ (~key >> 31 | 0x80000000u));
}

// Keys in the order of a sort: the zeros are equal, and NaN is last. None is the lowest int32_t.
SCE_DEVICE int32_t sort_key(float x) {
  const int32_t bits = bit_cast<int32_t>(x);
  return x != x ? 0x7fffffff : bits < 0 ? -(bits & 0x7fffffff) : bits;
}

// 24 random bits for each position. sce_runtime/dropout.py has the same steps.
SCE_DEVICE int32_t random_bits(int64_t position, int32_t seed_low, int32_t seed_high) {
  uint32_t x = static_cast<uint32_t>(position) * 0x9e3779b1u + static_cast<uint32_t>(seed_low);
  x = (x ^ x >> 16) * 0x21f0aaadu;
  x = ((x ^ x >> 15) + static_cast<uint32_t>(seed_high) + static_cast<uint32_t>(position >> 32)) *
      0x735a2d97u;
  x = (x ^ x >> 15) * 0x2c1b3c6du;
  return static_cast<int32_t>(x >> 8);
}

// Integer division by zero gives zero: both sides of a selection are evaluated, and must not trap.
template <class T>
SCE_DEVICE T trunc_divide(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return trunc(a / b);
  } else {
    return b == 0 ? 0 : b + 1 == 0 ? 0 - static_cast<uint64_t>(a) : a / b;
  }
}
template <class T>
SCE_DEVICE T fmod(T a, T b) {
  return b == 0 || b + 1 == 0 ? 0 : a % b;
}
template <class T>
SCE_DEVICE T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
template <class T>
SCE_DEVICE T floor_divide(T a, T b) {
  const T rest = fmod(a, b);
  const T borrow = rest != 0 && (rest < 0) != (b < 0);
  if constexpr (kIsFloat<T>) {
    return b == 0 ? a / b : round((a - rest) / b - borrow);
  } else {
    return trunc_divide(a, b) - borrow;
  }
}
template <class T>
SCE_DEVICE T pow(T base, T exponent) {
  if (exponent < 0 && abs(base) != 1) return 0;
  uint64_t power = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) power *= square;
  }
  return power;
}

// The logarithm of `x`, which is 1 + `excess`. Near 1 it is 2 atanh(s) for s = excess / (1 + x).
SCE_DEVICE float log_given_excess(float x, float excess) {
  const float s = excess * approx_reciprocal(1.0f + x);
  const float q = s * s;
  const float series = s * (2.0f + q * (2.0f / 3 + q * (2.0f / 5 + q * (2.0f / 7))));
  const float direct = approx_log2(x) * 0.6931471805599453f;
  return abs(excess) < 0.25f ? series : direct;
}
SCE_DEVICE float log(float x) { return log_given_excess(x, x - 1.0f); }
SCE_DEVICE float log1p(float x) { return log_given_excess(1.0f + x, x); }
SCE_DEVICE double log(double x) { return SCE_LIBM(log)(x); }
SCE_DEVICE double log1p(double x) { return SCE_LIBM(log1p)(x); }

SCE_DEVICE double expm1(double x) { return SCE_LIBM(expm1)(x); }
SCE_DEVICE float expm1(float x) {
  // Near zero the subtraction would cancel, and Taylor's series needs six terms.
  const float series =
      x +
      x * x * (1.0f / 2 + x * (1.0f / 6 + x * (1.0f / 24 + x * (1.0f / 120 + x * (1.0f / 720)))));
  const float direct = exp(x) - 1.0f;
  return abs(x) < 0.3f ? series : direct;
}

SCE_DEVICE double sigmoid(double x) { return 1.0 / (1.0 + exp(-x)); }
SCE_DEVICE float sigmoid(float x) { return approx_reciprocal(1.0f + fast_exp(-x)); }

template <class T>
SCE_DEVICE T silu(T x) {
  return x * sigmoid(x);
}

// log(1 + exp(-|x|)), which softplus and its relatives add to a maximum.
SCE_DEVICE double softplus_tail(double x) { return log1p(exp(-abs(x))); }
SCE_DEVICE float softplus_tail(float x) {
  // log(1 + e) = 2 atanh(s) for s = e / (2 + e), which is at most 1/3.
  const float e = fast_exp(-abs(x));
  const float s = e * approx_reciprocal(2.0f + e);
  const float q = s * s;
  return s * (2.0f + q * (2.0f / 3 + q * (2.0f / 5 + q * (2.0f / 7 + q * (2.0f / 9 + q * 0.2f)))));
}
template <class T>
SCE_DEVICE T softplus(T x) {
  return fmax(x, T{0}) + softplus_tail(x);
}
template <class T>
SCE_DEVICE T log_sigmoid(T x) {
  return fmin(x, T{0}) - softplus_tail(x);
}
template <class T>
SCE_DEVICE T logaddexp(T a, T b) {
  return a == b && isinf(a) ? a : fmax(a, b) + softplus_tail(a - b);
}
template <class T>
SCE_DEVICE T xlogy(T x, T y) {
  return x == 0 && y == y ? T{0} : x * log(y);
}

template <class T>
SCE_DEVICE T mish(T x) {
  // tanh(log(1 + e)) = n / (n + 2) for n = e (e + 2). It is 1 long before n overflows.
  const T e = fast_exp(fmin(x, T{20}));
  const T n = e * (e + 2);
  return x * divide(n, n + 2);
}

SCE_DEVICE double gelu(double x) { return 0.5 * x * (1 + erf(x * 0.7071067811865476)); }
SCE_DEVICE float gelu(float x) {
  // A minimax fit of log2 of the normal distribution's tail, which it gives within 6e-8. It falls
  // all the way to minus infinity, so it needs no clamp.
  constexpr float kTerms[] = {-2.27787791e-06f, 3.32010786e-05f, -0.000159385731f,
                              -0.000194989771f, 0.00712986011f,  -0.0525351502f,
                              -0.459197849f,    -1.15110612f,    -1.0f};
  float power = kTerms[0];
  SCE_UNROLL
  for (int i = 1; i < 9; ++i) power = fma(power, abs(x), kTerms[i]);
  const float tail = approx_exp2(power);
  return x * (x < 0 ? tail : 1.0f - tail);
}
template <class T>
SCE_DEVICE T gelu_tanh(T x) {
  // (1 + tanh(u)) / 2 = sigmoid(2u).
  constexpr double kScale = 2 * 0.7978845608028654;
  return x * sigmoid(x * (static_cast<T>(kScale) + static_cast<T>(kScale * 0.044715) * x * x));
}

// A float64 argument comes among the sizes.
SCE_DEVICE double from_bits(int64_t bits) { return bit_cast<double>(bits); }

}  // namespace sce::math

#include "runtime/backends/cpu/kernels/vector_math.h"

// Highway compiles this file once for each instruction set. It must come before its other headers.
// clang-format off
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vector_math.cc"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/counter_random.h"

HWY_BEFORE_NAMESPACE();
namespace weft::runtime::HWY_NAMESPACE {  // NOLINT(readability-identifier-naming)

// SLEEF has the functions that Highway lacks, or has only for small arguments. Its header declares just those for the
// instruction set of the whole file, so they are declared here.
// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#undef WEFT_SLEEF_FUNCTION
#if HWY_TARGET == HWY_AVX2
#define WEFT_SLEEF_FUNCTION(name, ...) WEFT_SLEEF_PAIR(name, f8, __m256, d4, __m256d, __VA_ARGS__)
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define WEFT_SLEEF_FUNCTION(name, ...) WEFT_SLEEF_PAIR(name, f16, __m512, d8, __m512d, __VA_ARGS__)
#endif
#ifdef WEFT_SLEEF_FUNCTION
#define WEFT_UNARY(T) T
#define WEFT_BINARY(T) T, T
#define WEFT_SLEEF_PAIR(name, floats, Floats, doubles, Doubles, error, OPERANDS) \
  extern "C" Floats Sleef_##name##floats##_##error(OPERANDS(Floats));            \
  extern "C" Doubles Sleef_##name##doubles##_##error(OPERANDS(Doubles));         \
  template <class V, class... Rest>                                              \
  HWY_INLINE V Sleef_##name(V x, Rest... rest) {                                 \
    if constexpr (std::is_same_v<hn::TFromV<V>, float>) {                        \
      return V{Sleef_##name##floats##_##error(x.raw, rest.raw...)};              \
    } else {                                                                     \
      return V{Sleef_##name##doubles##_##error(x.raw, rest.raw...)};             \
    }                                                                            \
  }
#endif

namespace hn = hwy::HWY_NAMESPACE;
using ir::ScalarOp;

#ifdef WEFT_SLEEF_FUNCTION
WEFT_SLEEF_FUNCTION(sin, u10, WEFT_UNARY)
WEFT_SLEEF_FUNCTION(cos, u10, WEFT_UNARY)
WEFT_SLEEF_FUNCTION(tan, u10, WEFT_UNARY)
WEFT_SLEEF_FUNCTION(asin, u10, WEFT_UNARY)
WEFT_SLEEF_FUNCTION(acos, u10, WEFT_UNARY)
WEFT_SLEEF_FUNCTION(atan, u10, WEFT_UNARY)
WEFT_SLEEF_FUNCTION(atanh, u10, WEFT_UNARY)
WEFT_SLEEF_FUNCTION(erf, u10, WEFT_UNARY)
WEFT_SLEEF_FUNCTION(erfc, u15, WEFT_UNARY)
WEFT_SLEEF_FUNCTION(pow, u10, WEFT_BINARY)
#endif
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

namespace {

template <class V>
HWY_INLINE V Splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}
template <class V>
HWY_INLINE V AsNumber(hn::Mask<hn::DFromV<V>> mask) {
  return hn::IfThenElseZero(mask, Splat<V>(1));
}
// Highway's approximations promise nothing for NaN.
template <class V>
HWY_INLINE V KeepNan(V x, V result) {
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}
// The exponential of the limit overflows, as all larger ones must.
template <class V>
HWY_INLINE V Exponential(V x) {
  return hn::Exp(hn::DFromV<V>(), hn::Min(x, Splat<V>(sizeof(hn::TFromV<V>) == sizeof(float) ? 89 : 710)));
}

// Highway's logarithms hold for finite positive arguments only, which is where `x` is above `pole`.
template <class V>
HWY_INLINE V WithEdgesOfLog(V x, double pole, V result) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  result = hn::IfThenElse(hn::Eq(x, Splat<V>(kInfinity)), x,
                          hn::IfThenElse(hn::Eq(x, Splat<V>(pole)), Splat<V>(-kInfinity), result));
  return hn::IfThenElse(hn::Ge(x, Splat<V>(pole)), result, Splat<V>(std::numeric_limits<double>::quiet_NaN()));
}
template <class V>
HWY_INLINE V Logarithm(V x) {
  return WithEdgesOfLog(x, 0, hn::Log(hn::DFromV<V>(), x));
}

// From the highest power down.
template <class V, size_t kCount>
HWY_INLINE V Polynomial(V x, const std::array<double, kCount>& coefficients) {
  V sum = Splat<V>(coefficients[0]);
#pragma GCC unroll 8
  for (size_t i = 1; i < kCount; ++i) sum = hn::MulAdd(sum, x, Splat<V>(coefficients[i]));
  return sum;
}

// log(1 + x) for x from 0 to 1. For floats, a Chebyshev fit of (log(1 + x) - x) / x^2 saves two divisions.
template <class V>
HWY_INLINE V Log1pUpToOne(V x) {
  if constexpr (sizeof(hn::TFromV<V>) > sizeof(float)) return hn::Log1p(hn::DFromV<V>(), x);
  constexpr std::array kFit = {-0.0044662116, 0.0252240543, -0.0667577251, 0.115618454, -0.158475657,
                               0.198541062,   -0.249865262, 0.333328419,   -0.49999997};
  return hn::Mul(x, hn::MulAdd(x, Polynomial(x, kFit), Splat<V>(1)));
}

#ifdef WEFT_SLEEF_FUNCTION
// For floats, SLEEF's is most of the time of an exact GELU. These are minimax fits of erf(x) / x - 1 in x^2 up to 1,
// and of log(1 - erf(x)) in x - 1 up to 4, where the result rounds to 1.
template <class V>
HWY_INLINE V ErrorFunction(V x) {
  if constexpr (sizeof(hn::TFromV<V>) > sizeof(float)) return Sleef_erf(x);
  constexpr std::array kNear = {7.85382217e-05, -0.000801018265, 0.00518832635, -0.026853811,
                                0.112835854,    -0.37612626,     0.128379166};
  constexpr std::array kFar = {-0.00115723338, 0.00904577971, -0.0410445929, -0.843220353, -2.63895917, -1.84960556};
  const V one = Splat<V>(1), size = hn::Abs(x);
  const V tail = hn::Exp(hn::DFromV<V>(), Polynomial(hn::Sub(hn::Min(size, Splat<V>(4)), one), kFar));
  return hn::IfThenElse(hn::Ge(size, one), hn::CopySign(hn::Sub(one, tail), x),
                        hn::MulAdd(x, Polynomial(hn::Mul(x, x), kNear), x));
}

// As in scalar_functions.def.
template <class V>
HWY_INLINE V InverseErfOf(V x) {
  const hn::DFromV<V> tag;
  const V one = Splat<V>(1), size = hn::Abs(x), rest = hn::Sub(one, size);
  const V logarithm = hn::Log(tag, hn::Mul(rest, hn::Add(one, size))),
          half = hn::MulAdd(logarithm, Splat<V>(0.5), Splat<V>(4.330746750799873));
  const V guess = hn::Sqrt(hn::Sub(hn::Sqrt(hn::MulAdd(half, half, hn::Mul(logarithm, Splat<V>(-1 / 0.147)))), half));
  V y = hn::IfThenElse(hn::Lt(size, Splat<V>(0.01)), hn::Mul(size, Splat<V>(0.886226925452758)), guess);
  for (int i = 0; i < (sizeof(hn::TFromV<V>) == sizeof(float) ? 1 : 3); ++i) {
    const V excess =
        hn::IfThenElse(hn::Lt(size, Splat<V>(0.5)), hn::Sub(Sleef_erf(y), size), hn::Sub(rest, Sleef_erfc(y)));
    const V slope = hn::Mul(Exponential(hn::Neg(hn::Mul(y, y))), Splat<V>(1 / 0.886226925452758));
    y = hn::Sub(y, hn::Div(excess, hn::MulAdd(y, excess, slope)));
  }
  return KeepNan(
      x, hn::CopySign(hn::IfThenElse(hn::Ge(size, one), Splat<V>(std::numeric_limits<double>::infinity()), y), x));
}

// With a fused multiply-add it is exact, as long as the quotient is a small integer.
template <class V>
HWY_INLINE V RemainderOf(V a, V b) {
  const hn::DFromV<V> tag;
  const V size = hn::Abs(a), divisor = hn::Abs(b), quotient = hn::Floor(hn::Div(size, divisor));
  if (hn::AllTrue(tag, hn::And(hn::Lt(quotient, Splat<V>(1 << 22)), hn::IsFinite(b)))) {
    const V rest = hn::NegMulAdd(quotient, divisor, size);
    return hn::CopySign(
        hn::IfThenElse(hn::Lt(rest, Splat<V>(0)), hn::NegMulAdd(hn::Sub(quotient, Splat<V>(1)), divisor, size), rest),
        a);
  }
  std::array<hn::TFromV<V>, hn::MaxLanes(hn::DFromV<V>())> left, right;
  hn::StoreU(a, tag, left.data()), hn::StoreU(b, tag, right.data());
  for (size_t i = 0; i < left.size(); ++i) left[i] = std::fmod(left[i], right[i]);
  return hn::LoadU(tag, left.data());
}
#endif

// Each case means what its formula in scalar_ops.def means.
template <ScalarOp kOp, class V>
HWY_INLINE V Apply(V a, V b, V c) {
  const hn::DFromV<V> tag;
  switch (kOp) {
    case ScalarOp::kNegate:
      return hn::Neg(a);
    case ScalarOp::kAdd:
      return hn::Add(a, b);
    case ScalarOp::kSubtract:
      return hn::Sub(a, b);
    case ScalarOp::kMultiply:
      return hn::Mul(a, b);
    case ScalarOp::kDivide:
      return hn::Div(a, b);
    case ScalarOp::kMax:
      return KeepNan(a, hn::IfThenElse(hn::Gt(a, b), a, b));
    case ScalarOp::kMin:
      return KeepNan(a, hn::IfThenElse(hn::Lt(a, b), a, b));
    case ScalarOp::kAbs:
      return hn::Abs(a);
    case ScalarOp::kFloor:
      return hn::Floor(a);
    case ScalarOp::kRound: {
      const V size = hn::Abs(a), below = hn::Floor(size);
      return hn::CopySign(hn::Add(below, AsNumber<V>(hn::Ge(hn::Sub(size, below), Splat<V>(0.5)))), a);
    }
    case ScalarOp::kReciprocal:
      return hn::Div(Splat<V>(1), a);
    case ScalarOp::kLog:
      return Logarithm(a);
    case ScalarOp::kLog1p:
      return WithEdgesOfLog(a, -1, hn::Log1p(tag, a));
    case ScalarOp::kExpm1:
      return KeepNan(a, hn::IfThenElse(hn::Gt(a, Splat<V>(40)), Exponential(a),
                                       hn::Expm1(tag, hn::Min(hn::Max(a, Splat<V>(-40)), Splat<V>(40)))));
    case ScalarOp::kSoftplus:
      return KeepNan(a, hn::Add(hn::Max(a, Splat<V>(0)), Log1pUpToOne(Exponential(hn::Neg(hn::Abs(a))))));
    case ScalarOp::kCrossEntropy:
      if (hn::AllFalse(tag, hn::Gt(b, Splat<V>(0)))) return hn::Zero(tag);  // Most targets are.
      return hn::IfThenElseZero(hn::Gt(b, Splat<V>(0)), hn::Mul(hn::Neg(b), Logarithm(a)));
    case ScalarOp::kSqrt:
      return hn::Sqrt(a);
    case ScalarOp::kExp:
      return KeepNan(a, Exponential(a));
    case ScalarOp::kTanh:
      return KeepNan(a, hn::Tanh(tag, a));
    case ScalarOp::kRelu:
      return hn::IfThenZeroElse(hn::Le(a, Splat<V>(0)), a);
    case ScalarOp::kSigmoid: {
      const V y = hn::Div(Splat<V>(1), hn::Add(Splat<V>(1), Exponential(hn::Neg(a))));
      return KeepNan(a, hn::Min(hn::Max(y, b), hn::Sub(Splat<V>(1), b)));
    }
    case ScalarOp::kLess:
      return AsNumber<V>(hn::Lt(a, b));
    case ScalarOp::kLessEqual:
      return AsNumber<V>(hn::Le(a, b));
    case ScalarOp::kEqual:
      return AsNumber<V>(hn::Eq(a, b));
    case ScalarOp::kIsFinite:
      return AsNumber<V>(hn::IsFinite(a));
#ifdef WEFT_SLEEF_FUNCTION
    case ScalarOp::kSin:
      return Sleef_sin(a);
    case ScalarOp::kCos:
      return Sleef_cos(a);
    case ScalarOp::kTan:
      return Sleef_tan(a);
    case ScalarOp::kAsin:
      return Sleef_asin(a);
    case ScalarOp::kAcos:
      return Sleef_acos(a);
    case ScalarOp::kAtan:
      return Sleef_atan(a);
    case ScalarOp::kAtanh:
      return Sleef_atanh(a);
    case ScalarOp::kErf:
      return ErrorFunction(a);
    case ScalarOp::kInverseErf:
      return InverseErfOf(a);
    case ScalarOp::kRemainder:
      return RemainderOf(a, b);
    case ScalarOp::kPow:
      return Sleef_pow(a, b);
#endif
    default:
      return hn::IfThenElse(hn::Eq(a, Splat<V>(0)), c, b);
  }
}

// The callers pass some valid address for operands past the arity, and the loads of those are optimized away.
template <class T, ScalarOp kOp>
void Map(const void* left, const void* middle, const void* right, void* result, int64_t count) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kLanes = hn::MaxLanes(kTag);
  const auto *a = static_cast<const T*>(left), *b = static_cast<const T*>(middle), *c = static_cast<const T*>(right);
  auto* out = static_cast<T*>(result);
  int64_t i = 0;
  // Two at a time, so that the long chains of dependent instructions in a function such as tanh overlap.
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const int64_t j = i + kLanes;
    const auto first = Apply<kOp>(hn::LoadU(kTag, a + i), hn::LoadU(kTag, b + i), hn::LoadU(kTag, c + i));
    const auto second = Apply<kOp>(hn::LoadU(kTag, a + j), hn::LoadU(kTag, b + j), hn::LoadU(kTag, c + j));
    hn::StoreU(first, kTag, out + i);
    hn::StoreU(second, kTag, out + j);
  }
  for (; i < count; i += kLanes) {
    std::array<std::array<T, kLanes>, 3> tail{};
    const int64_t rest = std::min(kLanes, count - i);
    for (int64_t j = 0; j < rest; ++j) tail[0][j] = a[i + j], tail[1][j] = b[i + j], tail[2][j] = c[i + j];
    hn::StoreU(
        Apply<kOp>(hn::LoadU(kTag, tail[0].data()), hn::LoadU(kTag, tail[1].data()), hn::LoadU(kTag, tail[2].data())),
        kTag, tail[0].data());
    std::copy_n(tail[0].data(), rest, out + i);
  }
}

// Nearly every block draws from one stream, whose key is then mixed only once.
void Draw(const void* a, const void* b, const void* c, void* result, int64_t count) {
  const auto *first = static_cast<const double*>(a), *second = static_cast<const double*>(b),
             *counters = static_cast<const double*>(c);
  const auto bits = [](double whole) { return static_cast<uint64_t>(static_cast<int64_t>(whole)); };
  const auto draw = [](uint64_t key, uint64_t counter) {
    return static_cast<int32_t>(Mix(key, counter) >> 40) * 0x1p-24;
  };
  auto* out = static_cast<double*>(result);
  int64_t strangers = 0;
#pragma omp simd reduction(+ : strangers)
  for (int64_t i = 0; i < count; ++i) strangers += int64_t{first[i] != first[0]} + int64_t{second[i] != second[0]};
  if (count == 0 || strangers > 0) {
    for (int64_t i = 0; i < count; ++i) out[i] = draw(Mix(bits(first[i]), bits(second[i])), bits(counters[i]));
    return;
  }
  const uint64_t key = Mix(bits(first[0]), bits(second[0]));
  // AVX2 cannot convert a double to 64 bits. A counter is below 2^52, so adding that puts it in the mantissa.
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    out[i] = draw(key, std::bit_cast<uint64_t>(counters[i] + 0x1p52) - std::bit_cast<uint64_t>(0x1p52));
}

template <ScalarOp... kOps>
BlockFunction FindAmong(ScalarOp op, bool is_wide) {
  BlockFunction found = nullptr;
  ((found = op == kOps ? (is_wide ? &Map<double, kOps> : &Map<float, kOps>) : found), ...);
  return found;
}

BlockFunction Find(ScalarOp op, bool is_wide) {
  using enum ScalarOp;
#ifdef WEFT_SLEEF_FUNCTION
  if (const BlockFunction found =
          FindAmong<kSin, kCos, kTan, kAsin, kAcos, kAtan, kAtanh, kErf, kInverseErf, kRemainder, kPow>(op, is_wide))
    return found;
#endif
  return FindAmong<kNegate, kAdd, kSubtract, kMultiply, kDivide, kMax, kMin, kAbs, kFloor, kRound, kReciprocal, kLog,
                   kLog1p, kExpm1, kSoftplus, kCrossEntropy, kSqrt, kExp, kTanh, kRelu, kSigmoid, kLess, kLessEqual,
                   kEqual, kIsFinite, kSelect>(op, is_wide);
}

template <ScalarOp kOp, class T>
HWY_INLINE T Combined(T a, T b) {
  if (kOp == ScalarOp::kAdd || kOp == ScalarOp::kMultiply) return kOp == ScalarOp::kAdd ? a + b : a * b;
  return (kOp == ScalarOp::kMax ? a > b : a < b) || std::isnan(a) ? a : b;
}

template <ScalarOp kOp, class T>
T FoldBy(const T* values, int64_t count, T identity) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kLanes = hn::MaxLanes(kTag);
  auto even = hn::Set(kTag, identity), odd = even;
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = Apply<kOp>(even, hn::LoadU(kTag, values + i), even);
    odd = Apply<kOp>(odd, hn::LoadU(kTag, values + i + kLanes), odd);
  }
  std::array<T, kLanes> lanes;
  hn::StoreU(Apply<kOp>(even, odd, odd), kTag, lanes.data());
  for (int64_t half = kLanes / 2; half > 0; half /= 2) {
    for (int64_t lane = 0; lane < half; ++lane) lanes[lane] = Combined<kOp>(lanes[lane], lanes[lane + half]);
  }
  for (; i < count; ++i) lanes[0] = Combined<kOp>(lanes[0], values[i]);
  return lanes[0];
}

template <class T>
T FoldAny(ir::Reduction reduction, const T* values, int64_t count) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  if (reduction == ir::Reduction::kSum) return FoldBy<ScalarOp::kAdd, T>(values, count, 0);
  if (reduction == ir::Reduction::kProduct) return FoldBy<ScalarOp::kMultiply, T>(values, count, 1);
  return reduction == ir::Reduction::kMax ? FoldBy<ScalarOp::kMax>(values, count, -kInfinity)
                                          : FoldBy<ScalarOp::kMin>(values, count, kInfinity);
}
float FoldFloats(ir::Reduction reduction, const float* values, int64_t count) {
  return FoldAny(reduction, values, count);
}
double FoldDoubles(ir::Reduction reduction, const double* values, int64_t count) {
  return FoldAny(reduction, values, count);
}

template <class T>
void RepeatAny(T value, T* values, int64_t count) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kLanes = hn::MaxLanes(kTag);
  if (count < kLanes) return void(std::fill_n(values, count, value));
#pragma GCC unroll 4
  for (int64_t i = 0; i + kLanes <= count; i += kLanes) hn::StoreU(hn::Set(kTag, value), kTag, values + i);
  hn::StoreU(hn::Set(kTag, value), kTag, values + count - kLanes);
}
void RepeatFloat(float value, float* values, int64_t count) { RepeatAny(value, values, count); }
void RepeatDouble(double value, double* values, int64_t count) { RepeatAny(value, values, count); }

constexpr hn::ScalableTag<float> kFloats;
constexpr int64_t kFloatLanes = hn::MaxLanes(kFloats);

void Softmax(float* scores, int64_t count, float scale) {
  // Smaller shares count as 0, since products with them could be subnormal, and so very slow.
  constexpr float kLeastExponent = -44;
  const auto largest = hn::Set(kFloats, FoldFloats(ir::Reduction::kMax, scores, count));
  auto sums = hn::Zero(kFloats);
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const auto x = hn::Mul(hn::Sub(hn::LoadU(kFloats, scores + i), largest), hn::Set(kFloats, scale));
    const auto least = hn::Set(kFloats, kLeastExponent);
    const auto y = KeepNan(x, hn::IfThenZeroElse(hn::Lt(x, least), hn::Exp(kFloats, hn::Max(x, least))));
    sums = hn::Add(sums, y);
    hn::StoreU(y, kFloats, scores + i);
  }
  const auto sum = hn::SumOfLanes(kFloats, sums);
  for (int64_t i = 0; i < count; i += kFloatLanes)
    hn::StoreU(hn::Div(hn::LoadU(kFloats, scores + i), sum), kFloats, scores + i);
}

void SoftmaxGradient(const float* shares, float* gradients, int64_t count, float scale) {
  auto sums = hn::Zero(kFloats);
  for (int64_t i = 0; i < count; i += kFloatLanes)
    sums = hn::MulAdd(hn::LoadU(kFloats, shares + i), hn::LoadU(kFloats, gradients + i), sums);
  const auto mean = hn::SumOfLanes(kFloats, sums);
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const auto scaled = hn::Mul(hn::LoadU(kFloats, shares + i), hn::Set(kFloats, scale));
    hn::StoreU(hn::Mul(scaled, hn::Sub(hn::LoadU(kFloats, gradients + i), mean)), kFloats, gradients + i);
  }
}

}  // namespace
}  // namespace weft::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::runtime {

HWY_EXPORT(Find);
HWY_EXPORT(Draw);
HWY_EXPORT(FoldFloats);
HWY_EXPORT(FoldDoubles);
HWY_EXPORT(RepeatFloat);
HWY_EXPORT(RepeatDouble);
HWY_EXPORT(Softmax);
HWY_EXPORT(SoftmaxGradient);

BlockFunction Vectorized(ir::ScalarOp op, bool is_wide) { return HWY_DYNAMIC_DISPATCH(Find)(op, is_wide); }
void DrawUniform(const void* a, const void* b, const void* c, void* result, int64_t count) {
  HWY_DYNAMIC_DISPATCH(Draw)(a, b, c, result, count);
}
float Fold(ir::Reduction reduction, const float* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(FoldFloats)(reduction, values, count);
}
double Fold(ir::Reduction reduction, const double* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(FoldDoubles)(reduction, values, count);
}
void Repeat(float value, float* values, int64_t count) { HWY_DYNAMIC_DISPATCH(RepeatFloat)(value, values, count); }
void Repeat(double value, double* values, int64_t count) { HWY_DYNAMIC_DISPATCH(RepeatDouble)(value, values, count); }
void SoftmaxInPlace(float* scores, int64_t count, float scale) { HWY_DYNAMIC_DISPATCH(Softmax)(scores, count, scale); }
void SoftmaxGradientInPlace(const float* shares, float* gradients, int64_t count, float scale) {
  HWY_DYNAMIC_DISPATCH(SoftmaxGradient)(shares, gradients, count, scale);
}

}  // namespace weft::runtime
#endif

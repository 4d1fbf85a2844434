#include "runtime/backends/cpu/vector_math.h"

// Highway compiles this file once for each instruction set. It must come before its other headers.
// clang-format off
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vector_math.cc"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

#include <array>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace weft::runtime::HWY_NAMESPACE {  // NOLINT(readability-identifier-naming)
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using ir::ScalarOp;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

HWY_INLINE Vector Splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector AsNumber(hn::Mask<Tag> mask) { return hn::IfThenElseZero(mask, Splat(1)); }
// Highway's approximations promise nothing for NaN.
HWY_INLINE Vector KeepNan(Vector x, Vector result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }
// exp(89) overflows, as all larger ones must.
HWY_INLINE Vector Exponential(Vector x) { return hn::Exp(Tag(), hn::Min(x, Splat(89))); }

// Highway's logarithms hold for finite positive arguments only, which is where `x` is above `pole`.
HWY_INLINE Vector WithEdgesOfLog(Vector x, float pole, Vector result) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  result =
      hn::IfThenElse(hn::Eq(x, Splat(kInfinity)), x, hn::IfThenElse(hn::Eq(x, Splat(pole)), Splat(-kInfinity), result));
  return hn::IfThenElse(hn::Ge(x, Splat(pole)), result, Splat(std::numeric_limits<float>::quiet_NaN()));
}
HWY_INLINE Vector Logarithm(Vector x) { return WithEdgesOfLog(x, 0, hn::Log(Tag(), x)); }

// Each case means what its formula in scalar_ops.def means.
template <ScalarOp kOp>
HWY_INLINE Vector Apply(Vector a, Vector b, Vector c) {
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
    case ScalarOp::kReciprocal:
      return hn::Div(Splat(1), a);
    case ScalarOp::kLog:
      return Logarithm(a);
    case ScalarOp::kLog1p:
      return WithEdgesOfLog(a, -1, hn::Log1p(Tag(), a));
    case ScalarOp::kExpm1:
      return KeepNan(a, hn::IfThenElse(hn::Gt(a, Splat(20)), Exponential(a),
                                       hn::Expm1(Tag(), hn::Min(hn::Max(a, Splat(-20)), Splat(20)))));
    case ScalarOp::kSoftplus:
      return KeepNan(a, hn::Add(hn::Max(a, Splat(0)), hn::Log1p(Tag(), Exponential(hn::Neg(hn::Abs(a))))));
    case ScalarOp::kCrossEntropy:
      return hn::IfThenElseZero(hn::Gt(b, Splat(0)), hn::Mul(hn::Neg(b), Logarithm(a)));
    case ScalarOp::kSqrt:
      return hn::Sqrt(a);
    case ScalarOp::kExp:
      return KeepNan(a, Exponential(a));
    case ScalarOp::kTanh:
      return KeepNan(a, hn::Tanh(Tag(), a));
    case ScalarOp::kRelu:
      return hn::IfThenZeroElse(hn::Le(a, Splat(0)), a);
    case ScalarOp::kSigmoid: {
      const Vector y = hn::Div(Splat(1), hn::Add(Splat(1), Exponential(hn::Neg(a))));
      return KeepNan(a, hn::Min(hn::Max(y, b), hn::Sub(Splat(1), b)));
    }
    case ScalarOp::kLess:
      return AsNumber(hn::Lt(a, b));
    case ScalarOp::kLessEqual:
      return AsNumber(hn::Le(a, b));
    case ScalarOp::kEqual:
      return AsNumber(hn::Eq(a, b));
    case ScalarOp::kIsFinite:
      return AsNumber(hn::IsFinite(a));
    default:
      return hn::IfThenElse(hn::Eq(a, Splat(0)), c, b);
  }
}

// The callers pass some valid address for operands past the arity, and the loads of those are optimized away.
template <ScalarOp kOp>
void Map(const void* a, const void* b, const void* c, void* result, int64_t count) {
  const std::array operands = {static_cast<const float*>(a), static_cast<const float*>(b),
                               static_cast<const float*>(c)};
  auto* out = static_cast<float*>(result);
  const auto lanes = static_cast<int64_t>(hn::Lanes(Tag()));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const Vector y = Apply<kOp>(hn::LoadU(Tag(), operands[0] + i), hn::LoadU(Tag(), operands[1] + i),
                                hn::LoadU(Tag(), operands[2] + i));
    hn::StoreU(y, Tag(), out + i);
  }
  if (i == count) return;
  std::array<std::array<float, hn::MaxLanes(Tag())>, 3> tail{};
  for (size_t k = 0; k < tail.size(); ++k) std::copy(operands[k] + i, operands[k] + count, tail[k].data());
  const Vector y =
      Apply<kOp>(hn::LoadU(Tag(), tail[0].data()), hn::LoadU(Tag(), tail[1].data()), hn::LoadU(Tag(), tail[2].data()));
  hn::StoreU(y, Tag(), tail[0].data());
  std::copy_n(tail[0].data(), count - i, out + i);
}

template <ScalarOp... kOps>
BlockFunction FindAmong(ScalarOp op) {
  BlockFunction found = nullptr;
  ((found = op == kOps ? &Map<kOps> : found), ...);
  return found;
}

BlockFunction Find(ScalarOp op) {
  using enum ScalarOp;
  return FindAmong<kNegate, kAdd, kSubtract, kMultiply, kDivide, kMax, kMin, kAbs, kReciprocal, kLog, kLog1p, kExpm1,
                   kSoftplus, kCrossEntropy, kSqrt, kExp, kTanh, kRelu, kSigmoid, kLess, kLessEqual, kEqual, kIsFinite,
                   kSelect>(op);
}

float Sum(const float* values, int64_t count) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(Tag()));
  Vector sums = hn::Zero(Tag());
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) sums = hn::Add(sums, hn::LoadU(Tag(), values + i));
  float sum = hn::GetLane(hn::SumOfLanes(Tag(), sums));
  for (; i < count; ++i) sum += values[i];
  return sum;
}

}  // namespace
}  // namespace weft::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::runtime {

HWY_EXPORT(Find);
HWY_EXPORT(Sum);

BlockFunction VectorizedF32(ir::ScalarOp op) { return HWY_DYNAMIC_DISPATCH(Find)(op); }
float SumF32(const float* values, int64_t count) { return HWY_DYNAMIC_DISPATCH(Sum)(values, count); }

}  // namespace weft::runtime
#endif

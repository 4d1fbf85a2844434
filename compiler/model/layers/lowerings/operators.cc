// Entry-wise operators that compute.

#include <limits>
#include <numbers>

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

std::array<Value, 2> Pair(const LayerScope& scope) {
  const Values operands = scope.Operands();
  return {operands[0], operands[1]};
}

Value Unary(ScalarOp op, const LayerScope& scope) { return Apply(op, {scope.Input()}); }

Value Binary(ScalarOp op, const LayerScope& scope) {
  const auto [a, b] = Pair(scope);
  return Apply(op, {a, b});
}

WEFT_OPERATOR(Add)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kAdd, scope); }
WEFT_OPERATOR(Subtract)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kSubtract, scope); }
WEFT_OPERATOR(Multiply)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kMultiply, scope); }
WEFT_OPERATOR(Divide)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kDivide, scope); }
WEFT_OPERATOR(Pow)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kPow, scope); }
WEFT_OPERATOR(Max)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kMax, scope); }
WEFT_OPERATOR(Min)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kMin, scope); }
WEFT_OPERATOR(Mod)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kRemainder, scope); }

WEFT_OPERATOR(AddConstant)(const auto& params, LayerScope& scope) { return scope.Input() + params.constant(); }
WEFT_OPERATOR(Scale)(const auto& params, LayerScope& scope) { return scope.Input() * params.constant(); }
WEFT_OPERATOR(SubtractConstant)(const auto& params, LayerScope& scope) { return scope.Input() - params.constant(); }
WEFT_OPERATOR(ConstantSubtract)(const auto& params, LayerScope& scope) { return params.constant() - scope.Input(); }
WEFT_OPERATOR(MaxConstant)(const auto& params, LayerScope& scope) { return Max(scope.Input(), params.constant()); }
WEFT_OPERATOR(MinConstant)(const auto& params, LayerScope& scope) { return Min(scope.Input(), params.constant()); }

WEFT_OPERATOR(Abs)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kAbs, scope); }
WEFT_OPERATOR(Round)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kRound, scope); }
WEFT_OPERATOR(Floor)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kFloor, scope); }
WEFT_OPERATOR(Reciprocal)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kReciprocal, scope); }
WEFT_OPERATOR(Sqrt)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kSqrt, scope); }
WEFT_OPERATOR(Exp)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kExp, scope); }
WEFT_OPERATOR(Expm1)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kExpm1, scope); }
WEFT_OPERATOR(Log)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kLog, scope); }
WEFT_OPERATOR(Log1p)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kLog1p, scope); }
WEFT_OPERATOR(Sin)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kSin, scope); }
WEFT_OPERATOR(Cos)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kCos, scope); }
WEFT_OPERATOR(Tan)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kTan, scope); }
WEFT_OPERATOR(Asin)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kAsin, scope); }
WEFT_OPERATOR(Acos)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kAcos, scope); }
WEFT_OPERATOR(Atan)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kAtan, scope); }
WEFT_OPERATOR(Sinh)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kSinh, scope); }
WEFT_OPERATOR(Cosh)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kCosh, scope); }
WEFT_OPERATOR(Tanh)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kTanh, scope); }
WEFT_OPERATOR(Asinh)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kAsinh, scope); }
WEFT_OPERATOR(Acosh)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kAcosh, scope); }
WEFT_OPERATOR(Atanh)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kAtanh, scope); }
WEFT_OPERATOR(Erf)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kErf, scope); }
WEFT_OPERATOR(Softplus)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kSoftplus, scope); }
WEFT_OPERATOR(ErfInv)(const auto&, LayerScope& scope) { return Unary(ScalarOp::kInverseErf, scope); }

WEFT_OPERATOR(Negative)(const auto&, LayerScope& scope) { return -scope.Input(); }
WEFT_OPERATOR(Ceil)(const auto&, LayerScope& scope) { return 0 - Floor(-scope.Input()); }
WEFT_OPERATOR(Square)(const auto&, LayerScope& scope) { return scope.Input() * scope.Input(); }
WEFT_OPERATOR(Rsqrt)(const auto&, LayerScope& scope) { return 1 / Sqrt(scope.Input()); }
WEFT_OPERATOR(Softsign)(const auto&, LayerScope& scope) { return scope.Input() / (1 + Abs(scope.Input())); }
WEFT_OPERATOR(Selu)(const auto&, LayerScope& scope) { return kSeluScale * Elu(scope.Input(), kSeluAlpha); }
WEFT_OPERATOR(LogSigmoid)(const auto&, LayerScope& scope) { return -Apply(ScalarOp::kSoftplus, {-scope.Input()}); }
WEFT_OPERATOR(LogSoftmax)(const auto&, LayerScope& scope) {
  return LogSoftmax(scope.Input(), SampleAxes(scope.Input()));
}

WEFT_OPERATOR(SquaredDifference)(const auto&, LayerScope& scope) {
  const auto [a, b] = Pair(scope);
  return (a - b) * (a - b);
}

// Where the quotient is not finite the division sees other numbers, so that the gradient is 0 and not NaN.
Value SafeDivide(Value a, Value b) {
  const Value is_safe = IsFinite(a / b);
  return Where(is_safe, a) / Select(is_safe, b, 1);
}

WEFT_OPERATOR(SafeDivide)(const auto&, LayerScope& scope) {
  const auto [a, b] = Pair(scope);
  return SafeDivide(a, b);
}

WEFT_OPERATOR(SafeReciprocal)(const auto&, LayerScope& scope) {
  return SafeDivide(Like(scope.Input(), 1), scope.Input());
}

WEFT_OPERATOR(Sigmoid)(const auto&, LayerScope& scope) {
  const double epsilon =
      scope.dtype() == DType::kF64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  return Apply(ScalarOp::kSigmoid, {scope.Input(), epsilon});
}

WEFT_OPERATOR(Logistic)(const auto&, LayerScope& scope) { return Apply(ScalarOp::kSigmoid, {scope.Input(), 0}); }

WEFT_OPERATOR(Silu)(const auto&, LayerScope& scope) {
  return scope.Input() * Apply(ScalarOp::kSigmoid, {scope.Input(), 0});
}

WEFT_OPERATOR(Gelu)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  if (params.exact()) return x * (0.5 + 0.5 * Apply(ScalarOp::kErf, {x * (1 / std::numbers::sqrt2)}));
  return 0.5 * x * (1 + Tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * x * x))));
}

// A target of 0 or 1 drops the other term, from the gradient too.
WEFT_OPERATOR(BinaryCrossEntropy)(const auto&, LayerScope& scope) {
  const auto [a, b] = Pair(scope);
  const auto term = [](Value share, Value target) {
    return Apply(ScalarOp::kCrossEntropy, {Select(target > 0, share, 1), Where(target > 0, target)});
  };
  return term(a, b) + term(1 - a, 1 - b);
}

WEFT_OPERATOR(SigmoidBinaryCrossEntropy)(const auto&, LayerScope& scope) {
  const auto [logit, given] = Pair(scope);
  const Value target = Select(given < 0, 0, Select(given > 1, 1, given));
  return target * Apply(ScalarOp::kSoftplus, {-logit}) + (1 - target) * Apply(ScalarOp::kSoftplus, {logit});
}

}  // namespace
}  // namespace weft::compiler

// Entry-wise operators, and layers that combine their parents entry by entry.

#include <limits>

#include "compiler/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

Value Binary(ScalarOp op, const LayerScope& scope) {
  const auto [a, b] = scope.InputsOfOneShape<2>();
  return Apply(op, {a, b});
}

Value Fold(ScalarOp op, const Values& values) {
  Value result;
  for (const Value value : values) result = result ? Apply(op, {result, value}) : value;
  return result;
}

WEFT_OPERATOR(Add)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kAdd, scope); }
WEFT_OPERATOR(Subtract)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kSubtract, scope); }
WEFT_OPERATOR(Multiply)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kMultiply, scope); }
WEFT_OPERATOR(Divide)(const auto&, LayerScope& scope) { return Binary(ScalarOp::kDivide, scope); }

WEFT_OPERATOR(AddConstant)(const auto& params, LayerScope& scope) { return scope.Input() + params.constant(); }
WEFT_OPERATOR(Scale)(const auto& params, LayerScope& scope) { return scope.Input() * params.constant(); }
WEFT_OPERATOR(SubtractConstant)(const auto& params, LayerScope& scope) { return scope.Input() - params.constant(); }
WEFT_OPERATOR(ConstantSubtract)(const auto& params, LayerScope& scope) { return params.constant() - scope.Input(); }

WEFT_OPERATOR(Negative)(const auto&, LayerScope& scope) { return -scope.Input(); }
WEFT_OPERATOR(Square)(const auto&, LayerScope& scope) { return scope.Input() * scope.Input(); }
WEFT_OPERATOR(Sqrt)(const auto&, LayerScope& scope) { return Sqrt(scope.Input()); }
WEFT_OPERATOR(Exp)(const auto&, LayerScope& scope) { return Exp(scope.Input()); }
WEFT_OPERATOR(Log)(const auto&, LayerScope& scope) { return Log(scope.Input()); }
WEFT_OPERATOR(Tanh)(const auto&, LayerScope& scope) { return Apply(ScalarOp::kTanh, {scope.Input()}); }
WEFT_OPERATOR(Reciprocal)(const auto&, LayerScope& scope) { return Apply(ScalarOp::kReciprocal, {scope.Input()}); }

WEFT_OPERATOR(Sigmoid)(const auto&, LayerScope& scope) {
  const double epsilon =
      scope.dtype() == DType::kF64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  return Apply(ScalarOp::kSigmoid, {scope.Input(), epsilon});
}

WEFT_LAYER(Sum)(const auto&, LayerScope& scope) { return Fold(ScalarOp::kAdd, scope.InputsOfOneShape()); }
WEFT_LAYER(Hadamard)(const auto&, LayerScope& scope) { return Fold(ScalarOp::kMultiply, scope.InputsOfOneShape()); }

WEFT_LAYER(WeightedSum)(const auto& params, LayerScope& scope) {
  Values terms = scope.InputsOfOneShape();
  if (params.scaling_factors_size() != std::ssize(terms)) {
    throw scope.FailAt("scaling_factors", absl::StrCat("needs one scaling factor for each of its ", terms.size(),
                                                       " parents, but has ", params.scaling_factors_size()));
  }
  for (int i = 0; i < std::ssize(terms); ++i) terms[i] = terms[i] * params.scaling_factors(i);
  return Fold(ScalarOp::kAdd, terms);
}

}  // namespace
}  // namespace weft::compiler

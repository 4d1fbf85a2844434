// Layers that combine any number of parents entry by entry.

#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

Value Fold(ScalarOp op, const Values& values) {
  Value result;
  for (const Value value : values) result = result ? Apply(op, {result, value}) : value;
  return result;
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

// Sub-grids only say where LBANN computes, so a sum across them is a plain sum.
WEFT_LAYER(Cross_Grid_Sum)(const auto&, LayerScope& scope) { return Fold(ScalarOp::kAdd, scope.InputsOfOneShape()); }

WEFT_LAYER(Cross_Grid_Sum_Slice)(const auto&, LayerScope& scope) {
  const Value sum = Fold(ScalarOp::kAdd, scope.InputsOfOneShape());
  const int grids = scope.input_count();
  if (sum.dims().back() % grids != 0) {
    throw scope.FailOnInputs(
        absl::StrCat("cannot cut the last axis of ", SampleShape(sum), " into ", grids, " equal pieces"), {0});
  }
  if (scope.child_count() > grids) {
    throw scope.Fail(
        absl::StrCat("has a piece for each of its ", grids, " parents, but ", *scope.child_count(), " children"));
  }
  return Split(sum, sum.rank() - 1, Dims(grids, sum.dims().back() / grids));
}

}  // namespace
}  // namespace weft::compiler

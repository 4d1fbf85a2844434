// Layers that score a prediction against a target.

#include "compiler/layers/lowerings/idioms.h"
#include "compiler/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Class numbers [B, 1, spatial...] as one-hot targets for p. A number out of range selects nothing.
Value OneHotTargets(Value p, Value labels, const LayerScope& scope) {
  const Dims positions = Pick(p.dims(), OtherAxes({1}, p.rank()));
  if (labels.rank() != p.rank() || labels.dims()[1] != 1 ||
      Pick(labels.dims(), OtherAxes({1}, p.rank())) != positions) {
    throw scope.FailOnInputs(absl::StrCat("with use_labels needs one label for each position of ", SampleShape(p),
                                          ", in a channel of size 1, but got ", SampleShape(labels)),
                             {0, 1});
  }
  return Cast(IsAt(Reshape(labels, positions), p.dims(), 1), p.dtype());
}

WEFT_LAYER(CrossEntropy)(const auto& params, LayerScope& scope) {
  const Value p = scope.Input(0);
  const Value targets = params.use_labels() ? OneHotTargets(p, scope.Input(1), scope) : scope.InputsOfOneShape()[1];
  return SampleSum(Apply(ScalarOp::kCrossEntropy, {p, targets}));
}

WEFT_LAYER(MeanSquaredError)(const auto&, LayerScope& scope) {
  const auto [prediction, target] = scope.InputsOfOneShape<2>();
  return SampleMean((prediction - target) * (prediction - target));
}

WEFT_LAYER(MeanAbsoluteError)(const auto&, LayerScope& scope) {
  const auto [prediction, target] = scope.InputsOfOneShape<2>();
  return SampleMean(Abs(prediction - target));
}

WEFT_LAYER(CategoricalAccuracy)(const auto&, LayerScope& scope) {
  const auto [scores, label] = scope.InputsOfOneShape<2>();
  const Value is_hit = Equal(ArgMax(Flatten(scores)), ArgMax(Flatten(label)));
  return AsScalar(Cast(is_hit, scope.dtype()));
}

// Counts the scores that beat the label's, which needs no sorting.
WEFT_LAYER(TopKCategoricalAccuracy)(const auto& params, LayerScope& scope) {
  const auto [given_scores, given_label] = scope.InputsOfOneShape<2>();
  const Value scores = StopGradient(Flatten(given_scores)), shares = Flatten(given_label);
  const auto per_class = [&](Value value) { return Spread(value, scores.dims(), {1}); };
  const Value label = ArgMax(shares), own = Sum(Where(IsAt(label, scores.dims(), 1), scores), {1});
  const Value is_earlier = Cast(Iota(scope.builder(), scores.type(), 1) < per_class(label), scope.dtype());
  const Value better = Sum(Select(scores > per_class(own), 1, Where(Equal(scores, per_class(own)), is_earlier)), {1});
  const Value can_hit =
      Where(Equal(own, own), Cast(Reduce(Reduction::kMax, shares, {1}) > 0, scope.dtype()));  // Not NaN, and labelled.
  return AsScalar(Where(better < static_cast<double>(scope.Positive("k", params.k())), can_hit));
}

}  // namespace
}  // namespace weft::compiler

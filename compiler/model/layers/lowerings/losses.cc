// Layers that score a prediction against a target.

#include <cmath>
#include <limits>

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Class numbers [B, 1, spatial...] as one-hot targets for p. A number out of range selects nothing.
Value OneHotTargets(Value p, Value labels, const LayerScope& scope) {
  const Dims positions = Pick(p.dims(), OtherAxes({1}, p.rank()));
  if (labels.rank() != p.rank() || labels.dims()[1] != 1 ||
      Pick(labels.dims(), OtherAxes({1}, p.rank())) != positions) {
    throw scope
        .FailOnInputs(absl::StrCat("with use_labels needs one label for each position of ", SampleShape(p),
                                   ", in a channel of size 1, but got ", SampleShape(labels)),
                      {0, 1})
        .Hint(labels.dims() == p.dims() ? "layers see a reader's labels as one-hot, integer_labels too: drop use_labels"
                                        : "");
  }
  return Cast(IsAt(Reshape(labels, positions), p.dims(), 1), p.dtype());
}

// The class numbers, if the one-hot rows were made from a reader's integer labels. Using them avoids a search.
Value IntegerLabels(Value one_hot) {
  while (one_hot.definition().Is(ScalarOp::kCast)) one_hot = one_hot.operand(0);
  if (!one_hot.definition().Is(ScalarOp::kEqual) || !one_hot.operand(0).definition().Is(Opcode::kBroadcast)) return {};
  const Value classes = one_hot.operand(0).operand(0);
  return classes.dims() == Dims{kBatch} && classes.definition().Is(Opcode::kParameter) ? classes : Value();
}

Value ClassOf(Value label) {
  const Value known = IntegerLabels(label);
  return known ? Cast(known, label.dtype()) : ArgMax(label);
}

// A position without a label stays without one.
Value Smoothed(Value targets, double share) {
  if (share == 0) return targets;
  const auto classes = static_cast<double>(targets.dims()[1]);
  return (1 - share) * targets + Spread(share / classes * Sum(targets, {1}), targets.dims(), {1});
}

Value Weighted(Value targets, const std::vector<double>& factors, const LayerScope& scope) {
  if (factors.empty()) return targets;
  const int64_t classes = targets.dims()[1];
  if (std::ssize(factors) != classes) {
    throw scope.FailAt("class_weights",
                       absl::StrCat("has ", factors.size(), " class_weights for ", classes, " classes"));
  }
  if (!std::ranges::all_of(factors, [](double factor) { return factor >= 0 && std::isfinite(factor); }))
    throw scope.FailAt("class_weights", "needs class_weights that are finite and 0 or more");
  const Value table = Table(scope.builder(), {DType::kF64, {classes}}, factors);
  return targets * Broadcast(Cast(table, targets.dtype()), targets.dims(), {1});
}

WEFT_LAYER(CrossEntropy)(const auto& params, LayerScope& scope) {
  const Value p = scope.Input(0);
  Value targets = params.use_labels() ? OneHotTargets(p, scope.Input(1), scope) : scope.InputsOfOneShape()[1];
  targets = Smoothed(targets, scope.InRange("label_smoothing", proto::kFraction));
  targets = Weighted(targets, {params.class_weights().begin(), params.class_weights().end()}, scope);
  return SampleSum(Apply(ScalarOp::kCrossEntropy, {p, targets}));
}

WEFT_LAYER(FocalLoss)(const auto& params, LayerScope& scope) {
  const auto [scores, targets] = scope.InputsOfOneShape<2>();
  const double gamma = scope.InRange("gamma", proto::kNotNegative);
  const Value logs = LogSoftmax(scores, SampleAxes(scores)), known = IntegerLabels(targets);
  // A class that is ruled out by a score of minus infinity must not turn the sum into NaN.
  const Value entropy = -SampleSum(known ? Where(IsAt(known, logs.dims(), 1), logs)
                                         : targets * Max(logs, std::numeric_limits<float>::lowest()));
  const auto focused = [&](Value loss) {
    constexpr double kLeastMiss = 1e-30;  // At 0, the derivative of a power below 1 is infinite.
    return gamma == 0 ? loss : Pow(Max(-Apply(ScalarOp::kExpm1, {-loss}), kLeastMiss), gamma) * loss;
  };
  if (params.per_sample() || gamma == 0) return focused(entropy);
  return Spread(focused(Sum(entropy, {0}) / BatchSize(scope.builder(), scope.dtype())), entropy.dims(), {0});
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
  const Value is_hit = Equal(ArgMax(Flatten(scores)), ClassOf(Flatten(label)));
  return AsScalar(Cast(is_hit, scope.dtype()));
}

// Counts the scores that beat the label's, which needs no sorting.
WEFT_LAYER(TopKCategoricalAccuracy)(const auto& params, LayerScope& scope) {
  const auto [given_scores, given_label] = scope.InputsOfOneShape<2>();
  const Value scores = StopGradient(Flatten(given_scores)), shares = Flatten(given_label);
  const auto per_class = [&](Value value) { return Spread(value, scores.dims(), {1}); };
  const Value label = ClassOf(shares), own = Sum(Where(IsAt(label, scores.dims(), 1), scores), {1});
  const Value is_earlier = Cast(Iota(scope.builder(), scores.type(), 1) < per_class(label), scope.dtype());
  const Value better = Sum(Select(scores > per_class(own), 1, Where(Equal(scores, per_class(own)), is_earlier)), {1});
  const Value is_labelled =
      IntegerLabels(shares) ? Like(own, 1) : Cast(Reduce(Reduction::kMax, shares, {1}) > 0, scope.dtype());
  const Value can_hit = Where(Equal(own, own), is_labelled);  // A NaN score never counts as a hit.
  return AsScalar(Where(better < static_cast<double>(scope.Positive("k", params.k())), can_hit));
}

}  // namespace
}  // namespace weft::compiler

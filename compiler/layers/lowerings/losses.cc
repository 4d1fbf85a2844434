// Layers that reduce a sample to one number.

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
  const Value label = Spread(Apply(ScalarOp::kFloor, {Reshape(labels, positions)}), p.dims(), {1});
  return Cast(Equal(label, Iota(p.builder(), p.type(), 1)), p.dtype());
}

// The position of each sample's first largest entry.
Value ArgMax(Value x) {
  const Value largest = Spread(Reduce(Reduction::kMax, x, {1}), x.dims(), {1});
  const Value position = Iota(x.builder(), x.type(), 1);
  return Reduce(Reduction::kMin, Select(Equal(x, largest), position, static_cast<double>(SampleSize(x))), {1});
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

WEFT_LAYER(CategoricalAccuracy)(const auto&, LayerScope& scope) {
  const auto [scores, label] = scope.InputsOfOneShape<2>();
  const Value flat = Flatten(label);
  const Value predicted = Spread(ArgMax(Flatten(scores)), flat.dims(), {1});
  const Value is_hit = Where(Equal(predicted, Iota(scope.builder(), flat.type(), 1)), Cast(flat > 0, flat.dtype()));
  return AsScalar(StopGradient(Sum(is_hit, {1})));
}

WEFT_LAYER(L2Norm2)(const auto&, LayerScope& scope) { return SampleSum(scope.Input() * scope.Input()); }

WEFT_LAYER(Reduction)(const auto& params, LayerScope& scope) {
  const std::string& mode = params.mode();
  if (mode == "mean" || mode == "average") return SampleMean(scope.Input());
  if (!mode.empty() && mode != "sum") throw scope.FailOnChoice("mode", mode, {"sum", "mean", "average"});
  return SampleSum(scope.Input());
}

}  // namespace
}  // namespace weft::compiler

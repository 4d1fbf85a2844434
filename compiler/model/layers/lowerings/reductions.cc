// Layers that sum up a sample, a mini-batch or weights.

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

WEFT_LAYER(L2Norm2)(const auto&, LayerScope& scope) { return SampleSum(scope.Input() * scope.Input()); }

WEFT_LAYER(L1Norm)(const auto&, LayerScope& scope) { return SampleSum(Abs(scope.Input())); }

WEFT_LAYER(Reduction)(const auto& params, LayerScope& scope) {
  const std::string& mode = params.mode();
  if (mode == "mean" || mode == "average") return SampleMean(scope.Input());
  if (!mode.empty() && mode != "sum") throw scope.FailOnChoice("mode", mode, {"sum", "mean", "average"});
  return SampleSum(scope.Input());
}

Reduction ReductionNamed(const std::string& mode, const LayerScope& scope) {
  if (mode.empty() || mode == "sum" || mode == "add") return Reduction::kSum;
  if (mode == "product" || mode == "mul") return Reduction::kProduct;
  if (mode == "max" || mode == "maximum") return Reduction::kMax;
  if (mode == "min" || mode == "minimum") return Reduction::kMin;
  throw scope.FailOnChoice("mode", mode, {"sum", "product", "max", "min"});
}

WEFT_LAYER(MultiDimReduction)(const auto& params, LayerScope& scope) {
  Axes axes = scope.SampleAxisList("axes", ToDims(params.axes()));
  if (axes.empty()) throw scope.Fail("needs axes");
  std::ranges::sort(axes);
  const Value y = Reduce(ReductionNamed(params.mode(), scope), scope.Input(), axes);
  return y.rank() == 1 ? AsScalar(y) : y;
}

WEFT_LAYER(ChannelwiseMean)(const auto&, LayerScope& scope) {
  const Value x = scope.Input();
  const Axes within = AxisRange(2, x.rank());
  return Sum(x, within) / static_cast<double>(ElementCount(Pick(x.dims(), within)));
}

Value Covariance(Value a, Value b, bool biased, const LayerScope& scope) {
  const int64_t divisor = SampleSize(a) - (biased ? 0 : 1);
  if (divisor < 1) {
    throw scope.FailOnInputs(absl::StrCat("needs more entries than those of ", SampleShape(a)), {0});
  }
  const auto centered = [](Value x) { return x - Broadcast(Reshape(SampleMean(x), {kBatch}), x.dims(), {0}); };
  return SampleSum(centered(a) * centered(b)) / static_cast<double>(divisor);
}

WEFT_LAYER(Variance)(const auto& params, LayerScope& scope) {
  return Covariance(scope.Input(), scope.Input(), params.biased(), scope);
}

WEFT_LAYER(Covariance)(const auto& params, LayerScope& scope) {
  const auto [a, b] = scope.InputsOfOneShape<2>();
  return Covariance(a, b, params.biased(), scope);
}

WEFT_LAYER(Argmax)(const auto&, LayerScope& scope) { return AsScalar(ArgMax(scope.InputOfRank(0, 1, 1, "a vector"))); }
WEFT_LAYER(Argmin)(const auto&, LayerScope& scope) { return AsScalar(ArgMax(-scope.InputOfRank(0, 1, 1, "a vector"))); }

WEFT_LAYER(BatchwiseReduceSum)(const auto&, LayerScope& scope) {
  return Spread(Sum(scope.Input(), {0}), scope.Input().dims(), {0});
}

WEFT_LAYER(RowwiseWeightsNorms)(const auto&, LayerScope& scope) {
  if (scope.is_alone()) return Value();
  const WeightsInfo weights = scope.BorrowWeights();
  Value columns = scope.Read(weights.variable());
  if (!weights.is_matrix) columns = Reshape(columns, {1, ElementCount(columns.dims())});
  const Value norms = Magnitude(Sum(columns * columns, {0}));
  return Spread(norms, Batched(norms.dims()), {0});
}

}  // namespace
}  // namespace weft::compiler

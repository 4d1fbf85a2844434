// Normalization layers.

#include <limits>

#include "compiler/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

int RankGroup(const lbann_data::Layer::BatchNormalization& params, const LayerScope& scope) {
  const std::string& aggregation = params.stats_aggregation();
  if (aggregation == "global") return kAllRanks;
  if (aggregation == "local") return 1;
  if (aggregation == "node_local") {
    throw scope.FailAt("stats_aggregation", "cannot run: node_local is not supported")
        .Hint("set statistics_group_size to the number of ranks on a node");
  }
  if (!aggregation.empty()) throw scope.FailOnChoice("stats_aggregation", aggregation, {"local", "global"});
  const int64_t size = params.statistics_group_size();
  return size < 0 ? kAllRanks : static_cast<int>(std::clamp<int64_t>(size, 1, std::numeric_limits<int>::max()));
}

WEFT_LAYER(BatchNormalization)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const Dims channels = {x.dims()[1]};
  const auto per_channel = [&](Value value) { return Broadcast(value, x.dims(), {1}); };
  const Value scale = scope.Weights({"scale", channels, Filled(1)});
  const Value bias = scope.Weights({"bias", channels});
  const Variable mean = scope.NextWeights({.suffix = "running_mean", .dims = channels, .has_optimizer = false});
  const Variable variance = scope.NextWeights(
      {.suffix = "running_variance", .dims = channels, .initializer = Filled(1), .has_optimizer = false});
  const double decay = params.decay() == 0 ? 0.9 : scope.InRange("decay", proto::kFraction);
  const NormalizeAttr attr = {params.epsilon() == 0 ? 1e-5 : scope.InRange("epsilon", proto::kNotNegative),
                              !params.no_bessel_correction(), RankGroup(params, scope)};

  if (!scope.training()) {
    const auto running = [&](const Variable& weights) { return StopGradient(Reshape(scope.Read(weights), channels)); };
    const Value normalized = (x - per_channel(running(mean))) * per_channel(1 / Sqrt(running(variance) + attr.epsilon));
    return normalized * per_channel(scale) + per_channel(bias);
  }

  const Values statistics = scope.builder().Emit(Opcode::kBatchNormalize, {x}, attr);
  const auto positions = static_cast<double>(ElementCount(Pick(x.dims(), AxisRange(2, x.rank()))));
  const Value has_spread = BatchSize(scope.builder(), x.dtype(), attr.rank_group) * positions > 1;
  const auto track = [&](const Variable& weights, Value statistic) {
    scope.Update(weights, [&](Value running) {
      Value change = Where(has_spread, (1 - decay) * (statistic - Reshape(running, channels)));
      if (attr.rank_group != kAllRanks) {  // Ranks keep one running value: the mean of theirs, weighted by samples.
        change = Sum(Spread(change, Batched(channels), {0}), {0}) / BatchSize(scope.builder(), x.dtype());
      }
      return running + Reshape(change, running.dims());
    });
  };
  track(mean, statistics[1]);
  track(variance, statistics[2]);
  return statistics[0] * per_channel(scale) + per_channel(bias);
}

}  // namespace
}  // namespace weft::compiler

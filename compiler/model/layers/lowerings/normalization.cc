// Normalization layers.

#include <limits>
#include <map>
#include <ranges>

#include "base/division.h"
#include "compiler/model/layers/probes.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

int RankGroup(const lbann_data::Layer::BatchNormalization& params, const LayerScope& scope) {
  const std::string& aggregation = params.stats_aggregation();
  if (aggregation == "global") return kAllRanks;
  if (aggregation == "local") return 1;
  if (aggregation == "node_local") return kRanksOfANode;
  if (!aggregation.empty())
    throw scope.FailOnChoice("stats_aggregation", aggregation, {"local", "node_local", "global"});
  const int64_t size = params.statistics_group_size();
  return size < 0 ? kAllRanks : static_cast<int>(std::clamp<int64_t>(size, 1, std::numeric_limits<int>::max()));
}

// Ranks that hold blocks of the same samples always share their statistics.
int GroupOfWholeSamples(int rank_group, const ModelContext& model) {
  if (rank_group == kAllRanks || model.ranks_per_sample == 1 || !model.mesh) return rank_group;
  const int size = rank_group == kRanksOfANode ? model.mesh->ranks_per_node : std::min(rank_group, model.mesh->ranks);
  return static_cast<int>(RoundedUp(size, model.ranks_per_sample));
}

// A group of ranks with one value for each channel would normalize it to 0, so then all ranks share their statistics.
int GroupWithSpread(int rank_group, int64_t positions, const ModelContext& model) {
  if (rank_group == kAllRanks || positions > 1 || !model.mesh || model.mesh->ranks == 1) return rank_group;
  const Mesh& mesh = *model.mesh;
  const int size = rank_group == kRanksOfANode ? mesh.ranks_per_node : rank_group;
  const auto group_of = [&](int rank) {
    return rank_group == kRanksOfANode && !mesh.nodes.empty() ? mesh.nodes[rank] : rank / size;
  };
  std::map<int, int64_t> samples;
  for (int rank = 0; rank < mesh.ranks; ++rank) samples[group_of(rank)] += mesh.ShareOf(model.batch_size, rank);
  return std::ranges::count(samples | std::views::values, 1) > 0 ? kAllRanks : rank_group;
}

// Normalizes each channel by its statistics over the mini-batch, or by their running averages outside training and in a
// frozen layer. `corrects_running` applies Bessel's correction to the running variance alone.
Value NormalizeOverBatch(Value x, double decay, NormalizeAttr attr, LayerScope& scope, bool corrects_running = false) {
  const Dims channels = {x.dims()[1]};
  const Variable mean = scope.NextWeights({.suffix = "running_mean", .dims = channels, .has_optimizer = false});
  const Variable variance = scope.NextWeights({.suffix = "running_variance", .dims = channels, .has_optimizer = false});
  if (!scope.training() || scope.model().holds_statistics ||
      (scope.site().message.freeze() && !scope.site().effects.turns)) {
    const auto running = [&](const Variable& weights) { return StopGradient(Reshape(scope.Read(weights), channels)); };
    return (x - Broadcast(running(mean), x.dims(), {1})) *
           Broadcast(1 / Sqrt(running(variance) + attr.epsilon), x.dims(), {1});
  }

  const int64_t positions = ElementCount(Pick(x.dims(), AxisRange(2, x.rank())));
  attr.rank_group = GroupWithSpread(GroupOfWholeSamples(attr.rank_group, scope.model()), positions, scope.model());
  const Values statistics = scope.builder().Emit(Opcode::kBatchNormalize, {x}, attr);
  const Value count = BatchSize(scope.builder(), x.dtype(), attr.rank_group) * static_cast<double>(positions);
  const Value has_spread = count > 1;
  const auto track = [&](const Variable& weights, Value statistic) {
    scope.Update(weights, [&](Value running) {
      Value change = Where(has_spread, (1 - decay) * (statistic - Reshape(running, channels)));
      // Unless they have replicas, ranks keep one running value: the mean of theirs, weighted by samples.
      if (attr.rank_group != kAllRanks && !weights.layout.Has(Distribution::kVarying)) {
        change = Sum(Spread(change, Batched(channels), {0}), {0}) / BatchSize(scope.builder(), x.dtype());
      }
      return running + Reshape(change, running.dims());
    });
  };
  track(mean, statistics[1]);
  track(variance, corrects_running ? statistics[2] * (count / Max(count - 1, 1)) : statistics[2]);
  return statistics[0];
}

WEFT_LAYER(BatchNormalization)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const Value scale = scope.Weights({"scale", {x.dims()[1]}});
  const Value bias = scope.Weights({"bias", {x.dims()[1]}});
  const double decay = params.decay() == 0 ? 0.9 : scope.InRange("decay", proto::kFraction);
  const NormalizeAttr attr = {params.epsilon() == 0 ? 1e-5 : scope.InRange("epsilon", proto::kNotNegative),
                              !params.no_bessel_correction() && !params.as_in_pytorch(), RankGroup(params, scope),
                              !params.as_in_pytorch()};
  const Value normalized = NormalizeOverBatch(x, decay, attr, scope, params.as_in_pytorch());
  const Value y = normalized * Broadcast(scale, x.dims(), {1}) + Broadcast(bias, x.dims(), {1});
  return Probed(scope, {.kind = LinearUse::Kind::kScaleAndShift, .has_bias = true}, normalized, y);
}

WEFT_LAYER(EntrywiseBatchNormalization)(const auto&, LayerScope& scope) {
  const Value x = scope.Input();
  const NormalizeAttr attr = {.epsilon = scope.InRange("epsilon", proto::kNotNegative), .floored = false};
  return Reshape(NormalizeOverBatch(Flatten(x), scope.InRange("decay", proto::kFraction), attr, scope), x.dims());
}

Value NormalizeWithinSample(const Axes& axes, const auto& params, const LayerScope& scope) {
  const Value x = scope.Input();
  const double epsilon = params.has_epsilon() ? params.epsilon().value() : 1e-5;
  if (!(epsilon >= 0))
    throw scope.FailAt("epsilon", absl::StrCat("needs an epsilon of 0 or more, but it is ", epsilon));
  if (ElementCount(Pick(x.dims(), axes)) == 1) return Like(x, 0);
  return scope.builder().Emit(Opcode::kLayerNormalize, {x}, LayerNormalizeAttr{axes, epsilon})[0];
}

WEFT_LAYER(LayerNorm)(const auto& params, LayerScope& scope) {
  const Axes axes = AxisRange(scope.SignedSampleAxis("start_dim", params.start_dim()), scope.Input().rank());
  Value y = NormalizeWithinSample(axes, params, scope);
  const auto per_entry = [&](const char* suffix) {
    return Broadcast(scope.Weights({.suffix = suffix, .dims = Pick(y.dims(), axes), .thaws = false}), y.dims(), axes);
  };
  if (params.scale()) y = y * per_entry("scale_weights");
  return params.bias() ? y + per_entry("bias_weights") : y;
}

WEFT_LAYER(InstanceNorm)(const auto& params, LayerScope& scope) {
  return NormalizeWithinSample(AxisRange(2, scope.Input().rank()), params, scope);
}

WEFT_LAYER(GroupNorm)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const int64_t channels = x.dims()[1], groups = scope.Positive("num_groups", params.num_groups());
  if (channels % groups != 0) {
    throw scope.FailAt("num_groups",
                       absl::StrCat("has ", groups, " groups, which do not divide its ", channels, " channels"));
  }
  const double epsilon = params.has_epsilon() ? scope.InRange("epsilon", proto::kNotNegative) : 1e-5;
  const Value grouped = Reshape(x, {kBatch, groups, SampleSize(x) / groups});
  const Value y =
      Reshape(scope.builder().Emit(Opcode::kLayerNormalize, {grouped}, LayerNormalizeAttr{{2}, epsilon})[0], x.dims());
  if (params.has_affine() && !params.affine()) return y;
  const Value scale = scope.Weights({"scale_weights", {channels}}), bias = scope.Weights({"bias_weights", {channels}});
  return y * Broadcast(scale, x.dims(), {1}) + Broadcast(bias, x.dims(), {1});
}

WEFT_LAYER(RMSNorm)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  if (params.num_dims() < 0 || params.num_dims() >= x.rank()) {
    throw scope.FailAt("num_dims",
                       absl::StrCat("has num_dims ", params.num_dims(), ", but its input is ", SampleShape(x)));
  }
  const Axes axes = AxisRange(x.rank() - std::max(static_cast<int>(params.num_dims()), 1), x.rank());
  const Dims dims = Pick(x.dims(), axes);
  const double epsilon = params.has_epsilon() ? scope.InRange("epsilon", proto::kNotNegative) : 1e-6;
  const Value mean_square = Sum(x * x, axes) / static_cast<double>(ElementCount(dims));
  const Value y = x * Spread(1 / Sqrt(mean_square + epsilon), x.dims(), axes);
  if (params.has_scale() && !params.scale()) return y;
  return y * Broadcast(scope.Weights({"scale_weights", dims}), x.dims(), axes);
}

WEFT_LAYER(LocalResponseNormalization)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  const int64_t width = scope.Positive("window_width", params.window_width());
  const int64_t channels = x.dims()[1], reach = std::min(width / 2, channels);
  const Value squares = Reshape(x * x, {kBatch, 1, channels, ElementCount(Pick(x.dims(), AxisRange(2, x.rank())))});
  const Value sums = WindowReduce(squares, {Reduction::kSum, {2 * reach + 1, 1}, {1, 1}, {reach, 0}});
  return x * Pow(params.lrn_k() + params.lrn_alpha() / static_cast<double>(width) * Reshape(sums, x.dims()),
                 -params.lrn_beta());
}

}  // namespace
}  // namespace weft::compiler

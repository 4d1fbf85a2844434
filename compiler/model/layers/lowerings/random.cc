// Layers that draw or hash.

#include <numbers>

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

Dims NoiseDims(const auto& params, const LayerScope& scope) {
  return Batched(scope.DimsOrHint("neuron_dims", ToDims(params.neuron_dims())));
}

WEFT_LAYER(Uniform)(const auto& params, LayerScope& scope) {
  const Dims dims = NoiseDims(params, scope);
  const double min = scope.InRange("min", proto::kFinite);
  const double max =
      min == 0 && params.max() == 0 ? 1 : scope.InRange("max", {min, proto::kLargest, "finite and at least min"});
  if (params.training_only() && !scope.training())
    return scope.builder().Constant({scope.dtype(), dims}, (min + max) / 2);
  return min + (max - min) * scope.RandomUniform(dims);
}

WEFT_LAYER(Gaussian)(const auto& params, LayerScope& scope) {
  const Dims dims = NoiseDims(params, scope);
  const double mean = scope.InRange("mean", proto::kFinite);
  const double deviation = mean == 0 && params.stdev() == 0 ? 1 : scope.InRange("stdev", proto::kNotNegative);
  if (params.training_only() && !scope.training()) return scope.builder().Constant({scope.dtype(), dims}, mean);
  // The Box-Muller transform.
  const Value radius = Sqrt(-2 * Log(1 - scope.RandomUniform(dims, 0)));
  return mean + deviation * radius * Cos(2 * std::numbers::pi * scope.RandomUniform(dims, 1));
}

WEFT_LAYER(Bernoulli)(const auto& params, LayerScope& scope) {
  const Dims dims = NoiseDims(params, scope);
  const double probability = scope.InRange("prob", proto::kFraction);
  if (!scope.training()) return scope.builder().Constant({scope.dtype(), dims}, 0);
  return Cast(scope.RandomUniform(dims) < probability, scope.dtype());
}

// Positions along the last axis, drawn with the probabilities p; outside training, the most likely one. Each position
// waits an exponential time at the rate p, and the first wins.
Value DrawPosition(Value p, const LayerScope& scope) {
  return ArgMax(scope.training() ? p / -Log(scope.RandomUniform(p.dims())) : p);
}

WEFT_LAYER(CategoricalRandom)(const auto&, LayerScope& scope) {
  const Value p = Flatten(scope.Input());
  return Reshape(Cast(IsAt(DrawPosition(p, scope), p.dims(), 1), scope.dtype()), scope.Input().dims());
}

WEFT_LAYER(DiscreteRandom)(const auto& params, LayerScope& scope) {
  const int64_t count = params.values_size();
  if (count == 0) throw scope.Fail("needs values");
  const Dims dims = Joined(Batched(scope.DimsOrHint("dims", ToDims(params.dims()))), {count});
  const Value p = Broadcast(scope.InputOfSize(0, count, "the probabilities of its values"), dims,
                            {0, static_cast<int>(dims.size()) - 1});
  const Value values =
      Table(scope.builder(), {scope.dtype(), {count}}, {params.values().begin(), params.values().end()});
  return Gather(values, ToIndex(DrawPosition(p, scope)), 0);
}

WEFT_LAYER(UniformHash)(const auto&, LayerScope& scope) {
  return Apply(ScalarOp::kHash, {scope.Input(), static_cast<double>(SizeOf(scope.dtype()))});
}

}  // namespace
}  // namespace weft::compiler

// Fully connected layers.

#include "compiler/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Maps the last axis of x to `outputs` entries.
Value Affine(Value x, int64_t outputs, bool transpose, bool has_bias, LayerScope& scope) {
  const int last = x.rank() - 1;
  const int64_t inputs = x.dims()[last];
  const Value matrix = scope.Weights({.suffix = "linearity_weights",
                                      .dims = transpose ? Dims{outputs, inputs} : Dims{inputs, outputs},
                                      .initializer = HeNormal(),
                                      .is_matrix = true,
                                      .fans = Fans{static_cast<double>(inputs), static_cast<double>(outputs)}});
  const Value y = Dot(x, matrix, {.lhs_contracted = {last}, .rhs_contracted = {transpose ? 1 : 0}});
  return scope.AddBias(y, has_bias, "bias_weights", {last});
}

WEFT_LAYER(FullyConnected)(const auto& params, LayerScope& scope) {
  const Dims dims = scope.DimsOrHint("num_neurons", {params.num_neurons()});
  const Value y = Affine(Flatten(scope.Input()), ElementCount(dims), params.transpose(), params.has_bias(), scope);
  return Reshape(y, Batched(dims));
}

WEFT_LAYER(ChannelwiseFullyConnected)(const auto& params, LayerScope& scope) {
  const Value x = scope.Input();
  if (x.rank() < 3) {
    throw scope.FailOnInputs(absl::StrCat("needs a channel axis and at least one more, but got ", SampleShape(x)), {0});
  }
  const Dims dims = ToDims(params.output_channel_dims());
  if (dims.empty()) throw scope.Fail("needs output_channel_dims");
  for (const int64_t dim : dims) scope.Positive("output_channel_dims", dim);
  const int64_t channels = x.dims()[1];
  const Value rows = Reshape(x, {kBatch, channels, ElementCount(Pick(x.dims(), AxisRange(2, x.rank())))});
  const Value y =
      Affine(rows, ElementCount(dims), params.transpose().value(), !params.has_bias() || params.bias().value(), scope);
  return Reshape(y, Joined({kBatch, channels}, dims));
}

}  // namespace
}  // namespace weft::compiler

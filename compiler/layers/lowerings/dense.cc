// Layers that multiply by matrices or by trainable factors.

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

WEFT_LAYER(MatMul)(const auto& params, LayerScope& scope) {
  const Value a = scope.InputOfRank(0, 2, 3, "a matrix or a batch of matrices"), b = scope.Input(1);
  const int rows = a.rank() - 2;
  const Axes batch = AxisRange(0, rows);
  const int of_a = params.transpose_a() ? rows : rows + 1, of_b = params.transpose_b() ? rows + 1 : rows;
  if (a.rank() != b.rank() || Pick(a.dims(), batch) != Pick(b.dims(), batch) || a.dims()[of_a] != b.dims()[of_b]) {
    throw scope.FailOnInputs(absl::StrCat("cannot multiply ", SampleShape(a), params.transpose_a() ? " transposed" : "",
                                          " by ", SampleShape(b), params.transpose_b() ? " transposed" : ""),
                             {0, 1});
  }
  return Dot(a, b, {{of_a}, {of_b}, batch, batch});
}

// One matrix holds the scales and the biases, which vary along `axes`.
Value ScaleAndShift(const Axes& axes, LayerScope& scope) {
  const Value x = scope.Input();
  const Dims dims = Pick(x.dims(), axes);
  const int64_t count = ElementCount(dims);
  std::vector<double> initial(2 * count);
  std::fill_n(initial.begin(), count, 1);
  const Values columns = Split(
      scope.Weights(
          {.suffix = "weights", .dims = {2, count}, .initializer = Listed(initial), .is_matrix = true, .thaws = false}),
      0, {1, 1});
  const auto per_entry = [&](Value column) { return Broadcast(Reshape(column, dims), x.dims(), axes); };
  return x * per_entry(columns[0]) + per_entry(columns[1]);
}

WEFT_LAYER(ChannelwiseScaleBias)(const auto&, LayerScope& scope) { return ScaleAndShift({1}, scope); }
WEFT_LAYER(EntrywiseScaleBias)(const auto&, LayerScope& scope) {
  return ScaleAndShift(SampleAxes(scope.Input()), scope);
}

}  // namespace
}  // namespace weft::compiler

// Layers that multiply by matrices or by trainable factors.

#include <cmath>
#include <numbers>

#include "compiler/model/layers/lowerings/idioms.h"
#include "compiler/model/layers/probes.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Maps the last axis of x to `outputs` entries.
Value Affine(Value x, int64_t outputs, bool transpose, bool has_bias, LayerScope& scope) {
  const int last = x.rank() - 1;
  const int64_t inputs = x.dims()[last];
  const auto [is_by_inputs, length] = scope.site().matrix_cut;
  const int64_t piece = !is_by_inputs && length > 1 && length < outputs && outputs % length == 0 ? length : 0;
  const Value matrix = scope.Weights({.suffix = "linearity_weights",
                                      .dims = transpose ? Dims{outputs, inputs} : Dims{inputs, outputs},
                                      .is_matrix = true,
                                      .fans = Fans{static_cast<double>(inputs), static_cast<double>(outputs)},
                                      .cut = scope.CutAlong(transpose == is_by_inputs ? 1 : 0, piece),
                                      .has_stored_layout_in_torch = transpose});
  const Value y = Dot(x, matrix, {.lhs_contracted = {last}, .rhs_contracted = {transpose ? 1 : 0}});
  const LinearUse use = {.kind = last == 1 ? LinearUse::Kind::kDense : LinearUse::Kind::kChannelwise,
                         .has_bias = has_bias,
                         .is_transposed = transpose};
  const auto bias_cut = is_by_inputs ? std::nullopt : scope.CutAlong(0, piece);
  return Probed(scope, use, x, scope.AddBias(y, has_bias, "bias_weights", {last}, bias_cut));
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

// The cosine of the angle plus the margin, continued so that it keeps falling where that sum passes pi.
Value WithMargin(Value cosine, double margin, double epsilon, bool fast_phi) {
  // The sine's value is exact, but its derivative is that of a root of at least this.
  constexpr double kLeastSine = 1e-6;
  const Value square = (1 - cosine) * (1 + cosine) + epsilon, is_steep = square < kLeastSine * kLeastSine;
  const Value flattened = StopGradient(Sqrt(square)) + (square - StopGradient(square)) / (2 * kLeastSine);
  const Value sine = Select(is_steep, flattened, Sqrt(Select(is_steep, 1, square)));
  const Value shifted = cosine * std::cos(margin) - sine * std::sin(margin);
  if (fast_phi) return Select(cosine > 0, shifted, cosine);
  return Select(cosine > -std::cos(margin), shifted, cosine - margin * std::sin(margin));
}

WEFT_LAYER(ArcFace)(const auto& params, LayerScope& scope) {
  const double margin = params.has_margin() ? params.margin().value() : 0.5;
  if (std::isnan(margin) || margin < 0 || margin >= std::numbers::pi)
    throw scope.FailAt("margin", absl::StrCat("needs a margin from 0 to below pi, but it is ", margin));
  const double scale = params.scale() == 0 ? 64 : scope.InRange("scale", proto::kNotNegative);
  const Value x = Flatten(scope.Input(0)), labels = scope.InputOfRank(1, 1, 1, "a one-hot label");
  const int64_t features = SampleSize(x), classes = SampleSize(labels);
  const Value matrix = scope.Weights({.suffix = "linearity_weights",
                                      .dims = {features, classes},
                                      .is_matrix = true,
                                      .fans = Fans{static_cast<double>(features), static_cast<double>(classes)},
                                      .cut = scope.CutAlong(1)});
  const auto inverse_length = [](Value v, int axis) { return 1 / Max(Magnitude(Sum(v * v, {axis})), 1e-12); };
  // Scaling the product's columns spares a normalized copy of the matrix.
  const Value products = Dot(x * Broadcast(inverse_length(x, 1), x.dims(), {0}), matrix, {{1}, {0}});
  const Value raw = products * Broadcast(inverse_length(matrix, 0), products.dims(), {1});
  const Value cosine = Select(raw > 1, 1, Select(raw < -1, -1, raw));
  const Value of_label = WithMargin(cosine, margin, scope.InRange("epsilon", proto::kNotNegative), params.fast_phi());
  return scale * Select(labels > 0, of_label, cosine);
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

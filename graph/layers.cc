#include "weft/layers.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/dims.h"
#include "graph/build_layer.h"
#include "graph/graph_state.h"

namespace weft {
namespace {

using internal::Dims;
using internal::Draft;
using internal::Handles;

Layer Pool(Layer x, const char* mode, const PoolOptions& options, std::source_location at) {
  const int64_t axes = internal::CountSpatialAxes(
      x, std::max({std::ssize(options.window), std::ssize(options.stride), std::ssize(options.padding)}));
  const auto per_axis = [&](const Dims& values) { return values.size() == 1 ? Dims(axes, values.front()) : values; };
  return Pooling(x,
                 {.pool_mode = mode,
                  .num_dims = axes,
                  .has_vectors = true,
                  .pool_dims = per_axis(options.window),
                  .pool_pads = per_axis(options.padding.empty() ? Dims{0} : options.padding),
                  .pool_strides = per_axis(options.stride.empty() ? options.window : options.stride),
                  .name = options.name,
                  .attributes = options.attributes},
                 at);
}

// A layer for each output of `whole`, whose children take them in order.
std::vector<Layer> Pieces(Layer whole, size_t count, std::source_location at) {
  const std::vector<Dims>& outputs = Handles::Node(whole).outputs;
  std::vector<Layer> pieces;
  for (size_t i = 0; i < count; ++i) {
    const Layer& piece = pieces.emplace_back(Identity(whole, {.attributes = whole.attributes()}, at));
    if (!outputs.empty()) Handles::Node(piece).outputs = {outputs[i]};
  }
  return pieces;
}

const char* FieldName(DataField field) {
  switch (field) {
    case DataField::kSamples:
      return "samples";
    case DataField::kLabels:
      return "labels";
    case DataField::kResponses:
      return "responses";
    case DataField::kLengths:
      return "lengths";
    case DataField::kLabelReconstruction:
      return "label_reconstruction";
  }
  return "";
}

}  // namespace

Layer Input(const Graph& graph, DataField field, const InputOptions& options, std::source_location at) {
  if (std::ranges::any_of(options.dims, [](int64_t dim) { return dim < 1; })) {
    throw Error(SourcePosition::Of(at), "an input needs positive dims, but got " + DescribeDims(options.dims))
        .Hint("leave them out if they are not known");
  }
  Draft input("lbann_data.Layer.Input", at);
  input.writer().Set(lbann_data::Layer::Input::kDataFieldFieldNumber, std::string(FieldName(field)));
  Layer layer = BuildLayer(graph, input, {}, {.name = options.name, .attributes = options.attributes});
  if (!options.dims.empty()) Handles::Node(layer).outputs = {options.dims};
  return layer;
}

std::vector<Layer> Slice(Layer x, const SliceOptions& options, std::source_location at) {
  if (options.slice_points.size() < 2) {
    throw Error(SourcePosition::Of(at),
                absl::StrCat("Slice needs at least 2 slice points, but got ", options.slice_points.size()));
  }
  Draft parameters("lbann_data.Layer.Slice", at);
  parameters.writer().Set(lbann_data::Layer::Slice::kAxisFieldNumber, options.axis);
  parameters.writer().Set(lbann_data::Layer::Slice::kSlicePointsFieldNumber, options.slice_points);
  const Layer slice = BuildLayer(parameters, {x}, {.name = options.name, .attributes = options.attributes});
  return Pieces(slice, options.slice_points.size() - 1, at);
}

std::vector<Layer> CrossGridSumSlice(const std::vector<Layer>& parents, const LayerOptions& options,
                                     std::source_location at) {
  return Pieces(BuildLayer(Draft("lbann_data.Layer.Cross_Grid_Sum_Slice", at), parents, options), parents.size(), at);
}

Layer Select(Layer condition, const Branch& if_true, const Branch& if_false, SelectOptions options,
             std::source_location at) {
  std::vector<Layer> parents = {std::move(condition)};
  const auto add = [&](const Branch& branch, bool& is_constant, double& value) {
    is_constant = std::holds_alternative<double>(branch);
    value = is_constant ? std::get<double>(branch) : 0;
    if (!is_constant) parents.push_back(std::get<Layer>(branch));
  };
  add(if_true, options.constant_if_true, options.value_if_true);
  add(if_false, options.constant_if_false, options.value_if_false);
  return Select(parents, options, at);
}

Layer Gru(Layer sequence, const GruOptions& options, std::source_location at) {
  if (options.has_lengths) return Gru(std::vector{std::move(sequence)}, options, at);  // Throws: lengths are missing.
  const Dims dims = {options.num_layers.value_or(1), options.hidden_size};
  if (std::ranges::min(dims) < 1) {
    throw Error(SourcePosition::Of(at), absl::StrCat("Gru needs a positive num_layers and hidden_size, but got ",
                                                     absl::StrJoin(dims, " and ")));
  }
  // LBANN needs the initial states as a parent.
  const Layer zeros = Constant(sequence.graph(), {.num_neurons = dims, .attributes = options.attributes}, at);
  return Gru(sequence, zeros, options, at);
}

Layer Gru(Layer sequence, Layer initial, const GruOptions& options, std::source_location at) {
  return Gru(std::vector{std::move(sequence), std::move(initial)}, options, at);
}

Layer Lstm(Layer sequence, const LstmOptions& options, std::source_location at) {
  return Lstm(std::vector{std::move(sequence)}, options, at);
}

Layer Unpooling(Layer x, Layer pooling, UnpoolingOptions options, std::source_location at) {
  options.hint_layer = std::move(pooling);
  return Unpooling(std::move(x), options, at);
}

Layer RowwiseWeightsNorms(Weights weights, Layer user, LayerOptions options, std::source_location at) {
  options.weights = {std::move(weights)};
  options.hint_layer = user;
  return RowwiseWeightsNorms(user.graph(), options, at);
}

Layer MaxPool(Layer x, const PoolOptions& options, std::source_location at) { return Pool(x, "max", options, at); }

Layer AveragePool(Layer x, const PoolOptions& options, std::source_location at) {
  return Pool(x, "average", options, at);
}

}  // namespace weft

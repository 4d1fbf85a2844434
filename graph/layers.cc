#include "weft/layers.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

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

const char* FieldName(DataField field) {
  switch (field) {
    case DataField::kSamples:
      return "samples";
    case DataField::kLabels:
      return "labels";
    case DataField::kResponses:
      return "responses";
    case DataField::kLabelReconstruction:
      return "label_reconstruction";
  }
  return "";
}

}  // namespace

Layer Input(const Graph& graph, DataField field, const InputOptions& options, std::source_location at) {
  if (std::ranges::any_of(options.dims, [](int64_t dim) { return dim < 1; })) {
    throw Error(SourcePosition::Of(at),
                absl::StrCat("an input needs positive dims, but got [", absl::StrJoin(options.dims, ", "), "]"))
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

  const std::vector<Dims>& outputs = Handles::Node(slice).outputs;
  std::vector<Layer> pieces;
  for (size_t i = 0; i + 1 < options.slice_points.size(); ++i) {
    const Layer& piece = pieces.emplace_back(Identity(slice, {.attributes = options.attributes}, at));
    if (!outputs.empty()) Handles::Node(piece).outputs = {outputs[i]};
  }
  return pieces;
}

Layer MaxPool(Layer x, const PoolOptions& options, std::source_location at) { return Pool(x, "max", options, at); }

Layer AveragePool(Layer x, const PoolOptions& options, std::source_location at) {
  return Pool(x, "average", options, at);
}

}  // namespace weft

#include "graph/build_layer.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/spelling.h"
#include "compiler/model/layers/infer_dims.h"
#include "graph/graph_state.h"
#include "proto/layer_type.h"
#include "weft/generated/layers.h"

namespace weft::internal {
namespace {

template <typename Convolution>
void InferNumDims(Convolution& convolution, Layer x) {
  if (convolution.num_dims() != 0) return;
  convolution.set_num_dims(CountSpatialAxes(x, std::max({convolution.kernel_size_size(), convolution.stride_size(),
                                                         convolution.padding_size(), convolution.dilation_size()})));
}

// As above, for layer types with both list and scalar fields, where `has_vectors` selects between them.
template <typename Window>
void InferNumDims(Window& window, Layer x, int longest_list) {
  if (longest_list > 0) window.set_has_vectors(true);
  if (window.num_dims() == 0) window.set_num_dims(CountSpatialAxes(x, longest_list));
}

// Sets the fields that LBANN needs and that follow from the others.
void CompleteFields(lbann_data::Layer& layer, const std::vector<Layer>& parents, const std::optional<Layer>& hint) {
  if (layer.has_convolution()) InferNumDims(*layer.mutable_convolution(), parents.front());
  if (layer.has_deconvolution()) InferNumDims(*layer.mutable_deconvolution(), parents.front());
  if (layer.has_upsample()) {
    InferNumDims(*layer.mutable_upsample(), parents.front(), layer.upsample().scale_factors_size());
  }
  if (layer.has_pooling()) {
    const auto& pooling = layer.pooling();
    InferNumDims(*layer.mutable_pooling(), parents.front(),
                 pooling.pool_dims().empty()
                     ? 0
                     : std::max({pooling.pool_dims_size(), pooling.pool_pads_size(), pooling.pool_strides_size()}));
  }
  if (layer.has_layer_norm() && layer.layer_norm().start_dim() == kUnnamedAxis) {
    layer.mutable_layer_norm()->clear_start_dim();
    layer.set_needs_vector(true);
  }
  if (layer.has_softmax()) layer.set_needs_vector(layer.softmax().softmax_mode().empty());
  if (layer.has_log_softmax()) layer.set_needs_vector(layer.log_softmax().softmax_mode().empty());
  if (layer.has_unpooling() && layer.unpooling().num_dims() == 0 && hint) {
    layer.mutable_unpooling()->set_num_dims(Handles::Node(*hint).message.pooling().num_dims());
  }
}

// The dims of each output of a layer that is about to be added, or nothing if they depend on unknown ones.
std::vector<Dims> InferOutputs(const LayerNode& node, const std::vector<Layer>& parents,
                               const std::optional<Layer>& hint) {
  const std::optional<Dims> hint_dims = hint ? hint->dims() : std::nullopt;
  if (node.message.has_input() || (hint && !hint_dims)) return {};
  if (node.message.has_unpooling() && hint && Handles::Node(*hint).message.has_pooling()) {
    return Handles::Node(hint->parents().front()).outputs;
  }
  std::vector<compiler::KnownTensor> inputs;
  for (const Layer& parent : parents) {
    const LayerNode& source = Handles::Node(parent);
    if (source.outputs.size() != 1) {
      const int64_t neurons = hint ? 0 : node.message.fully_connected().num_neurons();
      return neurons > 0 ? std::vector<Dims>(1, {neurons}) : std::vector<Dims>();
    }
    inputs.push_back({source.outputs.front(),
                      source.origin.empty() ? compiler::DescribeLayer(source.message) : source.origin,
                      SourcePosition::Of(source.at)});
  }
  return compiler::InferOutputDims(node.message, SourcePosition::Of(node.at), inputs, hint_dims);
}

template <typename Handle>
void CheckHandleInGraph(const Graph& graph, const Handle& handle, const char* kind, std::source_location at) {
  if (handle.graph() == graph) return;
  throw Error(SourcePosition::Of(at), absl::StrCat(kind, " ", Quoted(handle.name()), " is from another graph"))
      .Note(SourcePosition::Of(Handles::Node(handle).at), "it was made here")
      .Hint("build a model's layers, weights and modules in one Graph");
}

}  // namespace

Layer BuildLayer(const Graph& graph, const Draft& parameters, const std::vector<Layer>& parents,
                 const LayerOptions& options) {
  const std::source_location at = parameters.at();
  for (const Layer& parent : parents) CheckInGraph(graph, parent, at);
  for (const Weights& weights : options.weights) CheckInGraph(graph, weights, at);
  if (options.hint_layer) CheckInGraph(graph, *options.hint_layer, at);

  GraphState& state = Handles::State(graph);
  LayerNode node;
  node.at = at;
  node.attributes = state.current_module ? state.current_module->attributes : options.attributes;
  if (state.current_module) node.origin = state.current_module->origin;
  const Name name = state.ChooseName(options.name, proto::SetLayerType(parameters.message(), node.message));
  state.layer_names.CheckAvailable(name, at);
  node.message.set_name(name.text);
  CompleteFields(node.message, parents, options.hint_layer);
  node.outputs = InferOutputs(node, parents, options.hint_layer);

  // Nothing below throws, so a failed call leaves the graph unchanged.
  const int id = static_cast<int>(state.layers.size());
  for (const Weights& weights : options.weights) node.weights.push_back(Handles::Id(weights));
  if (options.hint_layer) {
    node.hint = Handles::Id(*options.hint_layer);
    state.layers[*node.hint].hinted.push_back(id);
  }
  node.message.clear_name();
  state.layer_names.Assign(name, *state.layers.emplace_back(std::move(node)).message.mutable_name(), at);
  auto layer = Handles::Make<Layer>(graph, id);
  for (const Layer& parent : parents) AddParent(layer, parent, at);
  return layer;
}

Layer BuildLayer(const Draft& parameters, const std::vector<Layer>& parents, const LayerOptions& options) {
  if (parents.empty()) {
    throw Error(SourcePosition::Of(parameters.at()),
                absl::StrCat(parameters.message().GetDescriptor()->name(), " needs at least one parent"));
  }
  return BuildLayer(parents.front().graph(), parameters, parents, options);
}

void AddParent(Layer child, Layer parent, std::source_location at) {
  GraphState& state = Handles::State(child.graph());
  if (state.Connect(Handles::Id(parent), Handles::Id(child))) return;
  state.Connect(Handles::Id(Identity(parent, {.attributes = parent.attributes()}, at)), Handles::Id(child));
}

void CheckInGraph(const Graph& graph, Layer layer, std::source_location at) {
  CheckHandleInGraph(graph, layer, "the layer", at);
}

void CheckInGraph(const Graph& graph, Weights weights, std::source_location at) {
  CheckHandleInGraph(graph, weights, "the weights object", at);
}

int64_t CountSpatialAxes(Layer x, int64_t longest_list) {
  if (longest_list > 1) return longest_list;
  const std::optional<Dims> dims = x.dims();
  return dims && dims->size() > 1 ? std::ssize(*dims) - 1 : 1;
}

}  // namespace weft::internal

#include "graph/export.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>

#include "base/dims.h"
#include "compiler/model/layers/infer_dims.h"
#include "compiler/model/layers/initializers.h"
#include "graph/generated/writers.h"
#include "graph/graph_state.h"
#include "proto/schema/model.pb.h"
#include "proto/source_map.h"

namespace weft::internal {
namespace {

void ExportAttributes(const LayerNode& node, lbann_data::Layer& layer) {
  const LayerAttributes& attributes = node.attributes;
  layer.set_datatype(static_cast<lbann_data::DataType>(attributes.datatype));
  layer.set_freeze(attributes.freeze);
  if (attributes.data_layout != DataLayout::kDefault) {
    layer.set_data_layout(attributes.data_layout == DataLayout::kDataParallel ? "data_parallel" : "model_parallel");
  }
  if (attributes.device_allocation != DeviceAllocation::kDefaultDevice) {
    layer.set_device_allocation(attributes.device_allocation == DeviceAllocation::kCpu ? "cpu" : "gpu");
  }
  const FieldWriter writer(layer, node.at);
  writer.Set(lbann_data::Layer::kParallelStrategyFieldNumber, attributes.parallel_strategy);
  writer.Set(lbann_data::Layer::kGridTagFieldNumber, attributes.grid_tag);
  if (!layer.has_operator_layer()) return;
  // An operator has a type and a device of its own, which must be those of its layer.
  lbann_data::Operator& op = *layer.mutable_operator_layer()->mutable_ops(0);
  op.set_input_datatype(layer.datatype());
  op.set_output_datatype(layer.datatype());
  op.set_device_allocation(static_cast<lbann_data::DeviceAllocation>(attributes.device_allocation));
}

void ExportLayer(const GraphState& state, const LayerNode& node, lbann_data::Layer& layer) {
  layer = node.message;
  for (const int id : node.parents) layer.add_parents(state.layers[id].message.name());
  for (const int id : node.children) layer.add_children(state.layers[id].message.name());
  for (const int id : node.weights) layer.add_weights(state.weights[id].message.name());
  if (node.hint) layer.set_hint_layer(state.layers[*node.hint].message.name());
  // If the shape is known, drop needs_vector: it has been checked, and LBANN cannot read that field.
  if (!node.outputs.empty()) layer.clear_needs_vector();
  ExportAttributes(node, layer);
}

// Maps each weights id to the default initializer of the first layer that has one for it.
std::map<int, compiler::Initializer> InitializersOfLayers(const std::vector<Layer>& layers) {
  std::map<int, compiler::Initializer> initializers;
  for (const Layer& layer : layers) {
    const LayerNode& node = Handles::Node(layer);
    for (size_t place = 0; place < node.weights.size(); ++place) {
      if (initializers.contains(node.weights[place])) continue;
      if (auto own = compiler::OwnInitializer(node.message, place)) initializers[node.weights[place]] = std::move(own);
    }
  }
  return initializers;
}

std::string DescribeDeclaration(const LayerNode& input) {
  return absl::StrCat(compiler::DescribeLayer(input.message), " declares dims ", DescribeDims(input.outputs.front()));
}

}  // namespace

std::vector<Weights> CollectWeights(const std::vector<Layer>& layers, std::vector<Weights> weights) {
  for (const Layer& layer : layers) std::ranges::move(layer.weights(), std::back_inserter(weights));
  std::ranges::sort(weights, {}, [](const Weights& each) { return Handles::Id(each); });
  weights.erase(std::ranges::unique(weights).begin(), weights.end());
  return weights;
}

void ExportGraph(const std::vector<Layer>& layers, const std::vector<Weights>& weights, lbann_data::Model& model,
                 proto::SourceMap& sources) {
  for (const Layer& layer : layers) {
    const LayerNode& node = Handles::Node(layer);
    lbann_data::Layer& message = *model.add_layer();
    ExportLayer(Handles::State(layer.graph()), node, message);
    sources.RecordTree(message, SourcePosition::Of(node.at));
  }
  const std::map<int, compiler::Initializer> initializers = InitializersOfLayers(layers);
  for (const Weights& each : weights) {
    const WeightsNode& node = Handles::Node(each);
    lbann_data::Weights& message = *model.add_weights() = node.message;
    // Write the layer's default explicitly, because a file's weights without an initializer start at zero.
    if (const auto own = initializers.find(Handles::Id(each)); own != initializers.end() && !message.has_initializer())
      *message.mutable_initializer() = *own->second;
    sources.RecordTree(message, SourcePosition::Of(node.at));
  }
}

DataDims DeclaredDims(const std::vector<Layer>& layers) {
  const LayerNode *samples = nullptr, *labels = nullptr, *responses = nullptr;
  bool has_lengths = false;
  for (const Layer& layer : layers) {
    const LayerNode& node = Handles::Node(layer);
    if (!node.message.has_input() || node.outputs.empty()) continue;
    const std::string& field = node.message.input().data_field();
    has_lengths = has_lengths || field == "lengths";
    if (field == "lengths") continue;
    const LayerNode*& first = field == "labels" ? labels : field == "samples" ? samples : responses;
    if (first == nullptr) first = &node;
    if (first->outputs == node.outputs) continue;
    throw Error(SourcePosition::Of(node.at),
                absl::StrCat(DescribeDeclaration(node), " for ", field, ", which another input contradicts"))
        .Note(SourcePosition::Of(first->at), DescribeDeclaration(*first))
        .Hint("declare the same dims, and reshape one of them");
  }
  const auto dims = [](const LayerNode* node) { return node ? std::optional(node->outputs.front()) : std::nullopt; };
  return {.samples = dims(samples), .labels = dims(labels), .responses = dims(responses), .has_lengths = has_lengths};
}

}  // namespace weft::internal

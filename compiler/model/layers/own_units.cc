#include "compiler/model/layers/own_units.h"

#include <algorithm>

namespace weft::compiler {

bool StandardizesResponses(const proto::Document& document) {
  return std::ranges::any_of(document.root.data_reader().reader(), &lbann_data::Reader::standardize_responses);
}

std::vector<int> PathFromResponses(const LayerGraph& graph, int metric) {
  const LayerNode& last = graph.nodes()[metric];
  if (!last.message->has_mean_squared_error() && !last.message->has_mean_absolute_error()) return {};
  const auto passes_on = [](const LayerNode& node) {
    const lbann_data::Layer& layer = *node.message;
    return node.parents.size() == 1 && (layer.has_reshape() || layer.has_identity() || layer.has_split() ||
                                        layer.has_stop_gradient() || layer.has_slice());
  };
  for (const int parent : last.parents) {
    std::vector<int> path = {metric, parent};
    while (passes_on(graph.nodes()[path.back()])) path.push_back(graph.nodes()[path.back()].parents[0]);
    if (graph.nodes()[path.back()].message->input().data_field() == "responses") return {path.rbegin(), path.rend()};
  }
  return {};
}

ir::Value ErrorInOwnUnits(const std::vector<int>& path, const ModelContext& model,
                          absl::FunctionRef<LayerSite(int)> site_of) {
  const ir::Dims dims = ToDims(*model.data.responses);
  ir::Value scales =
      ir::Spread(model.program.Read(variable::ResponseScales(dims, model.weights.least_type())), Batched(dims), {0});
  for (size_t i = 1; i + 1 < path.size(); ++i) {
    LayerSite site = site_of(path[i]);
    site.inputs[0].value = scales;
    scales = LowerLayer(site, model).ForChild(model.graph->ChildSlot(path[i], path[i + 1]));
  }
  LayerSite site = site_of(path.back());
  for (LayerInput& input : site.inputs) input.value = input.value * ir::Cast(scales, input.value.dtype());
  return LowerLayer(site, model).values[0];
}

}  // namespace weft::compiler

#include "weft/external.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/spelling.h"
#include "compiler/model/layers/external.h"
#include "graph/export.h"
#include "graph/graph_state.h"
#include "proto/experiment_parts.h"
#include "weft/layers.h"

namespace weft {
namespace {

using internal::Handles;

ExternalCall MakeCall(const Graph& graph, const compiler::ExternalUse& use, std::source_location at) {
  ExternalCall call = {use.name, {}, {}};
  for (const compiler::KnownTensor& input : use.inputs) {
    const Layer& parent = call.parents.emplace_back(Input(graph, DataField::kSamples, {}, at));
    Handles::Node(parent).outputs = {input.dims};
    Handles::Node(parent).origin = input.source;
  }
  for (const std::string& name : use.weights) {
    const auto earlier = std::ranges::find(call.weights, name, &Weights::name);
    call.weights.push_back(earlier != call.weights.end() ? *earlier : Weights(graph, {.name = name}, at));
  }
  return call;
}

void CheckLayers(const std::vector<Layer>& layers, const ExternalCall& call, std::source_location at) {
  for (const Layer& layer : layers) {
    const internal::LayerNode& node = Handles::Node(layer);
    if (node.message.has_external() || (node.message.has_input() && std::ranges::count(call.parents, layer) == 0)) {
      throw Error(SourcePosition::Of(node.at),
                  compiler::DescribeLayer(node.message) + " cannot be part of a definition")
          .Hint(node.message.has_input() ? "make it a parent of the external layer" : "call its function instead");
    }
  }
  const std::vector<Weights> used = internal::CollectWeights(layers, {});
  for (const Weights& weights : call.weights) {
    if (std::ranges::count(used, weights) > 0) continue;
    throw Error(SourcePosition::Of(at), absl::StrCat("the function does not use the weights ", Quoted(weights.name())));
  }
}

std::unique_ptr<compiler::ExternalBody> BuildBody(const ExternalFunction& function, const compiler::ExternalUse& use,
                                                  std::source_location at) {
  const Graph graph;
  const ExternalCall call = MakeCall(graph, use, at);
  const Layer output = function(call);
  internal::CheckInGraph(graph, output, at);
  std::vector<Layer> roots = call.parents;
  roots.push_back(output);
  const std::vector<Layer> layers = Traverse(roots, at);
  CheckLayers(layers, call, at);

  for (const Layer& layer : layers) {
    LayerAttributes& attributes = layer.attributes();
    attributes.freeze |= use.message.freeze();
    if (attributes.datatype == DataType{}) attributes.datatype = static_cast<DataType>(use.message.datatype());
  }
  auto body = std::make_unique<compiler::ExternalBody>();
  internal::ExportGraph(layers, internal::CollectWeights(layers, {}), *body->document.root.mutable_model(),
                        body->document.sources);
  for (const Layer& parent : call.parents) body->inputs.push_back(parent.name());
  for (const Weights& weights : call.weights) body->weights.push_back(weights.name());
  body->output = output.name();
  return body;
}

}  // namespace

Experiment DefineExternal(const Experiment& experiment, const std::string& layer_name, ExternalFunction function,
                          std::source_location at) {
  if (!function) throw Error(SourcePosition::Of(at), "the function for " + Quoted(layer_name) + " is empty");
  auto definitions = std::make_shared<compiler::ExternalDefinitions>();
  if (const auto& earlier = ExternalsOf(experiment)) *definitions = *earlier;
  definitions->by_layer_name[layer_name] = std::make_shared<compiler::ExternalDefinition>(
      [function = std::move(function), at](const compiler::ExternalUse& use) { return BuildBody(function, use, at); });
  return MakeExperiment(internal::ExperimentParts::Of(experiment).document, std::move(definitions));
}

}  // namespace weft

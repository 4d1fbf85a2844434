// Brings an imported network into a program's graph.

#include <algorithm>
#include <cmath>

#include "base/dims.h"
#include "base/spelling.h"
#include "graph/graph_state.h"
#include "proto/document.h"
#include "proto/named_inputs.h"
#include "proto/reflection.h"
#include "weft/import.h"
#include "weft/layers.h"

namespace weft {
namespace {

using internal::Handles;

std::map<std::string, Weights> WeightsOfImport(const ImportedModel& model, const Graph& graph,
                                               std::source_location at) {
  const std::shared_ptr<const proto::Document>& document = internal::ExperimentParts::Of(model.experiment).document;
  auto& imports = Handles::State(graph).first_weights_of_imports;
  const bool is_new = !imports.contains(document);
  const int first = is_new ? static_cast<int>(Handles::State(graph).weights.size()) : imports[document];
  std::map<std::string, Weights> by_name;
  for (const lbann_data::Weights& message : document->root.model().weights()) {
    const bool is_stored = model.weights.tensors.contains(message.name());
    if (is_new) {
      lbann_data::Weights& copy = Handles::Node(Weights(graph, {.name = message.name()}, at)).message = message;
      // A run that forgets to load them must not train from scratch in silence.
      if (is_stored) copy.mutable_initializer()->mutable_constant_initializer()->set_value(NAN);
    }
    by_name.emplace(message.name(), Handles::Make<Weights>(graph, first + static_cast<int>(by_name.size())));
  }
  imports[document] = first;
  return by_name;
}

void CheckInputs(const ImportedModel& model, const std::map<std::string, Layer>& layers, std::source_location at) {
  const auto is_given = [&](const NamedInput& input) { return layers.contains(input.name); };
  if (layers.empty() || layers.size() != model.inputs.size() || !std::ranges::all_of(model.inputs, is_given))
    throw Error(SourcePosition::Of(at),
                "the imported network needs a layer for each of " + proto::DescribeInputs(model.inputs));
  for (const NamedInput& input : model.inputs) {
    const Layer& layer = layers.at(input.name);
    internal::CheckInGraph(layers.begin()->second.graph(), layer, at);
    if (const auto dims = layer.dims(); dims && dims->size() > 1 && !proto::FitsDims(*dims, input.dims)) {
      throw Error(SourcePosition::Of(at), absl::StrCat("the imported network needs ", DescribeDims(input.dims), " as ",
                                                       Quoted(input.name), ", but got ", DescribeDims(*dims)));
    }
  }
}

}  // namespace

std::map<std::string, Layer> NamedInputs(const Graph& graph, const std::vector<NamedInput>& inputs,
                                         std::source_location at) {
  std::vector<int64_t> points = {0};
  lbann_data::Layer::Input parts;
  for (const NamedInput& input : inputs) {
    if (!ArePossibleDims(input.dims))
      throw Error(SourcePosition::Of(at), Quoted(input.name) + " cannot have the dims " + DescribeDims(input.dims));
    points.push_back(points.back() + EntryCount(input.dims));
    proto::AddPart(input, parts);
  }
  const Layer samples = Input(graph, DataField::kSamples, {.dims = proto::SampleDimsOf(inputs)}, at);
  Handles::Node(samples).message.mutable_input()->MergeFrom(parts);
  const std::vector<Layer> pieces =
      inputs.size() == 1 ? std::vector{samples} : Slice(samples, {.slice_points = points}, at);
  std::map<std::string, Layer> layers;
  for (size_t i = 0; i < inputs.size(); ++i)
    layers.emplace(inputs[i].name, Reshape(pieces[i], {.dims = inputs[i].dims}, at));
  return layers;
}

std::vector<Layer> ImportedModel::operator()(const std::map<std::string, Layer>& layers,
                                             const LayerAttributes& attributes, std::source_location at) const {
  CheckInputs(*this, layers, at);
  const Graph graph = layers.begin()->second.graph();
  const std::map<std::string, Weights> own_weights = WeightsOfImport(*this, graph, at);
  const internal::ModuleScope scope(graph, {.origin = "", .automatic_names = true, .attributes = attributes});
  std::map<std::string, Layer> made;
  size_t next_input = 0;
  for (const lbann_data::Layer& message : DocumentOf(experiment).root.model().layer()) {
    // The experiment starts with the samples, their slice if they have parts, and a reshape for each part.
    const bool reads_samples =
        message.has_input() || (message.parents_size() == 1 && !made.contains(message.parents(0)));
    if (reads_samples && !message.has_reshape()) continue;
    std::vector<Layer> parents;
    for (const std::string& name : message.parents())
      parents.push_back(reads_samples ? layers.at(inputs[next_input++].name) : made.at(name));
    LayerOptions options = {.name = message.name()};
    for (const std::string& name : message.weights()) options.weights.push_back(own_weights.at(name));
    const Layer layer =
        internal::BuildLayer(graph, {proto::Child(message, *proto::ChosenField(message)), at}, parents, options);
    const internal::LayerNode* source = parents.empty() ? nullptr : &Handles::Node(parents[0]);
    if (source != nullptr && !reads_samples && source->outputs.size() > 1)
      Handles::Node(layer).outputs = {source->outputs[source->children.size() - 1]};
    if (reads_samples) Handles::Node(layer).outputs = {inputs[next_input - 1].dims};
    made.emplace(message.name(), layer);
  }
  std::vector<Layer> results;
  results.reserve(outputs.size());
  for (const std::string& name : outputs) results.push_back(made.at(name));
  return results;
}

}  // namespace weft

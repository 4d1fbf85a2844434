// The external layer: the layers that a C++ program defined for it are lowered in its place.

#include "compiler/model/layers/external.h"

#include "base/spelling.h"
#include "compiler/model/layers/marks.h"

namespace weft::compiler {

const ExternalBody& ExternalDefinition::BodyFor(const ExternalUse& use) {
  Key key = {use.name, {}};
  for (const KnownTensor& input : use.inputs) key.second.push_back(input.dims);
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<ExternalBody>& body = bodies_[key];
  if (!body) body = build_(use);
  return *body;
}

namespace {

ExternalDefinition& FindDefinition(const std::string& layer_name, const LayerScope& scope) {
  std::vector<std::string> defined;
  for (const auto& [name, definition] : scope.model().externals->by_layer_name) {
    if (name == layer_name) return *definition;
    defined.push_back(name);
  }
  const std::string quoted = Quoted(layer_name);
  throw scope
      .FailAt("layer_name", absl::StrCat("cannot run: nothing defines ", quoted, ", and weft loads no LBANN plugin"))
      .Hint(SuggestName(layer_name, defined))
      .Hint(absl::StrCat("in a C++ program, train weft::DefineExternal(experiment, ", quoted,
                         ", function); see <weft/external.h>"));
}

ExternalUse UseOf(const LayerSite& site) {
  ExternalUse use = {site.message, site.name, {}, {}};
  for (const LayerInput& input : site.inputs) {
    const ir::Dims dims = SampleDims(input.value);
    use.inputs.push_back({{dims.begin(), dims.end()}, input.source, input.position});
  }
  for (const DeclaredWeights& weights : site.weights) use.weights.push_back(weights.name);
  return use;
}

// The body's weights as the whole model knows them, by the names that they have in the body.
std::map<std::string, DeclaredWeights> AdoptWeights(const ExternalBody& body, const LayerGraph& graph,
                                                    const LayerScope& scope) {
  std::map<std::string, DeclaredWeights> adopted;
  for (size_t i = 0; i < body.weights.size(); ++i) adopted[body.weights[i]] = scope.site().weights[i];
  for (const auto& [message, name] : graph.weights()) {
    if (adopted.contains(name)) continue;
    adopted[name] = {message, scope.model().weights.TakeName(absl::StrCat(scope.site().name, "_", name))};
  }
  return adopted;
}

ir::Value LowerBody(const ExternalBody& body, const LayerScope& scope) {
  const ModelContext& outer = scope.model();
  const proto::SourceMap& sources = body.document.sources;
  const ModelContext model = {outer.program,
                              outer.weights,
                              sources,
                              outer.data,
                              outer.mode,
                              outer.warnings,
                              nullptr,
                              outer.mesh,
                              outer.batch_size,
                              outer.graph,
                              outer.holds_statistics,
                              outer.ranks_per_sample};
  const LayerGraph graph(body.document.root.model(), sources, outer.warnings);
  const std::map<std::string, DeclaredWeights> weights = AdoptWeights(body, graph, scope);

  std::vector<Outputs> outputs(graph.nodes().size(), ir::Value());
  const auto find = [&](const std::string& name) { return graph.Find(name, {}, "a part of an external layer"); };
  for (int i = 0; i < scope.input_count(); ++i) outputs[find(body.inputs[i])] = scope.Input(i);
  for (const int layer : graph.order()) {
    const LayerNode& node = graph.nodes()[layer];
    if (!node.message->has_input()) {
      LayerSite site = SiteInGraph(graph, layer, outputs, sources);
      site.name = absl::StrCat(scope.site().name, "_", node.name);
      for (DeclaredWeights& each : site.weights) each = weights.at(each.name);
      CheckLayer(site, sources);
      outputs[layer] = LowerLayer(site, model);
    }
    MarkForDerivatives(graph, layer, sources, outputs[layer]);
  }
  return outputs[find(body.output)].values[0];
}

WEFT_LAYER(External)(const auto& params, LayerScope& scope) {
  if (params.layer_name().empty()) throw scope.Fail("needs a layer_name");
  scope.HandOverWeights();
  if (scope.model().externals == nullptr) return ir::Value();
  ExternalDefinition& definition = FindDefinition(params.layer_name(), scope);
  try {
    return LowerBody(definition.BodyFor(UseOf(scope.site())), scope);
  } catch (Error& error) {
    const LayerSite& site = scope.site();
    throw std::move(error).Note(scope.model().sources.Of(site.message),
                                "this is in the definition of " + DescribeLayer(site.message, site.name));
  }
}

}  // namespace
}  // namespace weft::compiler

#include "weft/layer.h"

#include "graph/build_layer.h"
#include "graph/graph_state.h"

namespace weft {

using internal::Handles;

std::string Layer::name() const { return Handles::Node(*this).message.name(); }

std::optional<std::vector<int64_t>> Layer::dims() const {
  const auto& outputs = Handles::Node(*this).outputs;
  return outputs.size() == 1 ? std::optional(outputs.front()) : std::nullopt;
}

std::vector<Layer> Layer::parents() const { return Handles::MakeAll<Layer>(graph_, Handles::Node(*this).parents); }

std::vector<Layer> Layer::children() const { return Handles::MakeAll<Layer>(graph_, Handles::Node(*this).children); }

std::vector<Weights> Layer::weights() const { return Handles::MakeAll<Weights>(graph_, Handles::Node(*this).weights); }

std::optional<Layer> Layer::hint_layer() const {
  const std::optional<int> hint = Handles::Node(*this).hint;
  return hint ? std::optional(Layer(*hint, graph_)) : std::nullopt;
}

LayerAttributes& Layer::attributes() const { return Handles::Node(*this).attributes; }

void Layer::set_name(const std::string& name, std::source_location at) const {
  Handles::State(graph_).layer_names.Assign({name, false}, *Handles::Node(*this).message.mutable_name(), at);
}

void Layer::add_parent(Layer parent, std::source_location at) const {
  internal::CheckInGraph(graph_, parent, at);
  internal::AddParent(*this, parent, at);
  Handles::State(graph_).ForgetDims(id_);
}

void Layer::add_child(Layer child, std::source_location at) const { child.add_parent(*this, at); }

void Layer::add_weights(Weights weights, std::source_location at) const {
  internal::CheckInGraph(graph_, weights, at);
  Handles::Node(*this).weights.push_back(Handles::Id(weights));
}

}  // namespace weft

#include "weft/weights.h"

#include "graph/draft.h"
#include "graph/graph_state.h"

namespace weft {

using internal::Handles;

Weights::Weights(const Graph& graph, const WeightsOptions& options, std::source_location at)
    : graph_(graph), id_(static_cast<int>(Handles::State(graph).weights.size())) {
  internal::GraphState& state = Handles::State(graph);
  const internal::Name name = state.ChooseName(options.name, "weights");
  state.weights_names.CheckAvailable(name, at);

  internal::WeightsNode& node = state.weights.emplace_back();
  node.at = at;
  state.weights_names.Assign(name, *node.message.mutable_name(), at);
  internal::CompleteInitializer(*this, options.initializer);
  if (const auto* draft = DraftOf(options.optimizer)) draft->CopyTo(*node.message.mutable_optimizer());
  node.message.set_datatype(static_cast<lbann_data::DataType>(options.datatype));
  node.message.set_sharded(options.sharded);
  node.message.set_inputs_first(options.inputs_first);
  node.message.set_sharding_strategy(static_cast<lbann_data::ShardingStrategy>(options.sharding_strategy));
}

void internal::CompleteInitializer(const Weights& weights, const Initializer& initializer) {
  lbann_data::Weights& message = Handles::Node(weights).message;
  const Draft* draft = DraftOf(initializer);
  if (draft != nullptr && !message.has_initializer()) draft->CopyTo(*message.mutable_initializer());
}

std::string Weights::name() const { return Handles::Node(*this).message.name(); }

}  // namespace weft

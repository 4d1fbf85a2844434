#include "graph/module_scope.h"

#include <utility>

#include "graph/graph_state.h"

namespace weft::internal {

ModuleScope::ModuleScope(Graph graph, ModuleContext context) : graph_(std::move(graph)), context_(std::move(context)) {
  Handles::State(graph_).current_module = &context_;
}

ModuleScope::~ModuleScope() { Handles::State(graph_).current_module = nullptr; }

void RenameIfAutomatic(Layer layer, const std::string& name, bool automatic, std::source_location at) {
  NameTable& names = Handles::State(layer.graph()).layer_names;
  std::string& holder = *Handles::Node(layer).message.mutable_name();
  if (names.IsAutomatic(holder)) names.Assign({name, automatic}, holder, at);
}

int NextCount(const Graph& graph, const std::string& key) { return Handles::State(graph).Count(key); }

}  // namespace weft::internal

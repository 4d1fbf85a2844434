#include "graph/graph_state.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

namespace weft {

Graph::Graph() : state_(std::make_shared<internal::GraphState>()) {}

namespace internal {

bool GraphState::Connect(int parent, int child) {
  if (!edges_.emplace(parent, child).second) return false;
  layers[parent].children.push_back(child);
  layers[child].parents.push_back(parent);
  return true;
}

void GraphState::ForgetDims(int id) {
  for (std::vector<int> pending = {id}; !pending.empty();) {
    LayerNode& node = layers[pending.back()];
    pending.pop_back();
    if (node.outputs.empty()) continue;  // Its descendants' dims are unknown already.
    node.outputs.clear();
    pending.insert(pending.end(), node.children.begin(), node.children.end());
    pending.insert(pending.end(), node.hinted.begin(), node.hinted.end());
  }
}

Name GraphState::ChooseName(const std::string& requested, const std::string& stem) {
  if (!requested.empty()) return {requested, current_module != nullptr && current_module->automatic_names};
  return {absl::StrCat(stem, absl::ascii_isdigit(stem.back()) ? "_" : "", Count(stem)), true};
}

}  // namespace internal
}  // namespace weft

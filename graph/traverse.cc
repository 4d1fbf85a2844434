#include <absl/strings/str_cat.h>

#include <algorithm>
#include <span>

#include "base/spelling.h"
#include "compiler/model/layers/infer_dims.h"
#include "graph/graph_state.h"
#include "weft/layer.h"

namespace weft {
namespace {

using internal::GraphState;
using internal::Handles;
using internal::LayerNode;

// The ids, in ascending order, of the layers that edges and hints lead to from `roots`.
std::vector<int> FindConnected(const GraphState& state, const std::vector<Layer>& roots) {
  std::vector<bool> seen(state.layers.size());
  std::vector<int> found;
  const auto visit = [&](int id) {
    if (!seen[id]) found.push_back(id);
    seen[id] = true;
  };
  for (const Layer& root : roots) visit(Handles::Id(root));
  for (size_t next = 0; next < found.size();) {
    const LayerNode& node = state.layers[found[next++]];
    std::ranges::for_each(node.parents, visit);
    std::ranges::for_each(node.children, visit);
    if (node.hint) visit(*node.hint);
  }
  std::ranges::sort(found);
  return found;
}

// A layer on the path of the depth-first search.
struct Frame {
  int id;
  size_t inputs_done = 0;
};

// Counts the hint as an input, after the parents.
std::optional<int> NthInput(const LayerNode& node, size_t n) {
  if (n < node.parents.size()) return node.parents[n];
  return n == node.parents.size() ? node.hint : std::nullopt;
}

// Each layer of `cycle` reads the next, and the last reads the first.
Error CycleError(const GraphState& state, std::span<const Frame> cycle) {
  constexpr size_t kMaxNames = 12;
  const LayerNode& first = state.layers[cycle.front().id];
  std::string path = Quoted(first.message.name());
  for (size_t n = 1; n <= cycle.size(); ++n) {
    if (n < kMaxNames || n + 1 >= cycle.size()) {
      absl::StrAppend(&path, " -> ", Quoted(state.layers[cycle[cycle.size() - n].id].message.name()));
    } else if (n == kMaxNames) {
      absl::StrAppend(&path, " -> (", cycle.size() - kMaxNames - 1, " more)");
    }
  }
  return Error(SourcePosition::Of(first.at),
               absl::StrCat(compiler::DescribeLayer(first.message), " depends on itself through the cycle ", path))
      .Hint("remove one of these edges; a recurrence is unrolled, with new layers for each step");
}

}  // namespace

std::vector<Layer> Traverse(const std::vector<Layer>& roots, std::source_location at) {
  if (roots.empty()) return {};
  const Graph graph = roots.front().graph();
  for (const Layer& root : roots) internal::CheckInGraph(graph, root, at);
  const GraphState& state = Handles::State(graph);

  enum class Mark : char { kNew, kOnPath, kDone };
  std::vector<Mark> marks(state.layers.size(), Mark::kNew);
  std::vector<Frame> path;
  std::vector<int> order;
  const auto enter = [&](int id) {
    if (marks[id] == Mark::kOnPath) throw CycleError(state, {std::ranges::find(path, id, &Frame::id), path.end()});
    if (marks[id] == Mark::kDone) return;
    marks[id] = Mark::kOnPath;
    path.push_back({id});
  };
  for (const int start : FindConnected(state, roots)) {
    enter(start);
    while (!path.empty()) {
      Frame& top = path.back();
      if (const std::optional<int> input = NthInput(state.layers[top.id], top.inputs_done++)) {
        enter(*input);
      } else {
        marks[top.id] = Mark::kDone;
        order.push_back(top.id);
        path.pop_back();
      }
    }
  }
  return Handles::MakeAll<Layer>(graph, order);
}

}  // namespace weft

#include "compiler/model/layers/marks.h"

#include <absl/container/flat_hash_set.h>

#include "base/spelling.h"
#include "compiler/autodiff/excerpt.h"

namespace weft::compiler {
namespace {

// Breadth first, since the two are usually close, whatever lies before them.
bool FollowsFrom(const LayerGraph& graph, int later, int earlier) {
  absl::flat_hash_set<int> seen = {later};
  for (std::deque pending = {later}; !pending.empty(); pending.pop_front()) {
    for (const int parent : graph.nodes()[pending.front()].parents) {
      if (parent == earlier) return true;
      if (seen.insert(parent).second) pending.push_back(parent);
    }
  }
  return false;
}

void CheckDerivative(const LayerGraph& graph, const LayerNode& node, bool is_by_piece,
                     const proto::SourceMap& sources) {
  const int y = node.parents[0], x = node.parents[kParentDifferentiatedBy];
  if (!is_by_piece && FollowsFrom(graph, y, x)) return;
  const LayerNode &of = graph.nodes()[y], &by = graph.nodes()[x];
  throw LayerError(sources.Of(*node.message), *node.message, node.name,
                   absl::StrCat("differentiates ", Quoted(of.name), " by ", is_by_piece ? "a piece of " : "",
                                Quoted(by.name), ", which it is not computed from"))
      .Note(sources.Of(*by.message), "this is " + DescribeLayer(*by.message, by.name))
      .Hint(is_by_piece
                ? "each child gets a piece of its own: pass one through an identity layer, and use that for both"
            : FollowsFrom(graph, x, y)
                ? "the later layer comes first: swap the parents"
                : "differentiate by the layer that the network takes, and slice the derivative afterwards");
}

}  // namespace

bool IsDerivative(const lbann_data::Layer& layer) {
  return layer.has_gradient() || layer.has_directional_derivative() || layer.has_jacobian() || layer.has_divergence() ||
         layer.has_laplacian();
}

std::optional<Obstacle> ObstacleToDerivatives(const ir::Instruction& instruction, const lbann_data::Layer& layer) {
  if (ir::IsParallelScan(instruction.opcode))
    return Obstacle{"is solved in parallel in time", "leave out its parallel_in_time"};
  if (instruction.Is(ir::ScalarOp::kStopGradient) && layer.has_unpooling())
    return Obstacle{"has overlapping windows, and so a gradient that is no derivative",
                    "make the stride as large as the window"};
  return std::nullopt;
}

void MarkForDerivatives(const LayerGraph& graph, int layer, const proto::SourceMap& sources, Outputs& outputs) {
  bool is_needed = false;
  for (const int child : graph.nodes()[layer].children) {
    const LayerNode& node = graph.nodes()[child];
    if (!IsDerivative(*node.message) || node.parents.size() <= kParentDifferentiatedBy ||
        node.parents[kParentDifferentiatedBy] != layer)
      continue;
    CheckDerivative(graph, node, outputs.is_per_child, sources);
    is_needed = true;
  }
  if (is_needed && outputs.values[0]) outputs.values[0] = Mark(outputs.values[0]);
}

}  // namespace weft::compiler

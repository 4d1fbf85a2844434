#include "compiler/plan/recipes.h"

#include <algorithm>

namespace weft::compiler {
namespace {

bool WritesAny(const Step& step, const std::set<int>& buffers) {
  bool writes = false;
  ForEachBuffer(step,
                [&](int buffer, bool is_written) { writes = writes || (is_written && buffers.contains(buffer)); });
  return writes;
}

// Only reductions and products need columns. Returns false if the rest writes both rows and entries.
bool DropIdleColumns(Nest& nest) {
  const auto has = [&](auto test) { return std::ranges::any_of(nest.nodes, test); };
  if (!nest.products.empty() || has([](const Node& node) { return node.kind == Node::Kind::kReduce; })) return true;
  if (has([](const Node& node) { return !node.per_row; })) {
    if (has([](const Node& node) { return node.per_row && node.IsWritten(); })) return false;
    nest.rows = ir::Joined(nest.rows, nest.columns);
  }
  nest.columns.clear();
  for (Node& node : nest.nodes) {
    node.per_row = true;
    if (node.HasView()) node.view = node.view.Transpose(ir::AxisRange(0, static_cast<int>(nest.rows.size())));
  }
  return true;
}

// Cuts a step down to what these buffers need. Returns false if it cannot be run again.
bool CutDown(Step& step, const std::set<int>& needed) {
  step.after.clear();
  if (auto* kernel = std::get_if<Kernel>(&step.work)) {
    for (Nest& nest : kernel->nests)
      nest = KeepingWrites(nest, [&](int write) { return needed.contains(nest.nodes[write].view.buffer); });
    std::erase_if(kernel->nests, [](const Nest& nest) { return nest.nodes.empty(); });
    return std::ranges::all_of(kernel->nests, DropIdleColumns);
  }
  auto* loop = std::get_if<Loop>(&step.work);
  if (loop == nullptr) return !step.IsCollective();
  if (!loop->carried.empty() || loop->lanes.count > 0) return false;
  std::erase_if(loop->body, [&](const Step& inner) { return !WritesAny(inner, needed); });
  for (int i = 0; i < std::ssize(loop->body); ++i) {
    if (!CutDown(loop->body[i], needed)) return false;
    if (i > 0) loop->body[i].after = {i - 1};
  }
  return true;
}

}  // namespace

std::optional<Recipe> RecipeFor(std::set<int> wanted, const std::vector<Step>& steps,
                                const std::vector<BufferUses>& uses, const std::vector<Buffer>& buffers) {
  while (true) {
    Recipe recipe = {{}, wanted};
    std::set<int> places;
    for (const int buffer : wanted) {
      if (buffers[buffer].kind != Buffer::Kind::kArena) return std::nullopt;
      places.insert(uses[buffer].writers.begin(), uses[buffer].writers.end());
    }
    for (const int place : places) {
      if (!CutDown(recipe.steps.emplace_back(steps[place]), recipe.outputs)) return std::nullopt;
      ForEachBuffer(recipe.steps.back(), [&](int buffer, bool is_written) {
        if (is_written || recipe.outputs.contains(buffer)) return;
        if (std::ranges::binary_search(uses[buffer].writers, place)) wanted.insert(buffer);
        recipe.readings.emplace_back(buffer, place);
      });
    }
    if (wanted.size() == recipe.outputs.size()) return recipe;
  }
}

void RenameBuffers(Step& step, absl::FunctionRef<int(int, bool)> new_name) {
  const auto rename = [&](int& buffer, bool is_written) {
    if (buffer >= 0) buffer = new_name(buffer, is_written);
  };
  if (auto* loop = std::get_if<Loop>(&step.work)) {
    for (Step& inner : loop->body) RenameBuffers(inner, new_name);
  } else if (auto* call = std::get_if<Call>(&step.work)) {
    for (View& view : call->operands) rename(view.buffer, false);
    for (View& view : call->results) rename(view.buffer, true);
    rename(call->workspace, true);
  } else {
    for (Nest& nest : std::get<Kernel>(step.work).nests) {
      for (auto& [lhs, rhs] : nest.products) rename(lhs.buffer, false), rename(rhs.buffer, false);
      for (Node& node : nest.nodes) rename(node.view.buffer, node.IsWritten());
    }
  }
}

}  // namespace weft::compiler

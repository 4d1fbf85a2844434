#pragma once

#include <set>

#include "compiler/plan/buffer_uses.h"

namespace weft::compiler {

// How to compute some temporaries again: the steps that wrote them, cut down to just that.
struct Recipe {
  std::vector<Step> steps;
  std::set<int> outputs;                        // Those asked for, and any that a loop needs on the way.
  std::vector<std::pair<int, int>> readings{};  // Each other buffer that it reads, with the step that first did so.
};

// Nothing if that would take a collective, or a change of a variable.
std::optional<Recipe> RecipeFor(std::set<int> wanted, const std::vector<Step>& steps,
                                const std::vector<BufferUses>& uses, const std::vector<Buffer>& buffers);

// For a step that has no alternative or launch yet.
void RenameBuffers(Step& step, absl::FunctionRef<int(int buffer, bool is_written)> new_name);

}  // namespace weft::compiler

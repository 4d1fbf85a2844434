#pragma once

#include "compiler/plan/task.h"

namespace weft::compiler {

// Fuses tasks, packs neighbouring independent nests into one launch, and links the steps by their dependences.
// Collectives are chained in program order, which is the same on every rank.
std::vector<Step> Schedule(std::vector<Task> tasks, const Target& target, std::vector<Buffer>& buffers);

void SortAndDeduplicate(std::vector<int>& list);

}  // namespace weft::compiler

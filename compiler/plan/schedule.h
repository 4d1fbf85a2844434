#pragma once

#include "compiler/plan/bufferize.h"

namespace weft::compiler {

// Fuses tasks, packs neighbouring independent nests into one launch, and links the steps by their dependences.
// Collectives are chained in program order, which is the same on every rank.
std::vector<Step> Schedule(const std::vector<Task>& tasks);

void SortAndDeduplicate(std::vector<int>& list);

}  // namespace weft::compiler

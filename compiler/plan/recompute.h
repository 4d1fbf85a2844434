#pragma once

#include "compiler/plan/fuse.h"

// Two ways to move fewer bytes between the nests that fusion has found.
namespace weft::compiler {

// Lets a nest compute a value again, where its sources cost less to read than it costs to store and load. So a backward
// pass finds a normalized or activated value from the product's result alone. Returns whether the tasks changed, in
// which case they must be fused anew.
bool Recompute(std::vector<Task>& tasks, const Fusion& fusion, const Target& target, std::vector<Buffer>& buffers);

// Rounds to bf16 the activations that one nest still stores for another.
void NarrowStores(std::vector<Task>& tasks, const Fusion& fusion, std::vector<Buffer>& buffers);

}  // namespace weft::compiler

#pragma once

#include "runtime/backends/cpu/nests/nest_program.h"

namespace weft::runtime {

// Replaces each stretch of cheap actions by a machine loop, which it adds to the program, and drops the reads and
// spreads that the loops do without. `is_pass` is false for the work that is done once for each row.
std::vector<NestProgram::Action> FuseActions(const std::vector<NestProgram::Action>& actions, bool is_pass,
                                             NestProgram& program);

// Whether a machine loop can compute this applied or reduced node.
bool IsCheap(const NestProgram& program, int node);

}  // namespace weft::runtime

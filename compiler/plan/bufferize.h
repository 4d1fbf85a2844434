#pragma once

#include "compiler/plan/task.h"

namespace weft::compiler {

// Gives each value of the program a place in `buffers`. Producers write straight into their slice of a concatenation
// or a stack, and operands are copied only where a library cannot take their strides.
std::vector<Task> Bufferize(const Program& program, const Target& target, std::vector<Buffer>& buffers);

}  // namespace weft::compiler

#pragma once

#include "compiler/ir/function.h"
#include "runtime/comm/communicator.h"

namespace weft::runtime {

// A tensor's elements in row-major order, whatever its element type.
using Array = std::vector<double>;

// Runs a function that has no composites and no symbolic batch axis. It shares no indexing code with the planner, whose
// oracle it is. f32 values keep the precision of f64.
std::vector<Array> Interpret(const ir::Function& function, const std::vector<Array>& arguments,
                             const Communicator& communicator);

}  // namespace weft::runtime

#pragma once

#include <vector>

#include "compiler/ir/builder.h"

namespace weft::compiler {

struct Derivative {
  ir::Values results;
  ir::Values gradients;  // One per argument; absent where it is zero or was not wanted.
};

// Reverse mode. Emits `function` on `arguments`, then the gradients of its first result, times `seed`, with respect to
// the `wanted` arguments. It leaves dead code behind. The gradient of a rank-varying argument is each rank's own; that
// of any other is the sum over the ranks.
Derivative Differentiate(const ir::Function& function, const ir::Values& arguments, const std::vector<bool>& wanted,
                         ir::Value seed);

// The cotangents of an instruction's operands, given those of its results, of which at least one is present. The
// values belong to the function being built. Absent values are zero, and so are those past the end. Scans have their
// rule in `Differentiate`, because it also changes the forward pass.
ir::Values OperandCotangents(const ir::Instruction& instruction, const ir::Values& operands, const ir::Values& results,
                             const ir::Values& cotangents);

}  // namespace weft::compiler

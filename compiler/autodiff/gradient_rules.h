#pragma once

#include "compiler/ir/builder.h"

namespace weft::compiler {

// The cotangents of an instruction's operands, given those of its results, of which at least one is present. The
// values belong to the function being built. Absent values are zero, and so are those past the end. Scans have their
// rule in `Differentiate`, because it also changes the forward pass.
ir::Values OperandCotangents(const ir::Instruction& instruction, const ir::Values& operands, const ir::Values& results,
                             const ir::Values& cotangents);

}  // namespace weft::compiler

#pragma once

#include "compiler/ir/builder.h"

namespace weft::compiler {

// The cotangents of a composite's operands, given that of its first result.
ir::Values CompositeGradient(const ir::Instruction& composite, const ir::Values& operands, const ir::Values& results,
                             ir::Value cotangent);

}  // namespace weft::compiler

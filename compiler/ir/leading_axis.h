#pragma once

#include <optional>

#include "compiler/ir/instruction.h"

namespace weft::ir {

// The attributes of the same operation on operands that all have one more axis in front; none if it has no such form.
std::optional<Attributes> WithLeadingAxis(const Instruction& instruction);

}  // namespace weft::ir

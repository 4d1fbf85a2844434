#pragma once

#include "compiler/ir/function.h"

namespace weft::ir {

using Types = absl::InlinedVector<Type, 1>;

// The types of an instruction's results; throws `InternalError` if it is malformed. Parameters, constants, casts,
// broadcasts, reshapes and transposed convolutions and windows take what their operands leave open from `declared`.
Types InferTypes(const Function& function, const Instruction& instruction, const Type& declared);

// Checks the order of definitions and every type, in scan bodies too.
void Verify(const Function& function);

}  // namespace weft::ir

#pragma once

#include "compiler/ir/function.h"

namespace weft::compiler {

// The indices of a gather or a scatter-add, if they are one list for all slices that depends on no variable, as in an
// interpolation. Where rounding decides one, the device's may differ by 1.
std::optional<std::vector<double>> KnownIndices(const ir::Function& function, const ir::Instruction& indexing);

}  // namespace weft::compiler

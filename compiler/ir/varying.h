#pragma once

#include "compiler/ir/function.h"

namespace weft::compiler {

// Marks, by value, what has no batch axis and is each rank's own: the given parameters, the results of collectives,
// statistics over a group of ranks, and what follows from those without passing through the samples.
std::vector<bool> FindVarying(const ir::Function& function, const std::vector<bool>& varying_parameters);

}  // namespace weft::compiler

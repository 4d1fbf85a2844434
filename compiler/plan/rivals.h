#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// Where only timing can tell a generated kernel from a library, gives a step the other way as its rival: to a nest with
// products, cuBLASLt and a plain nest; to a convolution with few channels, a direct kernel.
void AddRivals(std::vector<Step>& steps, std::vector<Buffer>& buffers);

}  // namespace weft::compiler

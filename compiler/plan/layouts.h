#pragma once

#include "compiler/ir/function.h"
#include "compiler/ir/target.h"

// Which tensors are laid out [N, spatial..., C].
namespace weft::compiler {

// That is what tensor cores and the CPU's kernels want. A CPU takes the kernel and its gradient in any layout.
bool ConvolvesChannelsLast(const ir::Function& function, const ir::Instruction& convolution, const Target& target);

// By value: the tensors of such convolutions, and all that follow from them or lead to them element by element.
std::vector<bool> FindChannelsLast(const ir::Function& function, const Target& target);

}  // namespace weft::compiler

#pragma once

#include "compiler/ir/function.h"
#include "compiler/ir/target.h"

// Which work a GPU gets from generated kernels rather than from its libraries, and in what layout.
namespace weft::compiler {

// Each holds its sums in registers and in shared memory.
inline constexpr int kMostProductsInANest = 8;

// Whether a dot becomes part of a nest: any within a scan, and elsewhere a small one.
bool GeneratesProduct(const ir::Function& function, const ir::Instruction& dot, const Target& target, bool in_loop);

// Whether a convolution has too few channels to fill the libraries' tiles, so that a direct kernel may beat them.
bool HasFewChannels(const ir::ConvolutionAttr& attr, const ir::Dims& kernel);

// By value: whether it is laid out [N, spatial..., C]. That holds for the tensors of convolutions on tensor cores, and
// for all that follow from them or lead to them element by element.
std::vector<bool> FindChannelsLast(const ir::Function& function, const Target& target);

}  // namespace weft::compiler

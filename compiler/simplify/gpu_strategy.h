#pragma once

#include "compiler/ir/function.h"
#include "compiler/ir/target.h"

// Which work a GPU gets from generated kernels rather than from its libraries.
namespace weft::compiler {

// Each holds its sums in registers and in shared memory.
inline constexpr int kMostProductsInANest = 8;

// Whether a dot becomes part of a nest: a small one or a small batch of them, and within a scan any single one.
bool GeneratesProduct(const ir::Function& function, const ir::Instruction& dot, const Target& target, bool in_loop);

// Below these sizes of a result, checking and timing an epilogue costs more than it can gain. cuDNN has to compile one.
inline constexpr int64_t kLeastForProductEpilogue = 1 << 12, kLeastForConvolutionEpilogue = 1 << 14;

// Whether a convolution has too few channels to fill the libraries' tiles, so that a direct kernel may beat them.
bool HasFewChannels(const ir::ConvolutionAttr& attr, const ir::Dims& kernel);

}  // namespace weft::compiler

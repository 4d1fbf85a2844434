#include "compiler/simplify/gpu_strategy.h"

namespace weft::compiler {

using namespace ir;

bool GeneratesProduct(const Function& function, const Instruction& dot, const Target& target, bool in_loop) {
  constexpr int64_t kMostWork = 1 << 29, kDeepest = 4096, kLargestOperand = 1 << 28;
  const auto& attr = dot.attr<DotAttr>();
  const Type &lhs = function.type(dot.operands[0]), &rhs = function.type(dot.operands[1]);
  if (!target.UsesTensorCores() || lhs.dtype == DType::kF64 || !attr.lhs_batch.empty() || dot.operands.size() > 2)
    return false;
  const int64_t depth = ElementCount(Pick(lhs.dims, attr.lhs_contracted)),
                results = ElementCount(function.type(dot.result()).dims);
  if (std::max({ElementCount(lhs.dims), ElementCount(rhs.dims), results}) > kLargestOperand) return false;
  return in_loop || (depth <= kDeepest && results * depth <= kMostWork);
}

bool HasFewChannels(const ConvolutionAttr& attr, const Dims& kernel) {
  constexpr int64_t kMostChannelPairs = 128, kWidest = 7;
  return kernel.size() == 4 && attr.groups == 1 && kernel[0] * kernel[1] <= kMostChannelPairs && kernel[2] <= kWidest &&
         kernel[3] <= kWidest;
}

}  // namespace weft::compiler

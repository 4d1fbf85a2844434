#include "compiler/simplify/gpu_strategy.h"

namespace weft::compiler {

using namespace ir;

bool GeneratesProduct(const Function& function, const Instruction& dot, const Target& target, bool in_loop) {
  constexpr int64_t kMostWork = 1 << 29, kDeepest = 4096, kLargestOperand = 1 << 28;
  const auto& attr = dot.attr<DotAttr>();
  const Type &lhs = function.type(dot.operands[0]), &rhs = function.type(dot.operands[1]);
  if (!target.UsesTensorCores() || lhs.dtype == DType::kF64 || dot.operands.size() > 2) return false;
  const int64_t depth = ElementCount(Pick(lhs.dims, attr.lhs_contracted)),
                results = ElementCount(function.type(dot.result()).dims);
  if (std::max({ElementCount(lhs.dims), ElementCount(rhs.dims), results}) > kLargestOperand) return false;
  const int64_t matrices = ElementCount(Pick(lhs.dims, attr.lhs_batch));
  if (matrices == 1) return in_loop || (depth <= kDeepest && results * depth <= kMostWork);
  // A nest may store its matrices interleaved, which the library could then not do in its place.
  if (target.NeedsDisjointBatches()) return false;
  // No tile spans two matrices, so a tiny one costs as much as a whole tile.
  constexpr int64_t kSideOfTile = 16;
  const auto padded = [&](const Dims& dims) { return std::max(ElementCount(dims), kSideOfTile); };
  const int64_t entries =
      padded(Pick(lhs.dims, attr.LhsFree(lhs.rank()))) * padded(Pick(rhs.dims, attr.RhsFree(rhs.rank())));
  return depth <= kDeepest && matrices * entries * padded({depth}) <= kMostWork;
}

bool HasFewChannels(const ConvolutionAttr& attr, const Dims& kernel) {
  constexpr int64_t kMostChannelPairs = 128, kWidest = 7;
  return kernel.size() == 4 && attr.groups == 1 && kernel[0] * kernel[1] <= kMostChannelPairs && kernel[2] <= kWidest &&
         kernel[3] <= kWidest;
}

}  // namespace weft::compiler

#include "compiler/simplify/gpu_strategy.h"

#include <numeric>

namespace weft::compiler {
namespace {

using namespace ir;

// Sets of values, which only ever merge.
class Regions {
 public:
  explicit Regions(int count) : parent_(count) { std::iota(parent_.begin(), parent_.end(), 0); }

  int Of(int value) {
    while (parent_[value] != value) value = parent_[value] = parent_[parent_[value]];
    return value;
  }
  void Join(int a, int b) { parent_[Of(a)] = Of(b); }

 private:
  std::vector<int> parent_;
};

// By value: whether element-wise work alone leads from it to a variable, which is row-major.
std::vector<bool> FindUpdates(const Function& function) {
  std::vector<bool> is_update(function.value_count());
  for (const ValueId result : function.results()) is_update[result] = true;
  for (int position = function.size() - 1; position >= 0; --position) {
    const Instruction& instruction = function[position];
    if (!instruction.Is(Opcode::kElementwise) || !is_update[instruction.result()]) continue;
    for (const ValueId operand : instruction.operands)
      is_update[operand] = function.definition(operand).Is(Opcode::kElementwise);
  }
  return is_update;
}

bool WantsChannelsLast(const Function& function, const Instruction& convolution) {
  const Type& kernel =
      function.type(convolution.Is(Opcode::kConvolutionToKernel) ? convolution.result() : convolution.operands[1]);
  return kernel.dtype != DType::kF64 && !HasFewChannels(convolution.attr<ConvolutionAttr>(), kernel.dims);
}

bool KeepsLayout(Opcode opcode) {
  return IsWindow(opcode) || opcode == Opcode::kConcatenate || opcode == Opcode::kSplit;
}

}  // namespace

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

std::vector<bool> FindChannelsLast(const Function& function, const Target& target) {
  std::vector<bool> is_last(function.value_count());
  if (!target.UsesTensorCores()) return is_last;
  const int convolutions = function.value_count();  // Stands for the region of them all.
  Regions regions(convolutions + 1);
  const std::vector<bool> is_update = FindUpdates(function);
  // Any other value is a view or a variable, whose strides are already fixed.
  const auto has_own_buffer = [&](ValueId value) {
    const Instruction& source = function.definition(value);
    if (IsConvolution(source.opcode)) return WantsChannelsLast(function, source);
    return source.Is(Opcode::kElementwise) || KeepsLayout(source.opcode);
  };
  for (const Instruction& instruction : function.instructions()) {
    const Opcode opcode = instruction.opcode;
    const bool convolves = IsConvolution(opcode) && WantsChannelsLast(function, instruction);
    if (!convolves && !KeepsLayout(opcode) && (opcode != Opcode::kElementwise || is_update[instruction.result()]))
      continue;
    const int region = convolves ? convolutions : instruction.result();
    for (int i = 0; i < instruction.result_count; ++i) regions.Join(instruction.result(i), region);
    for (const ValueId operand : instruction.operands) {
      if (has_own_buffer(operand) && !is_update[operand]) regions.Join(operand, region);
    }
  }
  for (ValueId value = 0; value < convolutions; ++value) is_last[value] = regions.Of(value) == regions.Of(convolutions);
  return is_last;
}

}  // namespace weft::compiler

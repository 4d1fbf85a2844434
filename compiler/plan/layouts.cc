#include "compiler/plan/layouts.h"

#include <numeric>

#include "compiler/simplify/gpu_strategy.h"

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

ValueId KernelOf(const Instruction& convolution) {
  return convolution.Is(Opcode::kConvolutionToKernel) ? convolution.result() : convolution.operands[1];
}

bool KeepsLayout(const Function& function, const Instruction& instruction, const Target& target) {
  const Type& result = function.type(instruction.result());
  if (IsWindow(instruction.opcode)) return target.IsCuda() || result.dtype != DType::kBF16;
  if (!instruction.Is(Opcode::kReshape)) return instruction.Is(Opcode::kConcatenate) || instruction.Is(Opcode::kSplit);
  // One that only regroups the positions, as layers do that treat each channel by itself.
  const Type& operand = function.type(instruction.operands[0]);
  return !target.IsCuda() && std::min(result.rank(), operand.rank()) > 2 &&
         Pick(result.dims, {0, 1}) == Pick(operand.dims, {0, 1});
}

}  // namespace

bool ConvolvesChannelsLast(const Function& function, const Instruction& convolution, const Target& target) {
  if (!IsConvolution(convolution.opcode)) return false;
  if (!target.IsCuda()) return function.type(convolution.operands[0]).dtype != DType::kBF16;
  const Type& kernel = function.type(KernelOf(convolution));
  return target.UsesTensorCores() && kernel.dtype != DType::kF64 &&
         !HasFewChannels(convolution.attr<ConvolutionAttr>(), kernel.dims);
}

std::vector<bool> FindChannelsLast(const Function& function, const Target& target) {
  std::vector<bool> is_last(function.value_count());
  if (!function.HasAny(IsConvolution)) return is_last;
  const int convolutions = function.value_count();  // Stands for the region of them all.
  Regions regions(convolutions + 1);
  const std::vector<bool> is_update = FindUpdates(function);
  const auto leaves_alone = [&](const Instruction& instruction, ValueId value) {
    return !target.IsCuda() && IsConvolution(instruction.opcode) && value == KernelOf(instruction);
  };
  // Any other value is a view or a variable, whose strides are already fixed.
  const auto has_own_buffer = [&](ValueId value) {
    const Instruction& source = function.definition(value);
    if (ConvolvesChannelsLast(function, source, target)) return !leaves_alone(source, value);
    return source.Is(Opcode::kElementwise) || KeepsLayout(function, source, target);
  };
  for (const Instruction& instruction : function.instructions()) {
    const bool convolves = ConvolvesChannelsLast(function, instruction, target);
    const bool is_elementwise = instruction.Is(Opcode::kElementwise) && !is_update[instruction.result()];
    if (!convolves && !is_elementwise && (instruction.result_count == 0 || !KeepsLayout(function, instruction, target)))
      continue;
    const int region = convolves ? convolutions : instruction.result();
    for (int i = 0; i < instruction.result_count; ++i) {
      if (!leaves_alone(instruction, instruction.result(i))) regions.Join(instruction.result(i), region);
    }
    for (const ValueId operand : instruction.operands) {
      if (has_own_buffer(operand) && !is_update[operand] && !leaves_alone(instruction, operand))
        regions.Join(operand, region);
    }
  }
  for (ValueId value = 0; value < convolutions; ++value) is_last[value] = regions.Of(value) == regions.Of(convolutions);
  return is_last;
}

}  // namespace weft::compiler

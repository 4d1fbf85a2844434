#include <algorithm>

#include "compiler/partition/layout_writer.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {

ir::Function PrefetchWeights(const ir::Function& function) {
  using namespace ir;
  const auto gathers_weights = [&](const Instruction& step) {
    return step.Is(Opcode::kReshard) && function.definition(step.operands[0]).Is(Opcode::kParameter) &&
           function.layout(step.operands[0]).IsSharded() && !BatchAxis(function.type(step.result()).dims);
  };
  if (std::ranges::none_of(function.instructions(), gathers_weights)) return function;
  std::vector<std::vector<int>> ahead_of(function.size());
  for (int position = 0, product = -1; position < function.size(); ++position) {
    const Instruction& instruction = function[position];
    if (IsProduct(instruction.opcode) || HasBody(instruction.opcode)) product = position;
    const bool moves = gathers_weights(instruction) && function.position(instruction.operands[0]) < product;
    if (moves) ahead_of[product].push_back(position);
  }
  LayoutWriter writer(function);
  for (int position = 0; position < function.size(); ++position) {
    for (const int gather : ahead_of[position]) writer.Copy(function[gather]);
    if (writer[function[position].result()] < 0) writer.Copy(function[position]);
  }
  return writer.Finish();
}

}  // namespace weft::compiler

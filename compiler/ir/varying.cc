#include <algorithm>

#include "compiler/ir/collectives.h"

namespace weft::ir {
namespace {

bool StartsToVary(const Instruction& instruction) {
  if (const auto* reduce = instruction.attributes.Find<ReduceAttr>()) return reduce->rank_group != kAllRanks;
  if (const auto* group = instruction.attributes.Find<GroupAttr>()) return group->rank_group != kAllRanks;
  return IsCollective(instruction.opcode) || instruction.Is(Opcode::kAsVarying);
}

void MarkScan(const Instruction& instruction, std::vector<bool>& varies) {
  const auto& scan = instruction.attr<ScanAttr>();
  std::vector<bool> parameters, inner;
  for (const ValueId operand : instruction.operands) parameters.push_back(varies[operand]);
  for (bool has_spread = true; has_spread;) {
    inner = FindVarying(*scan.body, parameters);
    has_spread = false;
    for (int i = 0; i < scan.carried; ++i) {
      if (inner[scan.body->results()[i]] && !parameters[i]) parameters[i] = has_spread = true;
    }
  }
  for (int i = 0; i < instruction.result_count; ++i)
    varies[instruction.result(i)] = i < scan.carried ? parameters[i] : inner[scan.body->results()[i]];
}

}  // namespace

std::vector<bool> FindVarying(const Function& function, const std::vector<bool>& varying_parameters) {
  std::vector<bool> varies(function.value_count());
  for (size_t i = 0; i < varying_parameters.size(); ++i) varies[function.parameters()[i]] = varying_parameters[i];
  const auto has_batch = [&](ValueId value) { return BatchAxis(function.type(value).dims).has_value(); };
  for (const Instruction& instruction : function.instructions()) {
    if (instruction.Is(Opcode::kScan)) {
      MarkScan(instruction, varies);
      continue;
    }
    const bool inherits = !instruction.Is(Opcode::kAsPartial) &&
                          std::ranges::any_of(instruction.operands, [&](ValueId x) -> bool { return varies[x]; }) &&
                          std::ranges::none_of(instruction.operands, has_batch);
    if (!inherits && !StartsToVary(instruction)) continue;
    for (int i = 0; i < instruction.result_count; ++i)
      varies[instruction.result(i)] = !has_batch(instruction.result(i));
  }
  return varies;
}

}  // namespace weft::ir

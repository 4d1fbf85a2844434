#include "compiler/ir/function.h"

#include <algorithm>

namespace weft::ir {

std::optional<double> Function::splat(ValueId value) const {
  const auto* constant = definition(value).attributes.Find<ConstantAttr>();
  if (constant == nullptr || constant->values.size() != 1) return std::nullopt;
  return constant->values[0];
}

bool Function::HasAny(bool (*is_of_kind)(Opcode)) const {
  return std::ranges::any_of(AllOpcodes(),
                             [&](const OpcodeInfo& info) { return is_of_kind(info.opcode) && Has(info.opcode); });
}

Function::Code& Function::Own() {
  if (code_.use_count() > 1) code_ = std::make_shared<Code>(*code_);
  return *code_;
}

const Instruction& Function::Append(Opcode opcode, std::span<const ValueId> operands, const Attributes& attributes,
                                    int origin, std::span<const Type> result_types) {
  Code& code = Own();
  const ValueId first_result = value_count();
  for (const Type& type : result_types) code.values.emplace_back(type, Layout{}, size());
  if (opcode == Opcode::kParameter) code.parameters.push_back(first_result);
  code.opcodes |= uint64_t{1} << static_cast<int>(opcode);
  return code.instructions.emplace_back(opcode, ValueIds(operands.begin(), operands.end()), attributes, first_result,
                                        static_cast<int>(result_types.size()), origin);
}

Users UsersOf(const Function& function) {
  Users users(function.value_count());
  for (int position = 0; position < function.size(); ++position) {
    for (const ValueId operand : function[position].operands) users[operand].push_back(position);
  }
  for (const ValueId result : function.results()) users[result].push_back(function.size());
  return users;
}

bool AreCongruent(const Function& function, const Instruction& a, const Instruction& b) {
  const auto same_type = [&](ValueId x, ValueId y) { return function.type(x) == function.type(y); };
  return a.opcode == b.opcode && a.attributes == b.attributes && same_type(a.result(), b.result()) &&
         std::ranges::equal(a.operands, b.operands, same_type);
}

std::vector<bool> Dependents(const Function& function, std::span<const ValueId> values) {
  std::vector<bool> depends(function.size());
  for (const ValueId value : values) depends[function.position(value)] = true;
  for (int position = 0; position < function.size(); ++position) {
    const auto is_dependent = [&](ValueId operand) { return depends[function.position(operand)]; };
    if (std::ranges::any_of(function[position].operands, is_dependent)) depends[position] = true;
  }
  return depends;
}

}  // namespace weft::ir

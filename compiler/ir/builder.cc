#include "compiler/ir/builder.h"

#include <absl/hash/hash.h>

#include "base/check.h"
#include "compiler/ir/verify.h"

namespace weft::ir {
namespace {

size_t HashOf(Opcode opcode, std::span<const ValueId> operands, const Attributes& attributes,
              const Type& first_result) {
  size_t hash = absl::HashOf(opcode, absl::MakeConstSpan(operands), first_result.dtype, first_result.dims);
  const auto mix = [&](const char*, const auto& field) { hash = absl::HashOf(hash, field); };
  std::visit([&](const auto& attr) { attr.Fields(attr, mix); }, attributes.variant());
  if (const auto* scalar = attributes.Find<ScalarAttr>()) mix("op", scalar->op);
  return hash;
}

}  // namespace

Values Value::operands() const {
  Values values;
  for (const ValueId operand : definition().operands) values.emplace_back(*builder_, operand);
  return values;
}

Values Builder::Emit(Opcode opcode, const Values& operands, Attributes attributes, const Type& declared) {
  Instruction instruction{.opcode = opcode, .operands = {}, .attributes = std::move(attributes), .origin = origin_};
  for (const Value operand : operands) {
    Check(operand && &operand.builder() == this, "an operand is absent or belongs to another function");
    instruction.operands.push_back(operand.id());
  }
  return Append(opcode, instruction.operands, instruction.attributes, InferTypes(function_, instruction, declared));
}

Values Builder::EmitLike(const Function& source, const Instruction& instruction, const Values& operands) {
  origin_ = instruction.origin;
  // Most copies have operands of the same types as before, and so need no new check.
  ValueIds ids;
  for (size_t i = 0; operands.size() == instruction.operands.size() && i < operands.size(); ++i) {
    if (operands[i] && &operands[i].builder() == this && operands[i].type() == source.type(instruction.operands[i]))
      ids.push_back(operands[i].id());
  }
  if (instruction.result_count == 1 && ids.size() == operands.size() && ids.size() == instruction.operands.size())
    return Append(instruction.opcode, ids, instruction.attributes, {&source.type(instruction.result()), 1});
  const Type declared = instruction.result_count > 0 ? source.type(instruction.result()) : Type{};
  return Emit(instruction.opcode, operands, instruction.attributes, declared);
}

Values Builder::Append(Opcode opcode, std::span<const ValueId> operands, const Attributes& attributes,
                       std::span<const Type> types) {
  const auto append = [&] {
    const Instruction& added = function_.Append(opcode, operands, attributes, origin_, types);
    for (size_t i = 0; i < types.size(); ++i) readers_.push_back({-1, -1, -1});
    return ResultsOf(added);
  };
  // Ranks must agree on their collectives, whatever else turns out to be equal on one of them.
  if (opcode == Opcode::kParameter || IsCollective(opcode) || HasBody(opcode)) return append();
  const auto is_twin = [&](const Instruction& other) {
    return other.opcode == opcode && std::ranges::equal(other.operands, operands) && other.attributes == attributes &&
           function_.type(other.result()) == types[0];
  };
  if (!operands.empty()) {
    for (int& position : readers_[std::ranges::max(operands)]) {
      if (position < 0) return position = function_.size(), append();
      if (is_twin(function_[position])) return ResultsOf(function_[position]);
    }
  }
  const auto [entry, is_new] =
      position_by_hash_.try_emplace(HashOf(opcode, operands, attributes, types[0]), function_.size());
  return !is_new && is_twin(function_[entry->second]) ? ResultsOf(function_[entry->second]) : append();
}

Values Builder::ResultsOf(const Instruction& instruction) {
  Values results;
  for (int i = 0; i < instruction.result_count; ++i) results.emplace_back(*this, instruction.result(i));
  return results;
}

Function Builder::Finish(const Values& results) {
  std::vector<ValueId> ids;
  for (const Value result : results) {
    Check(result && &result.builder() == this, "a result is absent or belongs to another function");
    ids.push_back(result.id());
  }
  function_.set_results(std::move(ids));
  return std::move(function_);
}

std::shared_ptr<const Function> Builder::FinishBody(const Values& results) {
  return std::make_shared<const Function>(Finish(results));
}

}  // namespace weft::ir

#include "compiler/ir/builder.h"

#include <absl/hash/hash.h>

#include "compiler/ir/verify.h"
#include "proto/check.h"

namespace weft::ir {
namespace {

size_t HashOf(const Instruction& instruction, const Type& first_result) {
  size_t hash = absl::HashOf(instruction.opcode, instruction.operands, first_result.dtype, first_result.dims);
  const auto mix = [&](const char*, const auto& field) { hash = absl::HashOf(hash, field); };
  std::visit([&](const auto& attr) { attr.Fields(attr, mix); }, instruction.attributes);
  if (const auto* scalar = std::get_if<ScalarAttr>(&instruction.attributes)) mix("op", scalar->op);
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
  const Types types = InferTypes(function_, instruction, declared);
  // Ranks must agree on their collectives, whatever else turns out to be equal on one of them.
  const bool is_unique = opcode == Opcode::kParameter || opcode == Opcode::kAllReduce || opcode == Opcode::kScan;
  if (!is_unique) {
    const auto [entry, is_new] = position_by_hash_.try_emplace(HashOf(instruction, types[0]), function_.size());
    if (!is_new) {
      const Instruction& twin = function_[entry->second];
      if (twin.opcode == opcode && twin.operands == instruction.operands && twin.attributes == instruction.attributes &&
          function_.type(twin.result()) == types[0]) {
        return ResultsOf(twin);
      }
    }
  }
  return ResultsOf(function_.Append(std::move(instruction), types));
}

Values Builder::EmitLike(const Function& source, const Instruction& instruction, const Values& operands) {
  origin_ = instruction.origin;
  const Type declared = instruction.result_count > 0 ? source.type(instruction.result()) : Type{};
  return Emit(instruction.opcode, operands, instruction.attributes, declared);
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

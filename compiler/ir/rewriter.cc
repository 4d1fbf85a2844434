#include "compiler/ir/rewriter.h"

#include <algorithm>

#include "base/check.h"

namespace weft::ir {

Values Rewriter::ImagesOf(std::span<const ValueId> values) const {
  Values images;
  for (const ValueId value : values) images.push_back(image_[value]);
  return images;
}

Values Rewriter::ResultsOf(const Instruction& instruction) const {
  const auto first = image_.begin() + instruction.first_result;
  return {first, first + instruction.result_count};
}

void Rewriter::Map(const Instruction& instruction, const Values& results) {
  Check(std::ssize(results) == instruction.result_count, "a replacement has the wrong number of results");
  std::ranges::copy(results, image_.begin() + instruction.first_result);
}

Values Rewriter::Clone(const Instruction& instruction, const Values& operands) const {
  return target_.EmitLike(source_, instruction, operands);
}

void Rewriter::Copy(const Instruction& instruction) { Map(instruction, Clone(instruction, Operands(instruction))); }

absl::flat_hash_map<ValueId, Value> Rewriter::CopyScanStacking(const Instruction& instruction,
                                                               const std::vector<ValueId>& values) {
  ScanAttr scan = instruction.attr<ScanAttr>();
  auto body = std::make_shared<Function>(*scan.body);
  body->set_results(Joined(body->results(), values));
  scan.body = body;
  target_.set_origin(instruction.origin);
  const Values results = target_.Emit(Opcode::kScan, Operands(instruction), scan);
  Map(instruction, Range(results, 0, instruction.result_count));
  absl::flat_hash_map<ValueId, Value> stacks;
  for (size_t i = 0; i < values.size(); ++i) stacks[values[i]] = results[instruction.result_count + i];
  return stacks;
}

void Rewriter::CopyAllButParameters() {
  for (const Instruction& instruction : source_.instructions()) {
    if (!instruction.Is(Opcode::kParameter)) Copy(instruction);
  }
}

Function Rewrite(const Function& function, Rule rule) {
  Builder builder;
  Rewriter rewriter(function, builder);
  for (const Instruction& instruction : function.instructions()) {
    builder.set_origin(instruction.origin);
    if (const std::optional<Values> replacement = rule(instruction, rewriter)) {
      rewriter.Map(instruction, *replacement);
    } else {
      rewriter.Copy(instruction);
    }
  }
  return builder.Finish(rewriter.Results());
}

Function RewriteWhere(const Function& function, absl::FunctionRef<bool(const Instruction&)> applies, Rule rule) {
  if (std::ranges::none_of(function.instructions(), applies)) return function;
  return Rewrite(function, [&](const Instruction& instruction, Rewriter& rewriter) {
    return applies(instruction) ? rule(instruction, rewriter) : std::nullopt;
  });
}

Function RewriteBodies(const Function& function, absl::FunctionRef<Function(const Function&)> pass) {
  if (!function.Has(Opcode::kScan)) return function;
  return Rewrite(function, [&](const Instruction& instruction, Rewriter& rewriter) -> std::optional<Values> {
    if (!instruction.Is(Opcode::kScan)) return std::nullopt;
    ScanAttr scan = instruction.attr<ScanAttr>();
    scan.body = std::make_shared<const Function>(pass(RewriteBodies(*scan.body, pass)));
    return rewriter.target().Emit(Opcode::kScan, rewriter.Operands(instruction), scan);
  });
}

}  // namespace weft::ir

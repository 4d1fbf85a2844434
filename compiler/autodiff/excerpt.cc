#include "compiler/autodiff/excerpt.h"

#include <absl/container/flat_hash_set.h>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// A derivative repeats part of the forward pass, marks included, and all copies of a mark stand for one value.
bool HasMarkOf(Value x, const Instruction& instruction) {
  return instruction.Is(ScalarOp::kMark) && instruction.operands[1] == x.definition().operands[1];
}

// The positions of the instructions that y needs, back to x, ascending.
std::vector<int> PositionsUpTo(Value y, Value x) {
  const Function& function = y.builder().function();
  absl::flat_hash_set<int> seen;
  for (std::vector pending = {y.id()}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value < x.id() || !seen.insert(function.position(value)).second) continue;
    const Instruction& instruction = function.definition(value);
    if (!HasMarkOf(x, instruction))
      pending.insert(pending.end(), instruction.operands.begin(), instruction.operands.end());
  }
  std::vector<int> positions(seen.begin(), seen.end());
  std::ranges::sort(positions);
  return positions;
}

}  // namespace

Value Mark(Value x) { return Apply(ScalarOp::kMark, {x, static_cast<double>(x.builder().function().size())}); }

Value Unmarked(Value x) {
  while (x && x.definition().Is(ScalarOp::kMark)) x = x.operand(0);
  return x;
}

Function RemoveMarks(const Function& function) {
  return RewriteWhere(
      function, [](const Instruction& instruction) { return instruction.Is(ScalarOp::kMark); },
      [](const Instruction& mark, Rewriter& rewriter) { return Values{rewriter[mark.operands[0]]}; });
}

Excerpt Between(Value x, Value y) {
  const Function& whole = x.builder().function();
  Builder builder;
  Values arguments = {x};
  const Value input = builder.Parameter(x.type());
  absl::flat_hash_map<ValueId, Value> dependent, captured;
  const auto image = [&](ValueId value) {
    if (const auto found = dependent.find(value); found != dependent.end()) return found->second;
    if (const auto number = whole.splat(value)) return builder.Constant(whole.type(value), *number);
    Value& parameter = captured[value];
    if (!parameter) parameter = builder.Parameter(arguments.emplace_back(x.builder(), value).type());
    return parameter;
  };
  for (const int position : PositionsUpTo(y, x)) {
    const Instruction& instruction = whole[position];
    if (HasMarkOf(x, instruction)) {
      dependent[instruction.result()] = input;
    } else if (std::ranges::any_of(instruction.operands, [&](ValueId value) { return dependent.contains(value); })) {
      Values operands;
      for (const ValueId operand : instruction.operands) operands.push_back(image(operand));
      const Values results = builder.EmitLike(whole, instruction, operands);
      for (int i = 0; i < instruction.result_count; ++i) dependent[instruction.result(i)] = results[i];
    }
  }
  const Function function = builder.Finish({image(y.id())});
  return {Simplify(FormComposites(function)), std::move(arguments)};
}

Values Inline(const Function& function, const Values& arguments) {
  Builder& builder = arguments[0].builder();
  const int origin = builder.origin();
  Rewriter rewriter(function, builder);
  for (size_t i = 0; i < arguments.size(); ++i) rewriter[function.parameters()[i]] = arguments[i];
  rewriter.CopyAllButParameters();
  builder.set_origin(origin);
  return rewriter.Results();
}

}  // namespace weft::compiler

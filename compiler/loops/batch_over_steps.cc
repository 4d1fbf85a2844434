#include <algorithm>

#include "compiler/ir/rewriter.h"
#include "compiler/loops/columns.h"
#include "compiler/loops/passes.h"
#include "compiler/loops/recurrence.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Absent unless all the work behind the column can be batched.
Value TryToStack(Column column, Rewriter& rewriter) {
  const Function& function = rewriter.source();
  const auto differs = [&](ValueId value) { return function.type(value) != function.type(column[0]); };
  if (std::ssize(column) < kFewestSteps || std::ranges::any_of(column, differs)) return {};
  for (ValueId& value : column) value = rewriter[value].id();
  ColumnStacker stacker(rewriter.target());
  const Value stack = stacker.Stack(column);
  return stacker.has_concatenated() ? Value() : stack;
}

Value BatchConcatenation(const Instruction& instruction, Rewriter& rewriter) {
  const Value stack = TryToStack({instruction.operands.begin(), instruction.operands.end()}, rewriter);
  if (!stack) return {};
  Axes order = AxisRange(1, stack.rank());
  order.insert(order.begin() + instruction.axes()[0], 0);
  return Reshape(Transpose(stack, order), rewriter.source().type(instruction.result()).dims);
}

// A running sum is a chain of additions, each of which only the next one reads.
Value BatchSum(const Instruction& last, const Users& users, Rewriter& rewriter) {
  const Function& function = rewriter.source();
  const auto is_link = [&](ValueId value) {
    if (!function.definition(value).Is(ScalarOp::kAdd) || users[value].size() != 1 ||
        users[value][0] == function.size())
      return false;
    const Instruction& next = function[users[value][0]];
    return next.Is(ScalarOp::kAdd) && next.operands[0] == value;
  };
  if (is_link(last.result()) || !IsFloat(function.type(last.result()).dtype)) return {};
  Column terms = {last.operands[1]};
  ValueId rest = last.operands[0];
  for (; is_link(rest); rest = function.definition(rest).operands[0])
    terms.push_back(function.definition(rest).operands[1]);
  terms.push_back(rest);
  std::ranges::reverse(terms);
  const Value stack = TryToStack(terms, rewriter);
  return stack ? Sum(stack, {0}) : Value();
}

}  // namespace

Function BatchOverSteps(const Function& function) {
  const Users users = UsersOf(function);
  const auto collects = [&](const Instruction& step) {
    return step.Is(Opcode::kConcatenate) ||
           (step.Is(ScalarOp::kAdd) && function.definition(step.operands[0]).Is(ScalarOp::kAdd));
  };
  return RemoveDeadCode(RewriteWhere(function, collects, [&](const Instruction& instruction, Rewriter& rewriter) {
    Value batched;
    if (instruction.Is(Opcode::kConcatenate)) batched = BatchConcatenation(instruction, rewriter);
    if (instruction.Is(ScalarOp::kAdd)) batched = BatchSum(instruction, users, rewriter);
    return batched ? std::optional(Values{batched}) : std::nullopt;
  }));
}

}  // namespace weft::compiler

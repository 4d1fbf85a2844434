#include <algorithm>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/loops/passes.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Rewrites one scan. A step's increment must be a linear function of products and sums; those can take the steps as one
// more axis to contract, once their operands are stacked.
class StepSummer {
 public:
  StepSummer(const Instruction& instruction, Rewriter& outer)
      : instruction_(instruction), scan_(instruction.attr<ScanAttr>()), body_(*scan_.body), outer_(outer) {}

  Values Rewrite() {
    const Users users = UsersOf(body_);
    std::vector<std::pair<int, ValueId>> increments;
    for (int carry = 0; carry < scan_.carried; ++carry) {
      const ValueId sum = body_.parameters()[carry], next = body_.results()[carry];
      const Instruction& add = body_.definition(next);
      if (!add.Is(ScalarOp::kAdd) || add.operands[0] != sum || users[sum].size() != 1 || users[next].size() != 1)
        continue;
      if (Collect(add.operands[1], 0)) increments.emplace_back(carry, add.operands[1]);
    }

    stacks_ = outer_.CopyScanStacking(instruction_, to_stack_);
    const Values operands = outer_.Operands(instruction_);
    Values results = outer_.ResultsOf(instruction_);
    for (const auto& [carry, increment] : increments) results[carry] = operands[carry] + SumOverSteps(increment);
    return results;
  }

 private:
  static bool Contracts(const Instruction& instruction) {
    if (!instruction.Is(Opcode::kReduce)) return instruction.Is(Opcode::kDot);
    return instruction.attr<ReduceAttr>().kind == Reduction::kSum &&
           instruction.attr<ReduceAttr>().rank_group == kAllRanks;
  }

  // Whether `value` can be summed afterwards; notes what must be stacked for that.
  bool Collect(ValueId value, int depth) {
    constexpr int kDeepest = 16;
    const Instruction& instruction = body_.definition(value);
    if (Contracts(instruction)) {
      to_stack_.insert(to_stack_.end(), instruction.operands.begin(), instruction.operands.end());
      return true;
    }
    const bool is_linear = instruction.Is(ScalarOp::kAdd) || instruction.Is(ScalarOp::kSubtract) ||
                           instruction.Is(Opcode::kConcatenate) || IsView(instruction.opcode) ||
                           body_.splat(value) == 0;
    return is_linear && depth < kDeepest &&
           std::ranges::all_of(instruction.operands, [&](ValueId operand) { return Collect(operand, depth + 1); });
  }

  Value SumOverSteps(ValueId value) {
    const Instruction& instruction = body_.definition(value);
    const auto stack = [&](int operand) { return stacks_.at(instruction.operands[operand]); };
    const auto with_steps = [](const Axes& axes) { return Joined({0}, Shifted(axes, 1)); };
    Builder& builder = outer_.target();
    builder.set_origin(instruction.origin);
    if (instruction.Is(Opcode::kReduce)) return Sum(stack(0), with_steps(instruction.attr<ReduceAttr>().axes));
    if (instruction.Is(Opcode::kDot)) {
      const auto& dot = instruction.attr<DotAttr>();
      return Dot(stack(0), stack(1),
                 {with_steps(dot.lhs_contracted), with_steps(dot.rhs_contracted), Shifted(dot.lhs_batch, 1),
                  Shifted(dot.rhs_batch, 1)});
    }
    Values operands;
    for (const ValueId operand : instruction.operands) operands.push_back(SumOverSteps(operand));
    return builder.EmitLike(body_, instruction, operands)[value - instruction.result()];
  }

  const Instruction& instruction_;
  const ScanAttr& scan_;
  const Function& body_;
  Rewriter& outer_;
  std::vector<ValueId> to_stack_;
  absl::flat_hash_map<ValueId, Value> stacks_;
};

}  // namespace

Function SumAfterScans(const Function& function) {
  if (!function.Has(Opcode::kScan)) return function;
  return RemoveDeadCode(
      Rewrite(function, [](const Instruction& instruction, Rewriter& rewriter) -> std::optional<Values> {
        if (!instruction.Is(Opcode::kScan)) return std::nullopt;
        return StepSummer(instruction, rewriter).Rewrite();
      }));
}

}  // namespace weft::compiler

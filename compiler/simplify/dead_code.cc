#include <algorithm>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

bool Communicates(const Instruction& instruction) {
  return IsCollective(instruction.opcode) ||
         (instruction.Is(Opcode::kScan) && instruction.attr<ScanAttr>().body->HasAny(IsCollective));
}

class Liveness {
 public:
  Liveness(const Function& function, std::span<const ValueId> needed) : live_(function.value_count()) {
    for (const ValueId value : needed) live_[value] = true;
    for (int position = function.size() - 1; position >= 0; --position) {
      const Instruction& instruction = function[position];
      if (!Needs(instruction)) continue;
      const std::optional<Liveness> body =
          instruction.Is(Opcode::kScan) ? std::optional(OfBody(instruction)) : std::nullopt;
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        if (!body || (*body)[instruction.attr<ScanAttr>().body->parameters()[i]]) live_[instruction.operands[i]] = true;
      }
    }
  }

  bool operator[](ValueId value) const { return live_[value]; }

  bool Needs(const Instruction& instruction) const {
    for (int i = 0; i < instruction.result_count; ++i) {
      if (live_[instruction.result(i)]) return true;
    }
    return Communicates(instruction);
  }

  // A carry that one step reads must be computed by the step before. A carry's parameter stands for all of it.
  Liveness OfBody(const Instruction& instruction) const {
    const auto& scan = instruction.attr<ScanAttr>();
    const Function& body = *scan.body;
    std::vector<ValueId> needed;
    if (scan.stops_early) needed.push_back(body.parameters()[0]);
    for (int i = 0; i < instruction.result_count; ++i) {
      if (live_[instruction.result(i)]) needed.push_back(i < scan.carried ? body.parameters()[i] : body.results()[i]);
    }
    while (true) {
      Liveness inner(body, needed);
      const size_t before = needed.size();
      for (int i = 0; i < scan.carried; ++i) {
        if (inner[body.parameters()[i]] && !inner[body.results()[i]]) needed.push_back(body.results()[i]);
      }
      if (needed.size() == before) return inner;
    }
  }

 private:
  std::vector<bool> live_;
};

// Also stacks a value only once, and hands a scanned operand through instead of stacking it again.
Values PruneScan(const Instruction& instruction, const Liveness& live, Rewriter& outer) {
  const auto& scan = instruction.attr<ScanAttr>();
  const Function& body = *scan.body;
  const Liveness inner_live = live.OfBody(instruction);
  ScanBuilder pruned(outer.target(), scan.length, scan.reverse, scan.stops_early);
  Rewriter inner(body, pruned.body());
  absl::flat_hash_map<ValueId, Value> existing_stack;
  for (int i = 0; i < std::ssize(body.parameters()); ++i) {
    const ValueId parameter = body.parameters()[i];
    if (!inner_live[parameter]) continue;
    inner[parameter] = pruned.OperandLike(scan, i, outer[instruction.operands[i]]);
    if (scan.IsScanned(i)) existing_stack[parameter] = outer[instruction.operands[i]];
  }
  for (const Instruction& step : body.instructions()) {
    if (step.Is(Opcode::kParameter) || !inner_live.Needs(step)) continue;
    pruned.body().set_origin(step.origin);
    step.Is(Opcode::kScan) ? inner.Map(step, PruneScan(step, inner_live, inner)) : inner.Copy(step);
  }

  Values results(instruction.result_count), next, stacked;
  std::vector<std::pair<int, size_t>> moves;  // From an old result to a new one.
  for (int i = 0; i < instruction.result_count; ++i) {
    const ValueId result = body.results()[i];
    if (!(i < scan.carried ? inner_live[body.parameters()[i]] : live[instruction.result(i)])) continue;
    if (i < scan.carried) {
      moves.emplace_back(i, next.size());
      next.push_back(inner[result]);
    } else if (existing_stack.contains(result)) {
      results[i] = existing_stack[result];
    } else {
      const auto slot = static_cast<size_t>(std::ranges::find(stacked, inner[result]) - stacked.begin());
      if (slot == stacked.size()) stacked.push_back(inner[result]);
      moves.emplace_back(i, next.size() + slot);
    }
  }
  const Values emitted = pruned.Finish(next, stacked);
  for (const auto& [from, to] : moves) results[from] = emitted[to];
  return results;
}

}  // namespace

Function RemoveDeadCode(const Function& function) {
  const Liveness live(function, function.results());
  const auto is_dead = [&](const Instruction& instruction) {
    return !instruction.Is(Opcode::kParameter) && !live.Needs(instruction);
  };
  return RewriteWhere(
      function, [&](const Instruction& instruction) { return instruction.Is(Opcode::kScan) || is_dead(instruction); },
      [&](const Instruction& instruction, Rewriter& rewriter) {
        return is_dead(instruction) ? Values(instruction.result_count) : PruneScan(instruction, live, rewriter);
      });
}

}  // namespace weft::compiler

#include <algorithm>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/loops/passes.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// A body is a head, which needs no product, and a tail. Of T steps, the new scan does T - 1 times a tail and the next
// step's head. The first head comes before it, and the last tail after it.
class Rotation {
 public:
  Rotation(const Instruction& instruction, Rewriter& outer)
      : scan_(instruction.attr<ScanAttr>()),
        body_(*scan_.body),
        outer_(outer.target()),
        operands_(outer.Operands(instruction)) {
    std::vector<ValueId> products, state(body_.parameters().begin(), body_.parameters().begin() + scan_.carried);
    for (const Instruction& step : body_.instructions()) {
      if (step.Is(Opcode::kDot)) products.push_back(step.result());
    }
    in_tail_ = Dependents(body_, products);
    for (const ValueId product : products) {
      for (const ValueId operand : body_.definition(product).operands) {
        const ValueId source = BehindViews(operand);
        if (InTail(source) || body_.definition(source).operands.empty()) continue;
        state.push_back(source);
        has_work_before_product_ = true;
      }
    }
    FindCrossings(Dependents(body_, state));
  }

  // Ranks may differ in their products, but must agree on their collectives.
  bool Pays() const {
    return has_work_before_product_ && scan_.length > 1 && !body_.HasAny(IsCollective) && !body_.Has(Opcode::kScan);
  }

  Values Rotate() {
    Rewriter first(body_, outer_), last(body_, outer_);
    BindStep(first, scan_.reverse ? scan_.length - 1 : 0);
    for (int i = 0; i < scan_.carried; ++i) first[body_.parameters()[i]] = operands_[i];
    WriteHead(first);

    ScanBuilder loop(outer_, scan_.length - 1, scan_.reverse);
    Rewriter now(body_, loop.body()), next(body_, loop.body());
    BindSteps(now, loop, scan_.reverse ? 1 : 0);
    BindSteps(next, loop, scan_.reverse ? 0 : 1);
    for (const ValueId value : crossings_) now[value] = loop.Carry(first[value]);
    WriteTail(now);
    for (int i = 0; i < scan_.carried; ++i) next[body_.parameters()[i]] = now[body_.results()[i]];
    WriteHead(next);
    const std::span stacked = std::span(body_.results()).subspan(scan_.carried);
    Values carries, slices;
    for (const ValueId value : crossings_) carries.push_back(next[value]);
    for (const ValueId value : stacked) slices.push_back((InTail(value) ? now : next)[value]);
    const Values of_loop = loop.Finish(carries, slices);

    BindStep(last, scan_.reverse ? 0 : scan_.length - 1);
    for (size_t k = 0; k < crossings_.size(); ++k) last[crossings_[k]] = of_loop[k];
    WriteTail(last);
    Values results = Range(last.Results(), 0, scan_.carried);
    for (size_t k = 0; k < stacked.size(); ++k) {
      const Value rest = of_loop[crossings_.size() + k], odd = (InTail(stacked[k]) ? last : first)[stacked[k]];
      const Value slice = Unsqueeze(odd);
      results.push_back(
          Concatenate(InTail(stacked[k]) == scan_.reverse ? Values{slice, rest} : Values{rest, slice}, 0));
    }
    return results;
  }

 private:
  bool InTail(ValueId value) const { return in_tail_[body_.position(value)]; }

  ValueId BehindViews(ValueId value) const {
    while (IsView(body_.definition(value).opcode)) value = body_.definition(value).operands[0];
    return value;
  }

  // The values of the head that the tail or the next step needs. What does not follow from `state` is recomputed.
  void FindCrossings(const std::vector<bool>& is_state) {
    const auto need = [&](ValueId value) {
      value = BehindViews(value);
      if (!InTail(value) && is_state[body_.position(value)] && std::ranges::count(crossings_, value) == 0)
        crossings_.push_back(value);
    };
    for (const Instruction& step : body_.instructions()) {
      if (InTail(step.result())) std::ranges::for_each(step.operands, need);
    }
    for (int i = 0; i < scan_.carried; ++i) need(body_.results()[i]);
  }

  void BindStep(Rewriter& step, int64_t t) const {
    for (int i = scan_.carried; i < std::ssize(operands_); ++i) {
      const ValueId parameter = body_.parameters()[i];
      step[parameter] =
          scan_.IsScanned(i) ? Reshape(Slice(operands_[i], 0, t, t + 1), body_.type(parameter).dims) : operands_[i];
    }
  }

  void BindSteps(Rewriter& step, ScanBuilder& loop, int64_t begin) const {
    for (int i = scan_.carried; i < std::ssize(operands_); ++i) {
      const Value operand = scan_.IsScanned(i) ? Slice(operands_[i], 0, begin, begin + scan_.length - 1) : operands_[i];
      step[body_.parameters()[i]] = loop.OperandLike(scan_, i, operand);
    }
  }

  void WriteHead(Rewriter& step) const {
    for (const Instruction& instruction : body_.instructions()) {
      if (!instruction.Is(Opcode::kParameter) && !InTail(instruction.result())) step.Copy(instruction);
    }
  }

  // Also emits whatever else can be computed from the values that are already mapped.
  void WriteTail(Rewriter& step) const {
    for (const Instruction& instruction : body_.instructions()) {
      const Values operands = step.Operands(instruction);
      if (instruction.Is(Opcode::kParameter) || std::ranges::count(operands, Value()) > 0) continue;
      const Values results = step.Clone(instruction, operands);
      for (int i = 0; i < instruction.result_count; ++i) {
        if (!step[instruction.result(i)]) step[instruction.result(i)] = results[i];
      }
    }
  }

  const ScanAttr& scan_;
  const Function& body_;
  Builder& outer_;
  Values operands_;
  std::vector<bool> in_tail_;
  std::vector<ValueId> crossings_;
  bool has_work_before_product_ = false;
};

}  // namespace

Function RotateScans(const Function& function) {
  if (!function.Has(Opcode::kScan)) return function;
  return Simplify(Rewrite(function, [](const Instruction& instruction, Rewriter& rewriter) -> std::optional<Values> {
    if (!instruction.Is(Opcode::kScan)) return std::nullopt;
    Rotation rotation(instruction, rewriter);
    return rotation.Pays() ? std::optional(rotation.Rotate()) : std::nullopt;
  }));
}

}  // namespace weft::compiler

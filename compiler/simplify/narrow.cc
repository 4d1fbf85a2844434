#include <algorithm>

#include "compiler/ir/elements.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

bool IsSingle(DType dtype) { return dtype == DType::kF32 || dtype == DType::kBF16; }
bool MovesElements(Opcode opcode) { return IsView(opcode) || opcode == Opcode::kConcatenate; }

// Layers sum their losses and metrics in f64. So does clipping, which belongs to no layer.
bool NeedsEveryDigit(const Function& function, const Instruction& instruction) {
  if (instruction.Is(ScalarOp::kCast)) {
    const DType to = function.type(instruction.result()).dtype;
    return to == DType::kF64 ? instruction.origin != kNoOrigin : !IsFloat(to);
  }
  return instruction.Is(ScalarOp::kFloor) || instruction.Is(ScalarOp::kRound) || instruction.Is(ScalarOp::kHash) ||
         instruction.Is(Opcode::kSortOrder);
}

// What each value is eventually used for.
struct Uses {
  std::vector<bool> feeds_product, is_exact;

  explicit Uses(const Function& function) : feeds_product(function.value_count()), is_exact(function.value_count()) {
    for (int position = function.size() - 1; position >= 0; --position) {
      const Instruction& instruction = function[position];
      const bool multiplies = IsProduct(instruction.opcode) || instruction.Is(Opcode::kScan);
      bool feeds = multiplies, exact = NeedsEveryDigit(function, instruction);
      for (int i = 0; !multiplies && i < instruction.result_count; ++i) {
        feeds = feeds || feeds_product[instruction.result(i)];
        exact = exact || is_exact[instruction.result(i)];
      }
      for (const ValueId operand : instruction.operands) {
        if (feeds) feeds_product[operand] = true;
        if (exact) is_exact[operand] = true;
      }
    }
  }
};

std::vector<bool> ActivationsAmong(const Function& function, const Uses& uses) {
  std::vector<bool> follows_product(function.value_count()), is_activation(function.value_count());
  for (const Instruction& instruction : function.instructions()) {
    const Opcode opcode = instruction.opcode;
    const bool keeps_elements =
        opcode == Opcode::kElementwise || IsWindow(opcode) || (MovesElements(opcode) && opcode != Opcode::kBroadcast);
    const auto follows = [&](ValueId operand) -> bool { return follows_product[operand]; };
    if (!IsProduct(opcode) && !(keeps_elements && std::ranges::any_of(instruction.operands, follows))) continue;
    for (int i = 0; i < instruction.result_count; ++i) {
      const ValueId value = instruction.result(i);
      follows_product[value] = IsSingle(function.type(value).dtype);
      is_activation[value] = follows_product[value] && uses.feeds_product[value] && !uses.is_exact[value];
    }
  }
  return is_activation;
}

class Narrower {
 public:
  explicit Narrower(const Function& function)
      : function_(function),
        uses_(function),
        is_activation_(ActivationsAmong(function, uses_)),
        is_wanted_(function.value_count()),
        narrow_(function.value_count()) {
    for (int position = function.size() - 1; position >= 0; --position) {
      const Instruction& instruction = function[position];
      const auto first = is_wanted_.begin() + instruction.first_result, last = first + instruction.result_count;
      const bool passes_on = MovesElements(instruction.opcode) && std::find(first, last, true) != last;
      if (!passes_on && !IsNarrowed(instruction)) continue;
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        if (passes_on || TakesNarrow(instruction, i)) is_wanted_[instruction.operands[i]] = true;
      }
    }
  }

  std::optional<Values> Rewrite(const Instruction& instruction, Rewriter& rewriter) {
    if (IsNarrowed(instruction)) return Multiply(instruction, rewriter);
    Values results = rewriter.Clone(instruction, rewriter.Operands(instruction)), narrow;
    if (MovesElements(instruction.opcode)) {
      for (const ValueId operand : instruction.operands) narrow.push_back(narrow_[operand]);
      narrow = std::ranges::count(narrow, Value()) == 0 ? rewriter.Clone(instruction, narrow) : Values();
    }
    // Pieces that were computed in bf16, such as a block's interior and its edges, are joined as such.
    const auto is_widened = [&](ValueId piece) { return rewriter[piece] == Cast(narrow_[piece], DType::kF32); };
    if (instruction.Is(Opcode::kConcatenate) && !narrow.empty() &&
        std::ranges::all_of(instruction.operands, is_widened))
      return Values{Cast(narrow_[instruction.result()] = narrow[0], DType::kF32)};
    for (int i = 0; i < instruction.result_count; ++i) {
      const ValueId value = instruction.result(i);
      if (!is_wanted_[value]) continue;
      narrow_[value] = narrow.empty() ? Round(results[i]) : narrow[i];
      // All who read an activation share the one copy that the product needs.
      if (is_activation_[value] && !IsView(instruction.opcode)) results[i] = Cast(narrow_[value], DType::kF32);
    }
    return results;
  }

 private:
  static Value Round(Value x) {
    const std::optional<double> splat = x.splat();
    return splat ? x.builder().Constant({DType::kBF16, x.dims()}, RoundTo(DType::kBF16, *splat))
                 : Cast(x, DType::kBF16);
  }

  bool IsNarrowed(const Instruction& instruction) const {
    if (IsWindow(instruction.opcode))
      return is_activation_[instruction.operands[0]] && is_activation_[instruction.result()];
    return IsProduct(instruction.opcode) && function_.type(instruction.operands[0]).dtype == DType::kF32;
  }

  // Only a dot can give f32. It does for a weight gradient, and for the outputs of a model unless they are many.
  DType ResultType(const Instruction& instruction) const {
    constexpr int64_t kManyOutputs = 1024;
    const ValueId result = instruction.result();
    if (!instruction.Is(Opcode::kDot)) return DType::kBF16;
    const Dims& dims = function_.type(result).dims;
    const bool is_few_outputs = uses_.is_exact[result] && (dims.empty() || dims.back() < kManyOutputs);
    return uses_.feeds_product[result] && !is_few_outputs ? DType::kBF16 : DType::kF32;
  }

  bool TakesNarrow(const Instruction& instruction, size_t operand) const {
    if (instruction.Is(Opcode::kDot) && operand == 2) return ResultType(instruction) == DType::kBF16;
    const bool is_statistics = instruction.Is(Opcode::kAttentionGradient) && operand + 2 == instruction.operands.size();
    return function_.type(instruction.operands[operand]).dtype == DType::kF32 && !is_statistics;
  }

  Values Multiply(const Instruction& instruction, Rewriter& rewriter) {
    Values operands = rewriter.Operands(instruction);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (TakesNarrow(instruction, i)) operands[i] = narrow_[instruction.operands[i]];
    }
    const Type declared = {ResultType(instruction), function_.type(instruction.result()).dims};
    Values results = rewriter.target().Emit(instruction.opcode, operands, instruction.attributes, declared);
    for (int i = 0; i < instruction.result_count; ++i) {
      if (!IsFloat(results[i].dtype())) continue;
      narrow_[instruction.result(i)] = Round(results[i]);
      results[i] = Cast(results[i], DType::kF32);
    }
    return results;
  }

  const Function& function_;
  Uses uses_;
  std::vector<bool> is_activation_;
  std::vector<bool> is_wanted_;  // In bf16, by a product.
  std::vector<Value> narrow_;
};

}  // namespace

std::vector<bool> FindActivations(const Function& function) { return ActivationsAmong(function, Uses(function)); }

Function NarrowProducts(const Function& function) {
  Narrower narrower(function);
  return RemoveDeadCode(Rewrite(function, [&](const Instruction& instruction, Rewriter& rewriter) {
    return narrower.Rewrite(instruction, rewriter);
  }));
}

}  // namespace weft::compiler

#include <algorithm>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/axis_labels.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// What a stretch hands to the next is then small beside what it stacks.
constexpr int64_t kShortestStretch = 16, kMostStretches = 16;

bool IsLongScan(const Instruction& instruction) {
  const auto* scan = instruction.attributes.Find<ScanAttr>();
  return scan != nullptr && !scan->stops_early && scan->length >= 2 * kShortestStretch;
}

class ScanCutter {
 public:
  ScanCutter(const Instruction& instruction, const Users& users, Rewriter& rewriter)
      : instruction_(instruction),
        scan_(instruction.attr<ScanAttr>()),
        users_(users),
        rewriter_(rewriter),
        lengths_(
            BlockSizes(scan_.length, static_cast<int>(std::min(scan_.length / kShortestStretch, kMostStretches)))) {}

  Values Cut() {
    const size_t count = lengths_.size();
    Values operands = rewriter_.Operands(instruction_);
    std::vector<Values> stacks(instruction_.result_count - scan_.carried, Values(count));
    for (size_t turn = 0; turn < count; ++turn) {
      const size_t stretch = scan_.reverse ? count - 1 - turn : turn;
      for (int i = scan_.carried; i < scan_.carried + scan_.scanned; ++i)
        operands[i] = PieceOf(instruction_.operands[i], 0, stretch, 0);
      ScanAttr shorter = scan_;
      shorter.length = lengths_[stretch];
      rewriter_.target().set_origin(instruction_.origin);
      const Values results = rewriter_.target().Emit(Opcode::kScan, operands, shorter);
      std::copy_n(results.begin(), scan_.carried, operands.begin());
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i][stretch] = results[scan_.carried + i];
    }
    Values results = Range(operands, 0, scan_.carried);
    for (const Values& pieces : stacks) results.push_back(Concatenate(pieces, 0));
    return results;
  }

 private:
  // Work that was done for all steps at once, and for this scan alone, is done for each stretch instead.
  Value PieceOf(ValueId value, int axis, size_t stretch, int depth) {
    constexpr int kDeepest = 8;
    const Function& function = rewriter_.source();
    const Instruction& source = function.definition(value);
    const auto axes = AxisLabels(function, source).OperandAxesFor(axis);
    if (!axes || source.result_count > 1 || source.operands.empty() || users_[value].size() > 1 || depth == kDeepest)
      return Split(rewriter_[value], axis, lengths_)[stretch];
    Values operands = rewriter_.Operands(source);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (const std::optional<int> own = (*axes)[i])
        operands[i] = PieceOf(source.operands[i], *own, stretch, depth + 1);
    }
    // Equal broadcasts would be merged, and their gradients then be added up before they are reduced.
    if (source.Is(Opcode::kBroadcast) && IsFloat(operands[0].dtype()))
      operands[0] = Apply(ScalarOp::kMark, {operands[0], static_cast<double>(stretch)});
    Type type = function.type(value);
    type.dims[axis] = lengths_[stretch];
    rewriter_.target().set_origin(source.origin);
    return rewriter_.target().Emit(source.opcode, operands, source.attributes, type)[0];
  }

  const Instruction& instruction_;
  const ScanAttr& scan_;
  const Users& users_;
  Rewriter& rewriter_;
  Dims lengths_;
};

}  // namespace

std::optional<Function> CutScans(const Function& function) {
  if (std::ranges::none_of(function.instructions(), IsLongScan)) return std::nullopt;
  const Users users = UsersOf(function);
  return RewriteWhere(function, IsLongScan, [&](const Instruction& scan, Rewriter& rewriter) {
    return std::optional(ScanCutter(scan, users, rewriter).Cut());
  });
}

}  // namespace weft::compiler

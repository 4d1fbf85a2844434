#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "compiler/ir/rewriter.h"
#include "compiler/loops/columns.h"
#include "compiler/loops/passes.h"
#include "compiler/loops/recurrence.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// dot(concatenate(x, h), W) = dot(x, W's first rows) + dot(h, the rest), so that the first term can leave the loop.
Function SplitChainedProducts(const Function& function) {
  constexpr size_t kMostPieces = 4;  // Each is a launch.
  std::vector<bool> is_chained(function.size());
  for (const Anchors& chain : FindChains(function)) {
    for (const int product : chain) is_chained[product] = true;
  }
  const auto applies = [&](const Instruction& step) {
    return step.Is(Opcode::kDot) && is_chained[function.position(step.result())];
  };
  return RewriteWhere(
      function, applies, [&](const Instruction& instruction, Rewriter& rewriter) -> std::optional<Values> {
        const auto& dot = instruction.attr<DotAttr>();
        const Value joined = rewriter[instruction.operands[0]];
        if (!joined.definition().Is(Opcode::kConcatenate) || joined.definition().axes() != dot.lhs_contracted)
          return std::nullopt;
        const Values pieces = joined.operands();
        if (pieces.size() > kMostPieces) return std::nullopt;
        Dims sizes;
        for (const Value piece : pieces) sizes.push_back(piece.dims()[dot.lhs_contracted[0]]);
        const Values blocks = Split(rewriter[instruction.operands[1]], dot.rhs_contracted[0], sizes);
        Value sum;
        for (size_t i = 0; i < pieces.size(); ++i) sum = AddPresent(sum, Dot(pieces[i], blocks[i], dot));
        return Values{sum};
      });
}

// Brings columns into a scan. Products among their ancestors are done for all steps at once, before the scan; cheap
// work after the last product is repeated in the body, where it fuses with the cell.
class ColumnImporter {
 public:
  ColumnImporter(Builder& outer, ScanBuilder& scan) : outer_(outer), scan_(scan), stacker_(outer) {}

  // The column's value at the current step, in the body.
  Value PerStep(const Column& column, int depth = 0) {
    if (const auto known = imported_.find(column); known != imported_.end()) return known->second;
    const Instruction& first = outer_.function().definition(column[0]);
    Value value;
    if (ColumnStacker::IsUniform(column)) {
      // A broadcast bias stays a view in the body, so that its gradient is summed at the bias's size.
      value = first.Is(Opcode::kBroadcast) ? RepeatInBody(column, depth) : scan_.Invariant({outer_, column[0]});
    } else if (const Value numbers = stacker_.StackNumbers(column)) {
      value = Broadcast(scan_.Scanned(numbers), outer_.function().type(column[0]).dims, {});
    } else if (!first.Is(Opcode::kDot) && stacker_.IsOneOperation(column, depth)) {
      value = RepeatInBody(column, depth);
    } else {
      value = scan_.Scanned(stacker_.Stack(column, depth));
    }
    return imported_[column] = value;
  }

 private:
  Value RepeatInBody(const Column& column, int depth) {
    const Instruction& first = outer_.function().definition(column[0]);
    Values operands;
    for (size_t i = 0; i < first.operands.size(); ++i)
      operands.push_back(PerStep(stacker_.OperandColumn(column, i), depth + 1));
    return scan_.body().EmitLike(outer_.function(), first, operands)[column[0] - first.result()];
  }

  Builder& outer_;
  ScanBuilder& scan_;
  ColumnStacker stacker_;
  absl::flat_hash_map<Column, Value> imported_;
};

// Writes one recurrence as a scan, after whatever it reads.
class Roller {
 public:
  Roller(Rewriter& outer, const Users& users, const Recurrence& recurrence)
      : function_(outer.source()),
        users_(users),
        recurrence_(recurrence),
        outer_(outer),
        scan_(outer.target(), std::ssize(recurrence.steps), /*reverse=*/false) {
    for (const int position : std::views::join(recurrence.steps)) in_loop_.insert(position);
  }

  // `is_written` is by position. If an earlier scan needed part of this recurrence, it stays as it is for now.
  void Roll(std::vector<bool>& is_written) {
    if (std::ranges::any_of(in_loop_, [&](int position) -> bool { return is_written[position]; })) return;
    CopyAncestors(is_written);
    WriteBody();
    FinishScan();
  }

 private:
  using CellValue = std::pair<int /*instruction*/, int /*result*/>;

  const Instruction& At(size_t step, size_t instruction) const {
    return function_[recurrence_.steps[step][instruction]];
  }
  Value InBody(const CellValue& value) const { return cell_[value.first][value.second]; }

  void CopyAncestors(std::vector<bool>& is_written) {
    std::vector<int> needed(in_loop_.begin(), in_loop_.end());
    for (const int position : needed) is_written[position] = true;
    for (size_t next = 0; next < needed.size(); ++next) {
      for (const ValueId operand : function_[needed[next]].operands) {
        const int position = function_.position(operand);
        if (!is_written[position]) needed.push_back(position);
        is_written[position] = true;
      }
    }
    std::ranges::sort(needed);
    for (const int position : needed) {
      if (!in_loop_.contains(position)) outer_.Copy(function_[position]);
    }
  }

  void WriteBody() {
    ColumnImporter importer(outer_.target(), scan_);
    std::map<std::pair<CellValue, ValueId>, Value> carries;
    for (size_t j = 0; j < recurrence_.operands.size(); ++j) {
      const Instruction& first = At(0, j);
      Values operands;
      for (size_t i = 0; i < first.operands.size(); ++i) {
        const auto [kind, instruction, result] = recurrence_.operands[j][i];
        if (kind == CellOperand::kThisStep) {
          operands.push_back(InBody({instruction, result}));
        } else if (kind == CellOperand::kPreviousStep) {
          Value& carry = carries[{{instruction, result}, first.operands[i]}];
          if (!carry) {
            carry = scan_.Carry(outer_[first.operands[i]]);
            carried_.emplace_back(instruction, result);
          }
          operands.push_back(carry);
        } else {
          Column column;
          for (size_t t = 0; t < recurrence_.steps.size(); ++t) column.push_back(outer_[At(t, j).operands[i]].id());
          operands.push_back(importer.PerStep(column));
        }
      }
      cell_.push_back(scan_.body().EmitLike(function_, first, operands));
    }
  }

  // The cell's values that are read outside the loop, unless the last carry is all that is read.
  std::vector<CellValue> ValuesToStack() const {
    const auto is_outside = [&](int user) { return !in_loop_.contains(user); };
    std::vector<CellValue> stacked;
    for (int j = 0; j < std::ssize(cell_); ++j) {
      for (int result = 0; result < std::ssize(cell_[j]); ++result) {
        const size_t end = recurrence_.steps.size() - (std::ranges::count(carried_, CellValue{j, result}) > 0 ? 1 : 0);
        size_t t = 0;
        while (t < end && std::ranges::none_of(users_[At(t, j).result(result)], is_outside)) ++t;
        if (t < end) stacked.emplace_back(j, result);
      }
    }
    return stacked;
  }

  void FinishScan() {
    const size_t length = recurrence_.steps.size();
    const std::vector<CellValue> stacked = ValuesToStack();
    Values next, slices;
    for (const CellValue& value : carried_) next.push_back(InBody(value));
    for (const CellValue& value : stacked) slices.push_back(InBody(value));
    outer_.target().set_origin(At(0, 0).origin);
    const Values results = scan_.Finish(next, slices);

    for (size_t k = 0; k < carried_.size(); ++k)
      outer_[At(length - 1, carried_[k].first).result(carried_[k].second)] = results[k];
    for (size_t k = 0; k < stacked.size(); ++k) {
      const Values pieces = Split(results[carried_.size() + k], 0, Dims(length, 1));
      for (size_t t = 0; t < length; ++t) {
        const ValueId value = At(t, stacked[k].first).result(stacked[k].second);
        outer_[value] = Reshape(pieces[t], function_.type(value).dims);
      }
    }
  }

  const Function& function_;
  const Users& users_;
  const Recurrence& recurrence_;
  Rewriter& outer_;
  ScanBuilder scan_;
  absl::flat_hash_set<int> in_loop_;
  std::vector<Values> cell_;
  std::vector<CellValue> carried_;
};

Function RollAll(const Function& function, const std::vector<Recurrence>& recurrences) {
  const Users users = UsersOf(function);
  Builder builder;
  Rewriter rewriter(function, builder);
  std::vector<ValueId> starts;
  for (const Recurrence& recurrence : recurrences) {
    for (const int position : recurrence.steps[0]) starts.push_back(function[position].result());
  }
  std::vector<bool> is_written = Dependents(function, starts);
  is_written.flip();
  for (int position = 0; position < function.size(); ++position) {
    if (is_written[position]) rewriter.Copy(function[position]);
  }
  for (const Recurrence& recurrence : recurrences) Roller(rewriter, users, recurrence).Roll(is_written);
  for (int position = 0; position < function.size(); ++position) {
    if (!is_written[position]) rewriter.Copy(function[position]);
  }
  return builder.Finish(rewriter.Results());
}

}  // namespace

Function RollLoops(const Function& function) {
  Function rolled = RemoveDeadCode(SplitChainedProducts(function));
  // Later rounds find only what overlapped a recurrence of the round before.
  for (auto found = FindRecurrences(rolled); !found.empty(); found = FindRecurrences(rolled))
    rolled = RemoveDeadCode(RollAll(rolled, found));
  return rolled;
}

}  // namespace weft::compiler

#include "compiler/partition/axis_labels.h"

#include <algorithm>

namespace weft::compiler {
namespace {

using namespace ir;

// An axis survives if one of the same size has the same elements before it.
Axes ReshapeLabels(const Dims& from, const Dims& to) {
  const auto before = [](const Dims& dims, int axis) {
    const Dims outer = Pick(dims, AxisRange(0, axis));
    return std::pair(ElementCount(outer), BatchAxis(outer).has_value());
  };
  Axes labels(from.size(), AxisLabels::kNone);
  for (int axis = 0, first = 0; axis < std::ssize(from); ++axis) {
    for (int other = first; other < std::ssize(to); ++other) {
      if (from[axis] != to[other] || before(from, axis) != before(to, other)) continue;
      labels[axis] = other;
      first = other + 1;
      break;
    }
  }
  return labels;
}

AxisLabels DotLabels(const DotAttr& dot, int lhs_rank, int rhs_rank) {
  const Axes lhs = AxisRange(0, lhs_rank);
  Axes rhs = AxisRange(lhs_rank, lhs_rank + rhs_rank);
  for (size_t i = 0; i < dot.rhs_batch.size(); ++i) rhs[dot.rhs_batch[i]] = dot.lhs_batch[i];
  for (size_t i = 0; i < dot.rhs_contracted.size(); ++i) rhs[dot.rhs_contracted[i]] = dot.lhs_contracted[i];
  return {{lhs, rhs}, Joined(Joined(dot.lhs_batch, dot.LhsFree(lhs_rank)), Shifted(dot.RhsFree(rhs_rank), lhs_rank))};
}

}  // namespace

std::optional<AxisLabels> LabelAxes(const Function& function, const Instruction& instruction) {
  if (instruction.result_count == 0) return std::nullopt;
  const auto dims = [&](int operand) -> const Dims& { return function.type(instruction.operands[operand]).dims; };
  const auto rank = [&](int operand) { return static_cast<int>(dims(operand).size()); };
  const Dims& result = function.type(instruction.result()).dims;
  Axes all = AxisRange(0, static_cast<int>(result.size()));
  switch (instruction.opcode) {
    using enum Opcode;
    case kConstant:
      if (!function.splat(instruction.result())) return std::nullopt;
      return AxisLabels{{}, all};
    case kSplit:
    case kConcatenate:
      all[instruction.Is(kSplit) ? instruction.attr<SplitAttr>().axis : instruction.axes()[0]] = AxisLabels::kNone;
      [[fallthrough]];
    case kIota:
    case kElementwise:
      return AxisLabels{std::vector(instruction.operands.size(), all), all};
    case kBroadcast:
      return AxisLabels{{instruction.axes()}, all};
    case kTranspose:
      return AxisLabels{{all}, instruction.axes()};
    case kReshape: {
      const Axes kept = ReshapeLabels(dims(0), result);
      std::ranges::replace_if(all, [&](int axis) { return !Contains(kept, axis); }, AxisLabels::kNone);
      return AxisLabels{{kept}, all};
    }
    case kReduce:
      if (instruction.attr<ReduceAttr>().rank_group != kAllRanks) return std::nullopt;
      return AxisLabels{{AxisRange(0, rank(0))}, OtherAxes(instruction.attr<ReduceAttr>().axes, rank(0))};
    case kDot:
      if (instruction.operands.size() > 2) return std::nullopt;
      return DotLabels(instruction.attr<DotAttr>(), rank(0), rank(1));
    default:
      return std::nullopt;
  }
}

int AxisWith(const Axes& labels, int label) {
  const auto* found = std::ranges::find(labels, label);
  return label == AxisLabels::kNone || found == labels.end() ? kWhole : static_cast<int>(found - labels.begin());
}

}  // namespace weft::compiler

#include "compiler/partition/axis_labels.h"

#include <algorithm>

#include "compiler/ir/tiling.h"
#include "compiler/partition/known_indices.h"

namespace weft::compiler {

using namespace ir;

constexpr int kNoLabel = -1;  // Of an axis that must stay whole.

AxisLabels::AxisLabels(const Function& function, const Instruction& instruction)
    : function_(function), instruction_(instruction), results_(DimsOf(kResults).size(), kNoLabel) {
  for (const ValueId operand : instruction.operands) operands_.emplace_back(function.type(operand).rank(), kNoLabel);
  const auto rank = static_cast<int>(results_.size());
  switch (instruction.opcode) {
    using enum Opcode;
    case kConstant:
      LabelLeading(function.splat(instruction.result()) ? rank : 0, 0);
      break;
    case kIota:
    case kElementwise:
      LabelLeading(rank, 0);
      break;
    case kSplit:
      LabelPieces(instruction.attr<SplitAttr>().axis);
      break;
    case kConcatenate:
      LabelPieces(instruction.axes()[0]);
      break;
    case kBroadcast:
      operands_[0] = instruction.axes();
      [[fallthrough]];
    case kReshape:
      results_ = AxisRange(0, rank);
      break;
    case kTranspose:
      operands_[0] = AxisRange(0, rank);
      results_ = instruction.axes();
      break;
    case kReduce:
      operands_[0] = AxisRange(0, static_cast<int>(operands_[0].size()));
      results_ = OtherAxes(instruction.attr<ReduceAttr>().axes, static_cast<int>(operands_[0].size()));
      break;
    case kDot:
      if (operands_.size() == 2) LabelDot(instruction.attr<DotAttr>());
      break;
    case kConvolution:
      LabelConvolution(0, 1, kResults);
      break;
    case kConvolutionToInput:
      LabelConvolution(kResults, 1, 0);
      break;
    case kConvolutionToKernel:
      LabelConvolution(0, kResults, 1);
      break;
    case kWindowReduce:
    case kWindowScatter:
      LabelLeading(rank, 0);
      shifted_ = AxisRange(2, rank);
      break;
    case kAttention:
    case kAttentionGradient:
      LabelLeading(2, rank);
      break;
    case kGather:
      LabelIndexing(0, kResults);
      break;
    case kScatterAdd:
      LabelIndexing(kResults, 0);
      break;
    case kSortOrder:
      LabelLeading(rank - 1, 0);
      break;
    case kFft:
      LabelLeading(std::max(rank, static_cast<int>(operands_[0].size())) - instruction.attr<FftAttr>().rank - 1, 0);
      break;
    default:
      break;
  }
}

const Dims& AxisLabels::DimsOf(int tensor) const {
  return function_.type(tensor == kResults ? instruction_.result() : instruction_.operands[tensor]).dims;
}

void AxisLabels::LabelLeading(int count, int least_rank) {
  for (int label = 0; label < count; ++label) {
    results_[label] = label;
    for (Axes& labels : operands_) {
      if (std::ssize(labels) >= least_rank) labels[label] = label;
    }
  }
}

void AxisLabels::LabelPieces(int axis) {
  LabelLeading(static_cast<int>(results_.size()), 0);
  shifted_ = {axis};
  Dims sizes = instruction_.Is(Opcode::kSplit) ? instruction_.attr<SplitAttr>().sizes : Dims();
  for (int i = 0; instruction_.Is(Opcode::kConcatenate) && i < std::ssize(operands_); ++i)
    sizes.push_back(DimsOf(i)[axis]);
  if (sizes.size() > 1 && sizes[0] > 1 && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes)) piece_ = sizes[0];
}

void AxisLabels::LabelDot(const DotAttr& dot) {
  const auto lhs_rank = static_cast<int>(operands_[0].size()), rhs_rank = static_cast<int>(operands_[1].size());
  operands_ = {AxisRange(0, lhs_rank), AxisRange(lhs_rank, lhs_rank + rhs_rank)};
  for (size_t i = 0; i < dot.rhs_batch.size(); ++i) operands_[1][dot.rhs_batch[i]] = dot.lhs_batch[i];
  for (size_t i = 0; i < dot.rhs_contracted.size(); ++i) operands_[1][dot.rhs_contracted[i]] = dot.lhs_contracted[i];
  results_ = Joined(Joined(dot.lhs_batch, dot.LhsFree(lhs_rank)), Shifted(dot.RhsFree(rhs_rank), lhs_rank));
}

void AxisLabels::LabelConvolution(int x, int kernel, int y) {
  const auto labels = [&](int tensor) -> Axes& { return tensor == kResults ? results_ : operands_[tensor]; };
  const auto rank = static_cast<int>(results_.size());
  const bool has_groups = instruction_.attr<ConvolutionAttr>().groups > 1;
  labels(x) = labels(y) = AxisRange(0, rank);
  labels(kernel)[1] = labels(x)[1] = has_groups ? kNoLabel : 1;
  labels(kernel)[0] = labels(y)[1] = has_groups ? kNoLabel : rank;
  shifted_ = AxisRange(2, rank);
}

// A rank skips the picks outside its block of the table, so their sum over the ranks is the result. If the indices are
// known, it takes its own picks instead, and fetches the part of the table that they reach.
void AxisLabels::LabelIndexing(int table, int picked) {
  const auto labels = [&](int tensor) -> Axes& { return tensor == kResults ? results_ : operands_[tensor]; };
  const int axis = instruction_.axes()[0], rank = static_cast<int>(labels(picked).size());
  const auto index_rank = static_cast<int>(operands_[1].size());
  const bool is_known = KnownIndices(function_, instruction_).has_value();
  shifted_ = {is_known ? axis : rank};
  labels(picked) = AxisRange(0, rank);
  labels(table) = Joined(Joined(AxisRange(0, axis), shifted_), AxisRange(index_rank, rank));
  operands_[1] = AxisRange(0, index_rank);
  if (is_known) operands_[1][axis] = kNoLabel;
}

std::optional<Placement> AxisLabels::DivisionFor(int tensor, const Placement& placement) const {
  if (!placement.IsSharded()) return placement;
  if (DimsOf(tensor)[placement.axis] == kBatch) return kBySamples;
  if (instruction_.Is(Opcode::kReshape)) {
    const Dims &from = DimsOf(0), &to = DimsOf(kResults);
    const std::optional<Placement> before = tensor == kResults ? AfterReshape(placement, to, from) : placement;
    const std::optional<Placement> after = before ? AfterReshape(*before, from, to) : before;
    const std::optional<Placement> back = after ? AfterReshape(*after, to, from) : after;
    return back && AfterReshape(*back, from, to) == after ? after : std::nullopt;
  }
  Placement division = placement;
  division.axis = LabelsOf(tensor)[placement.axis];
  if (division.axis == kNoLabel) return std::nullopt;
  if (!Contains(shifted_, division.axis)) return division;
  // Equal pieces that are each cut alike need no exchange, like a product that gives queries, keys and values.
  if (piece_ && placement.extent == 0 && instruction_.Is(Opcode::kConcatenate) && tensor != kResults)
    division.extent = *piece_;
  if (piece_ && division.extent != 0 && *piece_ % (division.extent * division.inner) == 0) return division;
  const bool is_one_stretch =
      placement.extent == 0 || placement.extent * placement.inner == DimsOf(tensor)[placement.axis];
  return is_one_stretch ? std::optional(Placement::Cut(division.axis)) : std::nullopt;
}

Placement AxisLabels::PlacementOf(int tensor, const Placement& division) const {
  if (!division.IsSharded()) return division;
  const Dims& dims = DimsOf(tensor);
  if (division == kBySamples) return Layout::DataParallel(dims)[0];
  if (instruction_.Is(Opcode::kReshape) && tensor != kResults) return *AfterReshape(division, DimsOf(kResults), dims);
  const auto* found = std::ranges::find(LabelsOf(tensor), division.axis);
  if (found == LabelsOf(tensor).end()) return {};
  const auto axis = static_cast<int>(found - LabelsOf(tensor).begin());
  return {Distribution::kSharded, axis, division.extent == dims[axis] ? 0 : division.extent, division.inner};
}

Layout AxisLabels::LayoutOf(int tensor, const Placements& divisions) const {
  Placements placements;
  for (const Placement& division : divisions) placements.push_back(PlacementOf(tensor, division));
  return Layout(placements);
}

std::optional<std::vector<std::optional<int>>> AxisLabels::OperandAxesFor(int axis) const {
  const std::optional<Placement> division = DivisionFor(kResults, Placement::Cut(axis));
  if (!division || Contains(shifted_, division->axis) || division->extent != 0) return std::nullopt;
  std::vector<std::optional<int>> axes;
  for (int i = 0; i < std::ssize(operands_); ++i) {
    const Placement own = PlacementOf(i, *division);
    if (own.IsSharded() && (own.extent != 0 || DimsOf(i)[own.axis] != DimsOf(kResults)[axis])) return std::nullopt;
    axes.push_back(own.IsSharded() ? std::optional(own.axis) : std::nullopt);
  }
  return axes;
}

bool AxisLabels::Allows(const Placements& divisions) const {
  for (const int label : shifted_) {
    const auto cuts_each_piece = [&](const Placement& division) {
      return division.Cuts(label) && division.extent != 0;
    };
    if (std::ranges::any_of(divisions, cuts_each_piece) && std::ranges::count(divisions, Placement::Cut(label)) > 0)
      return false;
  }
  return std::ranges::all_of(AxisRange(kResults, static_cast<int>(operands_.size())), [&](int tensor) {
    return Tiling::Exists(DimsOf(tensor), LayoutOf(tensor, divisions).For(static_cast<int>(divisions.size())));
  });
}

}  // namespace weft::compiler

#pragma once

#include "compiler/ir/function.h"

namespace weft::compiler {

// How an instruction can be done block by block, in the manner of Einstein's notation: axes that must be cut alike have
// one label, and a label that the results lack is summed or otherwise reduced over.
//
// A *division* is what one mesh axis does with the work. It is a placement whose axis is a label, or `kBySamples`, or
// else replicated, so that each rank does all of the work.
class AxisLabels {
 public:
  static constexpr int kResults = -1;  // In place of an operand's index. All results have the same labels.
  static constexpr ir::Placement kBySamples = {ir::Distribution::kSharded, -2};

  AxisLabels(const ir::Function& function, const ir::Instruction& instruction);

  // The division under which the tensor has that placement, or a nearly equal one. Nothing if there is none.
  std::optional<ir::Placement> DivisionFor(int tensor, const ir::Placement& placement) const;
  ir::Placement PlacementOf(int tensor, const ir::Placement& division) const;
  ir::Layout LayoutOf(int tensor, const ir::Placements& divisions) const;
  // For each operand, the axis whose entries match those of this axis of the results one to one, if it has one. Nothing
  // if the entries do not match like that.
  std::optional<std::vector<std::optional<int>>> OperandAxesFor(int axis) const;
  // Whether these can apply together.
  bool Allows(const ir::Placements& divisions) const;

 private:
  const ir::Dims& DimsOf(int tensor) const;
  const ir::Axes& LabelsOf(int tensor) const { return tensor == kResults ? results_ : operands_[tensor]; }
  void LabelPieces(int axis);
  void LabelDot(const ir::DotAttr& dot);
  void LabelConvolution(int x, int kernel, int y);
  void LabelIndexing(int table, int picked);
  // Gives the first axes of every tensor with that many the labels 0, 1, ...
  void LabelLeading(int count, int least_rank);

  const ir::Function& function_;
  const ir::Instruction& instruction_;
  absl::InlinedVector<ir::Axes, 3> operands_;
  ir::Axes results_;
  // These axes differ in length between the tensors, so a rank may need entries of its neighbours' blocks.
  ir::Axes shifted_;
  std::optional<int64_t> piece_;  // Of a split or a concatenation whose pieces all have this length.
};

}  // namespace weft::compiler

#pragma once

#include "compiler/ir/function.h"

namespace weft::compiler {

// The axes along which an instruction can be done block by block, in the manner of Einstein's notation: axes that
// must be cut alike have one label. A label that the results lack is summed or otherwise reduced over.
struct AxisLabels {
  static constexpr int kNone = -1;  // Of an axis that must stay whole.

  std::vector<ir::Axes> operands;
  ir::Axes results;  // The same for all of them.
};

// Nothing for an instruction that needs all of its operands whole.
std::optional<AxisLabels> LabelAxes(const ir::Function& function, const ir::Instruction& instruction);

// The axis with this label, or `ir::kWhole`.
int AxisWith(const ir::Axes& labels, int label);

}  // namespace weft::compiler

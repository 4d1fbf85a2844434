#pragma once

#include <vector>

#include "compiler/ir/function.h"

namespace weft::compiler {

// Shorter recurrences gain too little from a scan.
inline constexpr int kFewestSteps = 4;

// The positions of products that share their weights, each of which depends on the one before.
using Anchors = std::vector<int>;
std::vector<Anchors> FindChains(const ir::Function& function);

// Where an operand of a cell's instruction comes from.
struct CellOperand {
  enum Kind { kOutside, kThisStep, kPreviousStep };
  Kind kind = kOutside;
  int instruction = 0, result = 0;  // Within the cell, unless it is outside.
};

// The same cell, repeated, each step reading the one before.
struct Recurrence {
  // steps[t][j] is the position in the function of the cell's instruction j at step t.
  std::vector<std::vector<int>> steps;
  std::vector<std::vector<CellOperand>> operands;  // For each instruction of the cell.
};

// Finds recurrences around chains of products that share their weights. A cell holds what lies on a path from one
// product to the next, and no more, so that stacked cells are separate recurrences, listed from the input upwards.
std::vector<Recurrence> FindRecurrences(const ir::Function& function);

}  // namespace weft::compiler

#pragma once

#include <vector>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"

namespace weft::compiler {

// Values of one type in the source function, one for each step of a sequence.
using Column = std::vector<ir::ValueId>;

// Computes a column as one value with a new axis 0, by doing each operation behind it once for all steps.
class ColumnStacker {
 public:
  // `rewriter` must have mapped the columns' values and their ancestors.
  explicit ColumnStacker(ir::Rewriter& rewriter) : rewriter_(rewriter) {}

  ir::Value Stack(const Column& column, int depth = 0);
  // Whether some column had no common source, and had to be copied together.
  bool has_concatenated() const { return has_concatenated_; }

  // One number per step, if every value is a constant that holds one number everywhere; else absent.
  ir::Value StackNumbers(const Column& column);
  // Whether the values come from one operation applied at each step, which may be taken apart.
  bool IsOneOperation(const Column& column, int depth);
  Column OperandColumn(const Column& column, size_t operand) const;
  static bool IsUniform(const Column& column);

 private:
  ir::Value StackPieces(const Column& column);
  ir::Value StackOperation(const Column& column, int depth);
  ir::Value StackProduct(const Column& column, int depth);
  ir::Value StackGather(const Column& column, int depth);
  const ir::Function& source() const { return rewriter_.source(); }

  ir::Rewriter& rewriter_;
  absl::flat_hash_map<Column, ir::Value> stacks_;
  absl::flat_hash_map<int, int> step_of_position_;
  bool has_concatenated_ = false;
};

}  // namespace weft::compiler

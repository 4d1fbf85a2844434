#pragma once

#include <vector>

#include "compiler/ir/ops.h"

namespace weft::compiler {

// Values of one type in a function that is being built, one for each step of a sequence.
using Column = std::vector<ir::ValueId>;

// Computes a column as one value with a new axis 0, by doing each operation behind it once for all steps.
class ColumnStacker {
 public:
  explicit ColumnStacker(ir::Builder& builder) : builder_(builder) {}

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
  const ir::Function& function() const { return builder_.function(); }
  ir::Value ValueOf(ir::ValueId id) const { return {builder_, id}; }

  ir::Builder& builder_;
  absl::flat_hash_map<Column, ir::Value> stacks_;
  absl::flat_hash_map<int, int> step_of_position_;
  bool has_concatenated_ = false;
};

}  // namespace weft::compiler

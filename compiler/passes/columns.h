#pragma once

#include <vector>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"

namespace weft::compiler {

// Values of one type in the source function, one for each step of a recurrence.
using Column = std::vector<ir::ValueId>;

// Brings columns into a scan. Products among their ancestors are done for all steps at once, before the scan; cheap
// work after the last product is repeated in the body, where it fuses with the cell.
class ColumnImporter {
 public:
  // `outer` must have mapped the columns' values and their ancestors.
  ColumnImporter(ir::Rewriter& outer, ir::ScanBuilder& scan) : outer_(outer), scan_(scan) {}

  // The column's value at the current step, in the body.
  ir::Value PerStep(const Column& column, int depth = 0);

 private:
  // The whole column along a new axis 0, outside the scan.
  ir::Value Stack(const Column& column, int depth);
  ir::Value StackNumbers(const Column& column);
  ir::Value StackPieces(const Column& column);
  ir::Value StackOperation(const Column& column, int depth);
  ir::Value StackProduct(const Column& column, int depth);
  ir::Value ImportOperation(const Column& column, int depth);

  // Whether the values come from one operation applied at each step, which may be taken apart.
  bool IsOneOperation(const Column& column, int depth);
  Column OperandColumn(const Column& column, size_t operand) const;
  const ir::Function& source() const { return outer_.source(); }

  ir::Rewriter& outer_;
  ir::ScanBuilder& scan_;
  absl::flat_hash_map<Column, ir::Value> per_step_, stacks_;
  absl::flat_hash_map<int, int> step_of_position_;
};

}  // namespace weft::compiler

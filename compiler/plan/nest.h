#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "compiler/ir/instruction.h"
#include "compiler/ir/view.h"

namespace weft::compiler {

// One scalar operation of a nest. Its arguments are earlier nodes.
struct Node {
  enum class Kind : uint8_t { kRead, kProduct, kApply, kReduce, kWrite, kAlarm };

  Kind kind{};
  ir::DType dtype{};
  ir::ScalarOp op{};          // kApply
  ir::Reduction reduction{};  // kReduce: over the columns
  absl::InlinedVector<int, 3> arguments{};
  View view{};           // kRead, kWrite and kAlarm: over the nest's rows, then its columns
  bool per_row = false;  // It does not vary along the columns.
  int product = -1;      // kProduct: in the nest's list

  // A guarded write has more arguments than its value: the step's mark, the alarm's state, and a kAlarm node, which
  // only says where to raise it. See `variable::Alarm`.
  enum GuardArgument : uint8_t { kMark = 1, kAlarmState, kAlarmPlace };
  bool IsGuarded() const { return kind == Kind::kWrite && arguments.size() > 1; }
  bool HasView() const { return kind == Kind::kRead || IsWritten(); }
  bool IsWritten() const { return kind == Kind::kWrite || kind == Kind::kAlarm; }
};

// A matrix product whose rows and columns are those of its nest. Both views are `View::AsMatrices`. The nest's rows run
// through one matrix of a batch after the other, and all products of a nest have equally many.
struct Product {
  View lhs, rhs;
  int64_t matrices() const { return lhs.dims[0]; }
  int64_t rows() const { return lhs.dims[1]; }  // Of each matrix.
  int64_t depth() const { return lhs.dims[2]; }
};

// A fused loop. Its rows are independent. Within a row, it passes over the columns once for each reduction that must
// end before another begins. A nest has reductions or products, never both; with neither it has only rows.
struct Nest {
  ir::Dims rows, columns;
  std::vector<Node> nodes;
  std::vector<Product> products{};

  int64_t RowCount() const { return ir::ElementCount(rows); }
  int64_t ColumnCount() const { return ir::ElementCount(columns); }
  // Whether neighbouring rows are closer in memory than neighbouring columns.
  bool RowsAreAdjacent() const;
};

// Without the writes that `keeps` refuses, and all that only those need. It may be left with idle columns, or no nodes.
Nest KeepingWrites(const Nest& nest, absl::FunctionRef<bool(int node)> keeps);

// The order of work for a row: once[0], passes[0], once[1], ..., once.back(). Each lists nodes. A pass recomputes
// what varies along the columns. Writes come as late as they can, so that a nest may overwrite what it reads.
struct RowSchedule {
  std::vector<std::vector<int>> once, passes;
};

RowSchedule ScheduleRow(const Nest& nest);

}  // namespace weft::compiler

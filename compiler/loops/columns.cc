#include "compiler/loops/columns.h"

#include <algorithm>

#include "compiler/ir/leading_axis.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Bounds the recursion. Whatever lies deeper is concatenated.
constexpr int kDeepest = 64;

Dims Stacked(const Column& column, const Dims& dims) { return Joined({std::ssize(column)}, dims); }

}  // namespace

bool ColumnStacker::IsUniform(const Column& column) {
  return std::ranges::count(column, column[0]) == std::ssize(column);
}

Value ColumnStacker::Stack(const Column& column, int depth) {
  if (const auto known = stacks_.find(column); known != stacks_.end()) return known->second;
  const Dims& dims = function().type(column[0]).dims;
  Value stack;
  if (IsUniform(column)) stack = Spread(ValueOf(column[0]), Stacked(column, dims), {0});
  if (const Value numbers = stack ? Value() : StackNumbers(column))
    stack = Broadcast(numbers, Stacked(column, dims), {0});
  if (!stack) stack = StackPieces(column);
  if (!stack && IsOneOperation(column, depth)) stack = StackOperation(column, depth);
  if (!stack) {
    has_concatenated_ = true;
    Values slices;
    for (const ValueId value : column) slices.push_back(Unsqueeze(ValueOf(value)));
    stack = Concatenate(slices, 0);
  }
  return stacks_[column] = stack;
}

Value ColumnStacker::StackNumbers(const Column& column) {
  std::vector<double> numbers;
  for (const ValueId value : column) {
    if (!function().splat(value)) return {};
    numbers.push_back(*function().splat(value));
  }
  return Table(builder_, {function().type(column[0]).dtype, Stacked(column, {})}, numbers);
}

// A view, if the values are neighbouring pieces of one split.
Value ColumnStacker::StackPieces(const Column& column) {
  const Instruction& split = function().definition(column[0]);
  if (!split.Is(Opcode::kSplit) || &function().definition(column.back()) != &split) return {};
  for (int t = 0; t < std::ssize(column); ++t) {
    if (column[t] != column[0] + t) return {};
  }
  const auto& [axis, sizes] = split.attr<SplitAttr>();
  int64_t begin = 0;
  for (int i = 0; split.result(i) != column[0]; ++i) begin += sizes[i];
  Dims dims = function().type(column[0]).dims;
  const Value span = Slice(ValueOf(split.operands[0]), axis, begin, begin + std::ssize(column) * dims[axis]);
  dims.insert(dims.begin() + axis, std::ssize(column));
  return Transpose(Reshape(span, dims), AxisFirst(axis, static_cast<int>(dims.size())));
}

Value ColumnStacker::StackOperation(const Column& column, int depth) {
  const Instruction& first = function().definition(column[0]);
  if (first.Is(Opcode::kDot)) return StackProduct(column, depth);
  if (first.Is(Opcode::kGather)) return StackGather(column, depth);
  const std::optional<Attributes> attributes = WithLeadingAxis(first);
  if (!attributes) return {};
  Values operands;
  for (size_t i = 0; i < first.operands.size(); ++i) operands.push_back(Stack(OperandColumn(column, i), depth + 1));
  const Type& type = function().type(first.result());
  builder_.set_origin(first.origin);
  return builder_.Emit(first.opcode, operands, *attributes,
                       {type.dtype, Stacked(column, type.dims)})[column[0] - first.result()];
}

Value ColumnStacker::StackProduct(const Column& column, int depth) {
  const Instruction& first = function().definition(column[0]);
  const auto& dot = first.attr<DotAttr>();
  const Column rhs = OperandColumn(column, 1);
  const Value lhs = Stack(OperandColumn(column, 0), depth + 1);
  builder_.set_origin(first.origin);
  if (IsUniform(rhs) && dot.lhs_batch.empty()) {
    return Dot(lhs, ValueOf(rhs[0]), {Shifted(dot.lhs_contracted, 1), dot.rhs_contracted});
  }
  return Dot(lhs, Stack(rhs, depth + 1), WithLeadingAxis(first)->As<DotAttr>());
}

// A table that all steps share is not repeated, or its gradient would be too.
Value ColumnStacker::StackGather(const Column& column, int depth) {
  const Instruction& first = function().definition(column[0]);
  const int axis = first.axes()[0];
  const Column tables = OperandColumn(column, 0);
  const Value indices = Stack(OperandColumn(column, 1), depth + 1);
  const bool is_shared = axis == 0 && IsUniform(tables);
  const Value table = is_shared ? ValueOf(tables[0]) : Stack(tables, depth + 1);
  builder_.set_origin(first.origin);
  return Gather(table, indices, is_shared ? 0 : axis + 1);
}

bool ColumnStacker::IsOneOperation(const Column& column, int depth) {
  const Instruction& first = function().definition(column[0]);
  if (depth >= kDeepest || first.operands.empty() || HasBody(first.opcode)) return false;
  if (IsCollective(first.opcode) || ChangesLayout(first.opcode)) return false;
  for (int t = 0; t < std::ssize(column); ++t) {
    const Instruction& other = function().definition(column[t]);
    if (column[t] - other.result() != column[0] - first.result() || !AreCongruent(function(), first, other))
      return false;
    // An instruction met at two steps belongs to a recurrence of its own, which must not be unrolled again.
    if (step_of_position_.try_emplace(function().position(column[t]), t).first->second != t) return false;
  }
  return true;
}

Column ColumnStacker::OperandColumn(const Column& column, size_t operand) const {
  Column operands;
  for (const ValueId value : column) operands.push_back(function().definition(value).operands[operand]);
  return operands;
}

}  // namespace weft::compiler

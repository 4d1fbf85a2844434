#include "compiler/autodiff/derivatives.h"

#include <absl/strings/str_cat.h>

#include <numeric>

#include "compiler/autodiff/directions.h"
#include "compiler/autodiff/linearize.h"
#include "compiler/ir/ops.h"

namespace weft::compiler {
namespace {

using namespace ir;

// Along the last of the axes of x.
Value PickEntries(Value x, const Dims& entries) {
  if (std::ranges::equal(entries, AllEntries({x.dtype(), {x.dims().back()}}))) return x;
  const Value places = Table(x.builder(), {DType::kI32, {std::ssize(entries)}}, {entries.begin(), entries.end()});
  const int last = x.rank() - 1;
  return Gather(x, Broadcast(places, Joined(Pick(x.dims(), AxisRange(0, last)), places.dims()), {last}), last);
}

// [B, outputs, entries], by a sweep for each column or for each row, whichever are fewer.
Value JacobianMatrix(const Excerpt& excerpt, const Dims& entries) {
  const int64_t outputs = ElementCount(excerpt.output().dims), inputs = ElementCount(excerpt.input().dims);
  if (std::ssize(entries) <= outputs) {
    const Value columns = StackOverDirections(Pushforward(excerpt.function), excerpt.arguments, entries);
    return Transpose(Reshape(columns, {std::ssize(entries), kBatch, outputs}), {1, 2, 0});
  }
  const Value rows = StackOverDirections(Pullback(excerpt.function), excerpt.arguments, AllEntries(excerpt.output()));
  return PickEntries(Transpose(Reshape(rows, {outputs, kBatch, inputs}), {1, 0, 2}), entries);
}

}  // namespace

Value VectorJacobianProduct(const Excerpt& excerpt, Value cotangent) {
  return Inline(Pullback(excerpt.function), Joined(excerpt.arguments, {cotangent}))[0];
}

Value JacobianVectorProduct(const Excerpt& excerpt, Value tangent) {
  return Inline(Pushforward(excerpt.function), Joined(excerpt.arguments, {tangent}))[0];
}

const Instruction* FindCouplingOfSamples(const Excerpt& excerpt) {
  const Function& function = excerpt.function;
  const auto has_batch = [&](ValueId value) { return BatchAxis(function.type(value).dims).has_value(); };
  for (const Instruction& instruction : function.instructions()) {
    const bool sums_samples = !HasBody(instruction.opcode) && std::ranges::any_of(instruction.operands, has_batch) &&
                              !has_batch(instruction.result());
    if (sums_samples || IsCollective(instruction.opcode) || instruction.Is(Opcode::kBatchNormalize) ||
        instruction.Is(Opcode::kChannelTotal))
      return &instruction;
  }
  return nullptr;
}

std::string WhyNoJacobian(const Excerpt& excerpt) {
  constexpr int64_t kMostEntries = int64_t{1} << 22;
  const int64_t inputs = ElementCount(excerpt.input().dims), outputs = ElementCount(excerpt.output().dims);
  if (std::min(inputs, outputs) > 0 && std::max(inputs, outputs) <= kMostEntries) return "";
  return absl::StrCat("differentiates ", outputs, " entries by ", inputs, ", but both must be from 1 to ",
                      kMostEntries);
}

Value JacobianOf(const Excerpt& excerpt, const Dims& entries) {
  return Reshape(JacobianMatrix(excerpt, entries), Joined(excerpt.output().dims, {std::ssize(entries)}));
}

Value DivergenceOf(const Excerpt& excerpt, const Dims& entries) {
  const int64_t size = std::ssize(entries);
  const Value matrix = JacobianMatrix(excerpt, entries);
  const Type grid = {DType::kI32, {size, size}};
  const Value is_diagonal = Equal(Iota(matrix.builder(), grid, 0), Iota(matrix.builder(), grid, 1));
  return Reshape(Sum(Where(Spread(is_diagonal, matrix.dims(), {0}), matrix), {1, 2}), {kBatch, 1});
}

Value LaplacianOf(const Excerpt& excerpt, const Dims& entries) {
  return SumOverDirections(Curvature(excerpt.function), excerpt.arguments, entries);
}

Dims AllEntries(const Type& type) {
  Dims entries(ElementCount(type.dims));
  std::iota(entries.begin(), entries.end(), 0);
  return entries;
}

}  // namespace weft::compiler

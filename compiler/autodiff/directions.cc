#include "compiler/autodiff/directions.h"

#include "compiler/autodiff/excerpt.h"
#include "compiler/autodiff/vectorize.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// A few sweeps side by side fuse with each other and with the forward pass. Many are better as one with an axis more,
// and so are those with loops, which would each be repeated.
bool RunsSideBySide(const Function& sweep, const Dims& entries) {
  constexpr size_t kMostSweeps = 4;
  return entries.size() <= (sweep.Has(Opcode::kScan) ? 1 : kMostSweeps);
}

const Type& DirectionType(const Function& sweep) { return sweep.type(sweep.parameters().back()); }
Dims WithoutBatch(const Dims& dims) { return {dims.begin() + 1, dims.end()}; }

Values SweepAlong(const Function& sweep, const Values& arguments, int64_t entry) {
  const auto& [dtype, dims] = DirectionType(sweep);
  std::vector<double> unit(ElementCount(dims));
  unit.at(entry) = 1;
  const Value direction =
      Spread(Table(arguments[0].builder(), {dtype, WithoutBatch(dims)}, std::move(unit)), dims, {0});
  return Inline(sweep, Joined(arguments, {direction}));
}

Values SweepAlongAll(const Function& sweep, const Values& arguments, const Dims& entries) {
  Builder& builder = arguments[0].builder();
  const auto& [dtype, dims] = DirectionType(sweep);
  const Dims count = {std::ssize(entries)};
  const Type grid = {DType::kI32, {count[0], ElementCount(dims)}};
  const Value places = Table(builder, {grid.dtype, count}, {entries.begin(), entries.end()});
  const Value units = Cast(Equal(Broadcast(places, grid.dims, {0}), Iota(builder, grid, 1)), dtype);
  return Vectorize(sweep, arguments,
                   Spread(Reshape(units, Joined(count, WithoutBatch(dims))), Joined(count, dims), {1}));
}

// Whether its sum over the directions is the same operation on the sums of those operands that vary with them.
bool CommutesWithSums(const Function& sweep, const Instruction& instruction, const std::vector<bool>& varies) {
  const auto is_fixed = [&](ValueId operand) { return !varies[sweep.position(operand)]; };
  const auto is_addend = [&](ValueId operand) { return !is_fixed(operand) || sweep.splat(operand) == 0; };
  const std::span<const ValueId> x = instruction.operands;
  if (IsView(instruction.opcode) || instruction.Is(Opcode::kConcatenate) || instruction.Is(Opcode::kFft) ||
      instruction.Is(ScalarOp::kAdd) || instruction.Is(ScalarOp::kSubtract) || instruction.Is(ScalarOp::kNegate))
    return std::ranges::all_of(x, is_addend);
  if (instruction.Is(ScalarOp::kSelect)) return is_fixed(x[0]) && is_addend(x[1]) && is_addend(x[2]);
  if (instruction.Is(ScalarOp::kMultiply) || instruction.Is(Opcode::kDot) || IsConvolution(instruction.opcode))
    return is_fixed(x[0]) || is_fixed(x[1]);
  if (instruction.Is(ScalarOp::kDivide)) return is_fixed(x[1]);
  return instruction.Is(Opcode::kReduce) && instruction.attr<ReduceAttr>().kind == Reduction::kSum;
}

// The end of a sweep that is linear in what varies with the direction.
struct LinearEnd {
  std::vector<bool> contains;   // By position.
  std::vector<ValueId> inputs;  // What varies, and enters it.
};

LinearEnd FindLinearEnd(const Function& sweep, const std::vector<bool>& varies) {
  LinearEnd end = {std::vector<bool>(sweep.size()), {}};
  std::vector<bool> is_summed(sweep.value_count());
  is_summed[sweep.results()[0]] = true;
  for (ValueId value = sweep.value_count() - 1; value >= 0; --value) {
    if (!is_summed[value] || !varies[sweep.position(value)]) continue;
    const Instruction& instruction = sweep.definition(value);
    if (!CommutesWithSums(sweep, instruction, varies)) {
      end.inputs.push_back(value);
      continue;
    }
    end.contains[sweep.position(value)] = true;
    for (const ValueId operand : instruction.operands) is_summed[operand] = true;
  }
  return end;
}

Values SumsOfResults(const Function& sweep, const Values& arguments, const Dims& entries) {
  if (!RunsSideBySide(sweep, entries)) {
    Values sums = SweepAlongAll(sweep, arguments, entries);
    for (Value& sum : sums) sum = Sum(sum, {0});
    return sums;
  }
  Values sums(sweep.results().size());
  for (const int64_t entry : entries)
    std::ranges::transform(sums, SweepAlong(sweep, arguments, entry), sums.begin(), AddPresent);
  return sums;
}

}  // namespace

Value StackOverDirections(const Function& sweep, const Values& arguments, const Dims& entries) {
  if (!RunsSideBySide(sweep, entries)) return SweepAlongAll(sweep, arguments, entries)[0];
  Values slices;
  for (const int64_t entry : entries) slices.push_back(Unsqueeze(SweepAlong(sweep, arguments, entry)[0]));
  return Concatenate(slices, 0);
}

Value SumOverDirections(const Function& sweep, const Values& arguments, const Dims& entries) {
  const std::vector<bool> varies = Dependents(sweep, {&sweep.parameters().back(), 1});
  // Taking a sweep apart would repeat its loops.
  if (entries.size() == 1 || !varies[sweep.position(sweep.results()[0])] || sweep.Has(Opcode::kScan))
    return SumsOfResults(sweep, arguments, entries)[0];
  const LinearEnd end = FindLinearEnd(sweep, varies);
  Function beginning = sweep;
  beginning.set_results(end.inputs);
  const Values sums = SumsOfResults(RemoveDeadCode(beginning), arguments, entries);

  Builder& builder = arguments[0].builder();
  const int origin = builder.origin();
  Rewriter summed(sweep, builder);
  for (size_t i = 0; i < arguments.size(); ++i) summed[sweep.parameters()[i]] = arguments[i];
  for (size_t i = 0; i < sums.size(); ++i) summed[end.inputs[i]] = sums[i];
  for (int position = 0; position < sweep.size(); ++position) {
    if (end.contains[position] || (!varies[position] && !sweep[position].Is(Opcode::kParameter)))
      summed.Copy(sweep[position]);
  }
  builder.set_origin(origin);
  return summed.Results()[0];
}

}  // namespace weft::compiler

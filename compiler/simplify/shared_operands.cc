#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// The other axes, as they are numbered once `axis` is gone.
Axes AxesWithout(Axes axes, int axis) {
  EraseIf(axes, [&](int other) { return other == axis; });
  for (int& other : axes) other -= other > axis ? 1 : 0;
  return axes;
}

// What x holds at every position along `axis`, if it was broadcast along that; otherwise absent.
Value Unbroadcast(Value x, int axis, int depth = 0) {
  constexpr int kDeepest = 8;
  const Dims dims = Pick(x.dims(), OtherAxes({axis}, x.rank()));
  const Instruction& source = x.definition();
  if (const std::optional<double> number = x.splat()) return x.builder().Constant({x.dtype(), dims}, *number);
  if (source.Is(Opcode::kBroadcast) && !Contains(source.axes(), axis))
    return Broadcast(x.operand(0), dims, AxesWithout(source.axes(), axis));
  if (depth == kDeepest) return {};
  if (source.Is(Opcode::kTranspose)) {
    const int before = source.axes()[axis];
    const Value inner = Unbroadcast(x.operand(0), before, depth + 1);
    return inner ? Transpose(inner, AxesWithout(source.axes(), before)) : inner;
  }
  if (source.Is(Opcode::kReshape) && axis == 0 && x.operand(0).rank() > 0 && x.operand(0).dims()[0] == x.dims()[0]) {
    const Value inner = Unbroadcast(x.operand(0), 0, depth + 1);
    return inner ? Reshape(inner, dims) : inner;
  }
  if (!source.Is(Opcode::kElementwise)) return {};
  Values operands = x.operands();
  for (Value& operand : operands) {
    operand = Unbroadcast(operand, axis, depth + 1);
    if (!operand) return {};
  }
  return x.builder().Emit(Opcode::kElementwise, operands, source.attributes, {x.dtype(), dims})[0];
}

// The product, with batch axis number `index` as a free axis of the operand that varies along it. Absent if both do.
Value WithSharedOperand(Values x, DotAttr dot, size_t index) {
  const auto batches = static_cast<int>(dot.lhs_batch.size());
  // For each axis of each operand, the one of the result that it becomes.
  std::array<Axes, 2> places = {Axes(x[0].rank(), -1), Axes(x[1].rank(), -1)};
  int next = batches;
  for (int i = 0; i < batches; ++i) places[0][dot.lhs_batch[i]] = places[1][dot.rhs_batch[i]] = i;
  for (const int axis : dot.LhsFree(x[0].rank())) places[0][axis] = next++;
  for (const int axis : dot.RhsFree(x[1].rank())) places[1][axis] = next++;

  Value shared = Unbroadcast(x[1], dot.rhs_batch[index]);
  if (!shared) {
    shared = Unbroadcast(x[0], dot.lhs_batch[index]);
    if (!shared) return {};
    std::swap(x[0], x[1]), std::swap(places[0], places[1]);
    dot = {dot.rhs_contracted, dot.lhs_contracted, dot.rhs_batch, dot.lhs_batch};
  }
  const int gone = dot.rhs_batch[index];
  dot.lhs_batch.erase(dot.lhs_batch.begin() + index);
  dot.rhs_batch = AxesWithout(dot.rhs_batch, gone);
  dot.rhs_contracted = AxesWithout(dot.rhs_contracted, gone);
  places[1].erase(places[1].begin() + gone);

  Axes order;
  for (const int axis : Joined(dot.lhs_batch, dot.LhsFree(x[0].rank()))) order.push_back(places[0][axis]);
  for (const int axis : dot.RhsFree(shared.rank())) order.push_back(places[1][axis]);
  return Transpose(Dot(x[0], shared, dot), InversePermutation(order));
}

}  // namespace

Function MergeSharedProducts(const Function& function) {
  const auto is_batched = [](const Instruction& step) {
    return step.Is(Opcode::kDot) && step.operands.size() == 2 && !step.attr<DotAttr>().lhs_batch.empty();
  };
  return RemoveDeadCode(RewriteWhere(
      function, is_batched, [](const Instruction& instruction, Rewriter& rewriter) -> std::optional<Values> {
        const auto& dot = instruction.attr<DotAttr>();
        for (size_t index = 0; index < dot.lhs_batch.size(); ++index) {
          if (const Value merged = WithSharedOperand(rewriter.Operands(instruction), dot, index)) return Values{merged};
        }
        return std::nullopt;
      }));
}

}  // namespace weft::compiler

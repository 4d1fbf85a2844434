#include <algorithm>
#include <array>

#include "compiler/ir/elements.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

bool IsEmpty(Value x) { return ElementCount(x.dims()) == 0; }

// Each of the following returns an absent value if it has nothing to offer.

Value FoldElementwise(ScalarOp op, const Values& x, const Type& type) {
  if (std::ranges::all_of(x, [](Value operand) { return operand.splat().has_value(); })) {
    std::array<double, 3> numbers{};
    for (size_t i = 0; i < x.size(); ++i) numbers[i] = RoundTo(x[i].dtype(), *x[i].splat());
    return x[0].builder().Constant(type, RoundTo(type.dtype, Evaluate(op, numbers[0], numbers[1], numbers[2])));
  }
  const auto is_negation = [](Value value) { return value.definition().Is(ScalarOp::kNegate); };
  switch (op) {
    case ScalarOp::kAdd:
      for (const int i : {1, 0}) {
        if (x[i].splat() == 0) return x[1 - i];
        if (is_negation(x[i])) return x[1 - i] - x[i].operand(0);
      }
      break;
    case ScalarOp::kMultiply:
      for (const int i : {1, 0}) {
        if (x[i].splat() == 1) return x[1 - i];
        if (x[i].splat() == -1) return -x[1 - i];
      }
      break;
    case ScalarOp::kScale:
      if (const auto factor = x[0].splat()) return *factor == 0 ? x[0] : x[0] * x[1];
      break;
    case ScalarOp::kSubtract:
      return x[1].splat() == 0 ? x[0] : Value();
    case ScalarOp::kDivide:
      return x[1].splat() == 1 ? x[0] : Value();
    case ScalarOp::kNegate:
      return is_negation(x[0]) ? x[0].operand(0) : Value();
    case ScalarOp::kSelect:
      return x[0].splat() ? x[*x[0].splat() != 0 ? 1 : 2] : Value();
    default:
      break;
  }
  return {};
}

Value MergeViews(const Instruction& view, Value x, const Dims& dims) {
  const Instruction& inner = x.definition();
  if (inner.Is(Opcode::kBroadcast) && x.operand(0).rank() == 0) return Broadcast(x.operand(0), dims, {});
  if (inner.opcode != view.opcode) return {};
  if (view.Is(Opcode::kReshape)) return Reshape(x.operand(0), dims);
  const auto compose = [](const Axes& table, Axes indices) {
    for (int& index : indices) index = table[index];
    return indices;
  };
  return view.Is(Opcode::kTranspose) ? Transpose(x.operand(0), compose(inner.axes(), view.axes()))
                                     : Broadcast(x.operand(0), dims, compose(view.axes(), inner.axes()));
}

// For each of some distinct axes, how many of them are smaller.
Axes Renumbered(const Axes& axes) {
  Axes places;
  for (const int axis : axes)
    places.push_back(static_cast<int>(std::ranges::count_if(axes, [&](int other) { return other < axis; })));
  return places;
}

// Reduces before it transposes, so that the reduction can share a loop with what it reads.
Value ReduceBeforeTranspose(const ReduceAttr& reduce, Value x) {
  if (!x.definition().Is(Opcode::kTranspose)) return {};
  Axes reduced, kept;
  for (int axis = 0; axis < x.rank(); ++axis)
    (Contains(reduce.axes, axis) ? reduced : kept).push_back(x.definition().axes()[axis]);
  std::ranges::sort(reduced);
  return Transpose(Reduce(reduce.kind, x.operand(0), reduced, reduce.rank_group), Renumbered(kept));
}

Value FoldConcatenation(const Values& pieces, int axis) {
  const Instruction& source = pieces[0].definition();
  bool undoes_split =
      source.Is(Opcode::kSplit) && source.attr<SplitAttr>().axis == axis && source.result_count == std::ssize(pieces);
  for (int i = 0; undoes_split && i < source.result_count; ++i) undoes_split = pieces[i].id() == source.result(i);
  if (undoes_split) return pieces[0].operand(0);

  Values merged;
  for (const Value piece : pieces) {
    if (IsEmpty(piece)) continue;
    if (merged.empty() || !piece.splat() || piece.splat() != merged.back().splat()) {
      merged.push_back(piece);
      continue;
    }
    Type longer = piece.type();
    longer.dims[axis] += merged.back().dims()[axis];
    merged.back() = piece.builder().Constant(longer, *piece.splat());
  }
  return Concatenate(merged, axis);
}

std::optional<Values> FoldSplit(const SplitAttr& split, Value x) {
  if (!x.definition().Is(Opcode::kConcatenate) || x.definition().axes()[0] != split.axis) return std::nullopt;
  const Values pieces = x.operands();
  const auto size = [&](Value piece) { return piece.dims()[split.axis]; };
  return std::ranges::equal(pieces, split.sizes, {}, size) ? std::optional(pieces) : std::nullopt;
}

// The one number in all results, if it follows from constant or empty operands.
std::optional<double> UniformResult(const Instruction& instruction, const Values& x) {
  if (IsView(instruction.opcode) && x[0].splat()) return x[0].splat();
  if (instruction.Is(Opcode::kConcatenate) && !std::ranges::all_of(x, IsEmpty)) return std::nullopt;
  if (std::ranges::none_of(x, IsEmpty)) return std::nullopt;
  return instruction.Is(Opcode::kReduce) ? IdentityOf(instruction.attr<ReduceAttr>().kind) : 0;
}

std::optional<Values> Fold(const Instruction& instruction, Rewriter& rewriter) {
  if (instruction.operands.empty() || HasBody(instruction.opcode) || IsCollective(instruction.opcode) ||
      instruction.Is(Opcode::kBatchNormalize)) {
    return std::nullopt;
  }
  const Values x = rewriter.Operands(instruction);
  const auto type = [&](int result) -> const Type& { return rewriter.source().type(instruction.result(result)); };
  if (const std::optional<double> number = UniformResult(instruction, x)) {
    Values constants;
    for (int i = 0; i < instruction.result_count; ++i)
      constants.push_back(rewriter.target().Constant(type(i), *number));
    return constants;
  }
  if (instruction.Is(Opcode::kSplit)) return FoldSplit(instruction.attr<SplitAttr>(), x[0]);

  Value folded;
  if (IsView(instruction.opcode)) folded = MergeViews(instruction, x[0], type(0).dims);
  if (instruction.Is(Opcode::kConcatenate)) folded = FoldConcatenation(x, instruction.axes()[0]);
  if (instruction.Is(Opcode::kReduce)) folded = ReduceBeforeTranspose(instruction.attr<ReduceAttr>(), x[0]);
  if (instruction.Is(Opcode::kElementwise)) folded = FoldElementwise(instruction.attr<ScalarAttr>().op, x, type(0));
  return folded ? std::optional(Values{folded}) : std::nullopt;
}

Function FoldAll(const Function& function) { return Rewrite(function, Fold); }

}  // namespace

Function Simplify(const Function& function) {
  Function folded = RemoveDeadCode(FoldAll(function));
  if (!folded.Has(Opcode::kScan)) return folded;
  // Only now do the bodies see which of their operands are constants.
  return RemoveDeadCode(RewriteBodies(folded, FoldAll));
}

}  // namespace weft::compiler

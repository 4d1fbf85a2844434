#include <algorithm>
#include <numbers>

#include "base/check.h"
#include "compiler/autodiff/differentiate.h"
#include "compiler/ir/collectives.h"
#include "compiler/ir/fourier.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// A tie gives each side half.
Value ShareOfLarger(Value a, Value b, Value g) { return Select(a > b, g, Where(Equal(a, b), 0.5 * g)); }

Values ElementwiseGradient(ScalarOp op, Values operands, Value y, Value g) {
  operands.resize(3);
  const Value a = operands[0], b = operands[1];
  switch (op) {  // NOLINTBEGIN(bugprone-branch-clone)
#define WEFT_SCALAR_OP(op, name, arity, typing, formula, ...) \
  case ScalarOp::op:                                          \
    return {__VA_ARGS__};
#include "compiler/ir/scalar_ops.def"
#undef WEFT_SCALAR_OP
  }  // NOLINTEND(bugprone-branch-clone)
  return {};
}

// For each entry, the product of the others along the last axis. It halves the axis and never divides, so that its own
// derivatives hold at zeros too.
Value ProductsOfOthers(Value x) {
  const int last = x.rank() - 1;
  const int64_t size = x.dims()[last], half = size / 2;
  if (size <= 1) return Like(x, 1);
  const Values pieces = Split(x, last, {half, half, size % 2});
  const Values outer =
      Split(ProductsOfOthers(Concatenate({pieces[0] * pieces[1], pieces[2]}, last)), last, {half, size % 2});
  return Concatenate({outer[0] * pieces[1], outer[0] * pieces[0], outer[1]}, last);
}

Value ProductsOfOthers(Value x, const Axes& axes) {
  const Axes kept = OtherAxes(axes, x.rank()), order = Joined(kept, axes);
  const Value rows = Reshape(Transpose(x, order), Joined(Pick(x.dims(), kept), {ElementCount(Pick(x.dims(), axes))}));
  return Transpose(Reshape(ProductsOfOthers(rows), Pick(x.dims(), order)), InversePermutation(order));
}

Value ReduceGradient(const ReduceAttr& reduce, Value x, Value y, Value g) {
  Check(reduce.rank_group == kAllRanks, "a reduction over a group of ranks has no gradient of its own");
  const auto spread = [&](Value reduced) { return Spread(reduced, x.dims(), reduce.axes); };
  if (reduce.kind == Reduction::kSum) return spread(g);
  if (reduce.kind == Reduction::kProduct) return spread(g) * ProductsOfOthers(x, reduce.axes);
  const Value is_extreme = Cast(Equal(x, spread(y)), x.dtype());
  return is_extreme * spread(g / Sum(is_extreme, reduce.axes));
}

// The roles of one operand's axes in a product.
struct Side {
  Value value;
  Axes batch, free, contracted;
  Axes free_in_result;
};

Value DotGradient(const Side& own, const Side& other, Value g) {
  const Axes batch_in_result = AxisRange(0, static_cast<int>(own.batch.size()));
  // The other operand's contracted axes come out in ascending order; these are their partners in this one.
  Axes partners;
  for (int axis = 0; axis < other.value.rank(); ++axis) {
    const auto* found = std::ranges::find(other.contracted, axis);
    if (found != other.contracted.end()) partners.push_back(own.contracted[found - other.contracted.begin()]);
  }
  // Of the two operand orders, take the one that usually needs no transpose.
  if (!partners.empty() && !own.free.empty() && partners[0] < own.free[0]) {
    const Value product = Dot(other.value, g, {other.free, other.free_in_result, other.batch, batch_in_result});
    return Transpose(product, InversePermutation(Joined(Joined(own.batch, partners), own.free)));
  }
  const Value product = Dot(g, other.value, {other.free_in_result, other.free, batch_in_result, other.batch});
  return Transpose(product, InversePermutation(Joined(Joined(own.batch, own.free), partners)));
}

Values DotGradients(const DotAttr& dot, const Values& x, Value g) {
  const Axes lhs_free = dot.LhsFree(x[0].rank());
  const auto first = static_cast<int>(dot.lhs_batch.size()), middle = first + static_cast<int>(lhs_free.size());
  const Side lhs = {x[0], dot.lhs_batch, lhs_free, dot.lhs_contracted, AxisRange(first, middle)};
  const Side rhs = {x[1], dot.rhs_batch, dot.RhsFree(x[1].rank()), dot.rhs_contracted, AxisRange(middle, g.rank())};
  return {DotGradient(lhs, rhs, g), DotGradient(rhs, lhs, g), g};
}

Values ConvolutionGradients(const Instruction& instruction, const Values& x, Value g) {
  const auto& attr = instruction.attr<ConvolutionAttr>();
  if (instruction.Is(Opcode::kConvolution)) {
    return {ConvolutionToInput(g, x[1], attr, x[0].dims()), ConvolutionToKernel(x[0], g, attr, x[1].dims())};
  }
  if (instruction.Is(Opcode::kConvolutionToInput)) {
    return {Convolution(g, x[1], attr), ConvolutionToKernel(g, x[0], attr, x[1].dims())};
  }
  return {ConvolutionToInput(x[1], g, attr, x[0].dims()), Convolution(x[0], g, attr)};
}

Value TransposedCollective(const Instruction& instruction, Value x, Value g) {
  switch (instruction.opcode) {
    using enum Opcode;
    case kAllReduce:
      Check(instruction.attr<AllReduceAttr>().kind == Reduction::kSum, "only a sum over ranks has a gradient");
      return AllReduce(g, instruction.attr<AllReduceAttr>());
    case kAllGather:
      return ReduceScatter(g, x.dims()[0], instruction.attr<BlocksAttr>());
    case kReduceScatter:
      return AllGather(g, x.dims()[0], instruction.attr<BlocksAttr>());
    case kBroadcastFrom:
      return ReduceTo(g, instruction.attr<RootAttr>().root);
    case kReduceTo:
      return BroadcastFrom(g, instruction.attr<RootAttr>().root);
    default:
      Check(instruction.Is(kMix), "a collective that only partitioning makes is differentiated");
      return Mix(g, instruction.attr<MixAttr>().Transposed());
  }
}

Values WithZeros(Values cotangents, const Values& results) {
  for (size_t i = 0; i < cotangents.size(); ++i) {
    if (!cotangents[i]) cotangents[i] = Like(results[i], 0);
  }
  return cotangents;
}

}  // namespace

Values OperandCotangents(const Instruction& instruction, const Values& operands, const Values& results,
                         const Values& cotangents) {
  const Value x = operands[0], g = cotangents[0];
  if (instruction.Is(Opcode::kSplit))
    return {Concatenate(WithZeros(cotangents, results), instruction.attr<SplitAttr>().axis)};
  if (instruction.Is(Opcode::kParallelScan)) {
    const Values given = WithZeros(Range(cotangents, 0, results.size() - 1), results);
    return x.builder().Emit(Opcode::kParallelScanGradient, Joined(Joined(operands, {results.back()}), given),
                            instruction.attributes);
  }
  if (IsComposite(instruction.opcode)) return CompositeGradient(instruction, operands, results, cotangents);
  if (!g) return {};  // Elsewhere only the first result has a gradient.
  if (IsCollective(instruction.opcode)) return {TransposedCollective(instruction, x, g)};

  switch (instruction.opcode) {
    using enum Opcode;
    case kElementwise:
      return ElementwiseGradient(instruction.attr<ScalarAttr>().op, operands, results[0], g);
    case kBroadcast:
      return {Sum(g, OtherAxes(instruction.axes(), g.rank()))};
    case kReshape:
      return {Reshape(g, x.dims())};
    case kTranspose:
      return {Transpose(g, InversePermutation(instruction.axes()))};
    case kConcatenate: {
      Dims sizes;
      for (const Value piece : operands) sizes.push_back(piece.dims()[instruction.axes()[0]]);
      return Split(g, instruction.axes()[0], sizes);
    }
    case kReduce:
      return {ReduceGradient(instruction.attr<ReduceAttr>(), x, results[0], g)};
    case kInverse: {
      const int rows = x.rank() - 2;
      const DotAttr product = {{rows + 1}, {rows}, AxisRange(0, rows), AxisRange(0, rows)};
      return {-Dot(Dot(results[0], g, product), results[0], product)};
    }
    case kDot:
      return DotGradients(instruction.attr<DotAttr>(), operands, g);
    case kConvolution:
    case kConvolutionToInput:
    case kConvolutionToKernel:
      return ConvolutionGradients(instruction, operands, g);
    case kAttention:
      return g.builder().Emit(kAttentionGradient, Joined(Joined(operands, results), {g}), instruction.attributes);
    case kWindowReduce:
      return g.builder().Emit(kWindowScatter, Joined({g}, Range(results, 1, results.size())), instruction.attributes,
                              x.type());
    case kWindowScatter:
      if (operands.size() == 1) return {WindowReduce(g, instruction.attr<WindowAttr>())};
      return {Gather(Reshape(g, {g.dims()[0], g.dims()[1], ElementCount(Pick(g.dims(), AxisRange(2, g.rank())))}),
                     operands[1], 2)};
    case kGather:
      return {ScatterAdd(g, operands[1], instruction.axes()[0], x.dims()[instruction.axes()[0]])};
    case kScatterAdd:
      return {Gather(g, operands[1], instruction.axes()[0])};
    case kFft:
      return {TransposedFft(g, instruction.attr<FftAttr>(), x.dims())};
    case kShard:
      return {Shard(g, {instruction.attr<ShardAttr>().gradient_layout, instruction.attr<ShardAttr>().layout})};
    case kAsPartial:
    case kAsVarying:
      return {g};
    default:
      break;
  }
  throw InternalError(std::string(InfoOf(instruction.opcode).name) + " has no gradient here");
}

}  // namespace weft::compiler

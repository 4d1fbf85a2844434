#include <limits>
#include <ranges>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// The sum over `axes`, repeated along them.
Value SumAlong(Value x, const Axes& axes) { return Spread(Sum(x, axes), x.dims(), axes); }

Value DecomposeSoftmax(Value x, const Axes& axes, Precision precision) {
  const double smallest =
      x.dtype() == DType::kF64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  const Value exponentials = Exp(x - Spread(Reduce(Reduction::kMax, x, axes), x.dims(), axes));
  // One division for each slice is faster, but rounds twice.
  const Value shares = precision == Precision::kFp32
                           ? exponentials / SumAlong(exponentials, axes)
                           : exponentials * Spread(1 / Sum(exponentials, axes), x.dims(), axes);
  return Max(shares, std::sqrt(smallest));
}

Value MeanAlong(Value x, const Axes& axes) {
  return Spread(Sum(x, axes) / static_cast<double>(ElementCount(Pick(x.dims(), axes))), x.dims(), axes);
}

// The arithmetic that layer normalization and its gradient share.
struct SliceStatistics {
  Value centered, inverse_deviation;

  SliceStatistics(Value x, const LayerNormalizeAttr& attr) : centered(x - MeanAlong(x, attr.axes)) {
    const Value variance =
        Sum(centered * centered, attr.axes) / static_cast<double>(ElementCount(Pick(x.dims(), attr.axes)));
    inverse_deviation = Spread(1 / Sqrt(variance + attr.epsilon), x.dims(), attr.axes);
  }
  Value Normalized() const { return centered * inverse_deviation; }
};

Value LayerNormalizeGradient(Value x, Value y, Value g, const LayerNormalizeAttr& attr) {
  return (g - MeanAlong(g, attr.axes) - y * MeanAlong(g * y, attr.axes)) * SliceStatistics(x, attr).inverse_deviation;
}

Value PerEntry(Value per_channel, const Dims& dims) { return Broadcast(per_channel, dims, {1}); }

Value ChannelSum(Value x, int rank_group) { return Sum(x, OtherAxes({1}, x.rank()), rank_group); }

// The arithmetic that batch normalization and its gradient share.
class ChannelStatistics {
 public:
  ChannelStatistics(Value x, const NormalizeAttr& attr)
      : attr_(attr),
        count_(BatchSize(x.builder(), x.dtype(), attr.rank_group) *
               static_cast<double>(ElementCount(Pick(x.dims(), OtherAxes({1}, x.rank()))))) {}

  Value count() const { return count_; }
  // Of the variance.
  Value Divisor() const { return count_ - (attr_.bessel ? 1 : 0); }
  Value Mean(Value x) const { return ChannelSum(x, attr_.rank_group) / count_; }
  Value CorrectedMean(Value x) const { return ChannelSum(x, attr_.rank_group) / Divisor(); }
  Value Corrected(Value mean) const { return mean * (count_ / Divisor()); }
  Value HasSpread() const { return count_ > 1; }

 private:
  NormalizeAttr attr_;
  Value count_;
};

// The mean of the squares saves a pass over x, but cancels where the mean is large. So it serves only a product that
// will be rounded to bf16, which loses more.
Values DecomposeBatchNormalize(Value x, const NormalizeAttr& attr, Precision precision) {
  const ChannelStatistics channels(x, attr);
  const Value mean = channels.Mean(x);
  const Value centered = x - PerEntry(mean, x.dims());
  const Opcode source = (x.definition().Is(ScalarOp::kAdd) ? x.operand(0) : x).definition().opcode;
  const bool takes_one_pass = precision == Precision::kBf16 && x.dtype() == DType::kF32 && IsConvolution(source);
  const Value spread = takes_one_pass ? Max(channels.CorrectedMean(x * x) - channels.Corrected(mean * mean), 0)
                                      : channels.CorrectedMean(centered * centered);
  const Value variance = Select(channels.HasSpread(), attr.floored ? Max(spread, attr.epsilon) : spread, 1);
  const Value inverse_deviation = PerEntry(1 / Sqrt(variance + attr.epsilon), x.dims());
  return {centered * inverse_deviation, mean, variance, inverse_deviation};
}

Value ChannelTotal(Value x, Value factors, int rank_group) {
  return x.builder().Emit(Opcode::kChannelTotal, {x, factors}, GroupAttr{rank_group})[0];
}

// It depends on x only through results that have gradients, so that it can be differentiated in turn.
Value BatchNormalizeGradient(const Values& results, const Values& cotangents, const NormalizeAttr& attr) {
  const Value normalized = results[0], variance = results[2], inverse_deviation = results[3];
  const Value g = cotangents[0], g_inverse = cotangents[3];
  if (!g && !g_inverse) return {};
  const ChannelStatistics channels(normalized, attr);
  const auto share = [&](Value count) { return Broadcast(1 / count, variance.dims(), {}); };
  // A floored variance does not move with x. The margin keeps the test true of a floor that was rounded to f32.
  const Value follows_x = variance > (attr.floored ? attr.epsilon * (1 + std::numeric_limits<float>::epsilon()) : -1);
  const Value pull = AddPresent(g ? g * normalized : g, g_inverse ? g_inverse * inverse_deviation : g_inverse);
  const Value through_variance =
      normalized *
      ChannelTotal(pull, Where(channels.HasSpread(), Where(follows_x, share(channels.Divisor()))), attr.rank_group);
  if (!g) return -through_variance * inverse_deviation;
  return (g - ChannelTotal(g, share(channels.count()), attr.rank_group) - through_variance) * inverse_deviation;
}

std::optional<Values> FoldSoftmaxIntoCrossEntropy(const Instruction& instruction, Rewriter& rewriter) {
  Value p = rewriter[instruction.operands[0]], targets = rewriter[instruction.operands[1]];
  Values views;
  for (; p.definition().Is(Opcode::kReshape) || p.definition().Is(Opcode::kTranspose); p = p.operand(0)) {
    views.push_back(p);
    targets = p.definition().Is(Opcode::kReshape) ? Reshape(targets, p.operand(0).dims())
                                                  : Transpose(targets, InversePermutation(p.definition().axes()));
  }
  if (!p.definition().Is(Opcode::kSoftmax)) return std::nullopt;
  Builder& builder = rewriter.target();
  Values terms = builder.Emit(Opcode::kSoftmaxCrossEntropy, {p.operand(0), targets}, p.definition().attributes);
  for (const Value view : std::views::reverse(views)) {
    terms = builder.Emit(view.definition().opcode, terms, view.definition().attributes, view.type());
  }
  return terms;
}

std::optional<Values> DecomposeOne(const Instruction& instruction, Rewriter& rewriter, Precision precision) {
  Values x = rewriter.Operands(instruction);
  if (instruction.Is(ScalarOp::kStopGradient)) return x;
  switch (instruction.opcode) {
    case Opcode::kSoftmax:
      return Values{DecomposeSoftmax(x[0], instruction.axes(), precision)};
    case Opcode::kSoftmaxCrossEntropy:
      return Values{Apply(ScalarOp::kCrossEntropy, {DecomposeSoftmax(x[0], instruction.axes(), precision), x[1]})};
    case Opcode::kBatchNormalize:
      return DecomposeBatchNormalize(x[0], instruction.attr<NormalizeAttr>(), precision);
    case Opcode::kChannelTotal:
      return Values{PerEntry(ChannelSum(x[0], instruction.attr<GroupAttr>().rank_group) * x[1], x[0].dims())};
    case Opcode::kLayerNormalize:
      return Values{SliceStatistics(x[0], instruction.attr<LayerNormalizeAttr>()).Normalized()};
    default:
      return std::nullopt;
  }
}

}  // namespace

Values CompositeGradient(const Instruction& composite, const Values& operands, const Values& results,
                         const Values& cotangents) {
  if (composite.Is(Opcode::kBatchNormalize)) {
    return {BatchNormalizeGradient(results, cotangents, composite.attr<NormalizeAttr>())};
  }
  const Value cotangent = cotangents[0];
  if (composite.Is(Opcode::kChannelTotal)) {
    return {ChannelTotal(cotangent, operands[1], composite.attr<GroupAttr>().rank_group)};
  }
  if (composite.Is(Opcode::kLayerNormalize)) {
    return {LayerNormalizeGradient(operands[0], results[0], cotangent, composite.attr<LayerNormalizeAttr>())};
  }
  const Axes& axes = composite.axes();
  if (composite.Is(Opcode::kSoftmax)) return {results[0] * (cotangent - SumAlong(cotangent * results[0], axes))};
  // Exact even where the softmax was floored, so that a confidently wrong model still learns.
  const Value y = Softmax(operands[0], axes);
  const Value weighted = cotangent * Max(operands[1], 0);
  return {y * SumAlong(weighted, axes) - weighted, -(cotangent * Log(y))};
}

Function FormComposites(const Function& function) {
  const auto applies = [](const Instruction& instruction) { return instruction.Is(ScalarOp::kCrossEntropy); };
  return RemoveDeadCode(RewriteWhere(function, applies, FoldSoftmaxIntoCrossEntropy));
}

Function Decompose(const Function& function, Precision precision) {
  const auto applies = [](const Instruction& instruction) {
    return IsComposite(instruction.opcode) || instruction.Is(ScalarOp::kStopGradient);
  };
  return RewriteWhere(RewriteBodies(function, [](const Function& body) { return Decompose(body); }), applies,
                      [&](const Instruction& instruction, Rewriter& rewriter) {
                        return DecomposeOne(instruction, rewriter, precision);
                      });
}

}  // namespace weft::compiler

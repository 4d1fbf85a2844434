#include "compiler/simplify/attention.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/view.h"
#include "compiler/simplify/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

// A score this far below the others gets a softmax weight of 0.
constexpr double kBlocking = -1e4;

// Gives the batch axis two samples, which is enough to tell whether samples differ.
Dims Concrete(Dims dims) {
  std::ranges::replace(dims, kBatch, 2);
  return dims;
}

bool IsCausal(const View& mask, const std::vector<double>& values) {
  const int rank = mask.rank();
  const int64_t queries = mask.dims[rank - 2], keys = mask.dims[rank - 1];
  const auto [planes, strides] = CollapseAxes(mask.dims, AxisRange(0, rank - 2), {mask.strides});
  for (int64_t plane = 0; plane < ElementCount(planes); ++plane) {
    int64_t offset = 0, rest = plane;
    for (size_t axis = 0; axis < planes.size(); rest /= planes[axis++])
      offset += rest % planes[axis] * strides[0][axis];
    if (plane > 0 && offset == 0) continue;
    for (int64_t entry = 0; entry < queries * keys; ++entry) {
      const int64_t query = entry / keys, key = entry % keys;
      const double value = values[offset + query * mask.strides[rank - 2] + key * mask.strides[rank - 1]];
      if (!(key > query ? value <= kBlocking : value == 0)) return false;
    }
  }
  return queries == keys;
}

class AttentionFinder {
 public:
  AttentionFinder(const Function& function, const KnownParameters& parameters, const Target& target)
      : function_(function),
        parameters_(parameters),
        target_(target),
        users_(UsersOf(function)),
        is_trained_(Dependents(function, parameters.trained)) {}

  // `mix` is the product of the shares and the values.
  std::optional<Values> Replace(const Instruction& mix, Rewriter& rewriter) const {
    if (!IsBatchOfMatrices(mix)) return std::nullopt;
    const Type& type = function_.type(mix.result());
    const int last = type.rank() - 1;
    if (type.dtype != DType::kF32 || type.dims[0] != kBatch || mix.attr<DotAttr>().lhs_contracted != Axes{last})
      return std::nullopt;

    AttentionAttr attr;
    const Instruction* random = nullptr;
    const Instruction* softmax = Inner(BeforeDropout(mix.operands[0], attr.keep, random));
    if (softmax == nullptr || !softmax->Is(Opcode::kSoftmax) || softmax->axes() != Axes{last}) return std::nullopt;
    std::optional<ValueId> mask;
    const Instruction* scores = Scores(softmax->operands[0], attr.scale, mask);
    if (scores == nullptr) return std::nullopt;

    const auto& of_scores = scores->attr<DotAttr>();
    Values operands = {ByHead(Unscaled(scores->operands[0], attr.scale, rewriter), of_scores.lhs_contracted[0] != last),
                       ByHead(Unscaled(scores->operands[1], attr.scale, rewriter), of_scores.rhs_contracted[0] != last),
                       ByHead(rewriter[mix.operands[1]], mix.attr<DotAttr>().rhs_contracted[0] == last)};
    // The CPU's dropout stays a layer of its own, so that its mask does not depend on the ranks.
    const bool is_supported = target_.IsCuda() ? std::ranges::all_of(operands, SuitsCudnn) : random == nullptr;
    if (!is_supported || attr.scale <= 0) return std::nullopt;
    attr.is_causal = mask && IsConstantCausal(*mask);
    attr.has_bias = mask && !attr.is_causal;
    if (attr.has_bias) operands.push_back(ByHead(rewriter[*mask], false));
    if (random != nullptr) operands = Joined(operands, SeedAndOffset(rewriter.Operands(*random)));
    return Values{Reshape(rewriter.target().Emit(Opcode::kAttention, operands, attr)[0], type.dims)};
  }

 private:
  static bool SuitsCudnn(Value x) { return x.dims()[2] > 1 && x.dims()[3] % 8 == 0 && x.dims()[3] <= 128; }

  // As [B, heads, rows, columns].
  static Value ByHead(Value x, bool is_transposed) {
    if (x.rank() == 3) x = Reshape(x, {kBatch, 1, x.dims()[1], x.dims()[2]});
    return is_transposed ? Transpose(x, {0, 1, 3, 2}) : x;
  }

  // From the operands of a layer's `random`: a seed of this step, layer and rank.
  static Values SeedAndOffset(const Values& draw) {
    constexpr double kApart = 0x1p32;
    Builder& builder = draw[0].builder();
    const Value of_step = draw[0].operand(0).operand(0) + draw[0].operand(1).operand(0);
    return {Iota(builder, {DType::kI64, {kBatch}}, 0) * kApart + of_step + *draw[1].splat(),
            builder.Constant({DType::kI64, {1}}, 0)};
  }

  bool IsBatchOfMatrices(const Instruction& dot) const {
    if (!dot.Is(Opcode::kDot)) return false;
    const int rank = function_.type(dot.result()).rank();
    const auto& attr = dot.attr<DotAttr>();
    return (rank == 3 || rank == 4) && attr.lhs_batch == AxisRange(0, rank - 2) && attr.rhs_batch == attr.lhs_batch &&
           attr.lhs_contracted.size() == 1 && function_.type(dot.operands[0]).rank() == rank;
  }

  // The definition of a value that has one reader; else null.
  const Instruction* Inner(ValueId value) const {
    return users_[value].size() == 1 ? &function_.definition(value) : nullptr;
  }

  // Peels off a multiplication or division by a number.
  ValueId BeforeScaling(ValueId value, double& scale) const {
    const Instruction* step = Inner(value);
    if (step == nullptr || !(step->Is(ScalarOp::kMultiply) || step->Is(ScalarOp::kDivide))) return value;
    for (const int side : {1, 0}) {
      const std::optional<double> number = function_.splat(step->operands[side]);
      if (!number || (side == 0 && step->Is(ScalarOp::kDivide))) continue;
      scale *= step->Is(ScalarOp::kDivide) ? 1 / *number : *number;
      return step->operands[1 - side];
    }
    return value;
  }

  // A dropout is select(random < keep, x * (1 / keep), 0).
  ValueId BeforeDropout(ValueId value, double& keep, const Instruction*& random) const {
    const Instruction* select = Inner(value);
    if (select == nullptr || !select->Is(ScalarOp::kSelect) || function_.splat(select->operands[2]) != 0) return value;
    const Instruction* test = Inner(select->operands[0]);
    if (test == nullptr || !test->Is(ScalarOp::kLess)) return value;
    const Instruction* draw = Inner(test->operands[0]);
    const std::optional<double> chance = function_.splat(test->operands[1]);
    double scale = 1;
    const ValueId shares = BeforeScaling(select->operands[1], scale);
    if (draw == nullptr || !draw->Is(ScalarOp::kRandom) || !chance || std::abs(*chance * scale - 1) > 1e-6)
      return value;
    keep = *chance;
    random = keep < 1 ? draw : nullptr;
    return shares;
  }

  // The product of the queries and keys; null if the softmax reads anything else.
  const Instruction* Scores(ValueId value, double& scale, std::optional<ValueId>& mask) const {
    if (const Instruction* add = Inner(value); add != nullptr && add->Is(ScalarOp::kAdd)) {
      const int side = is_trained_[function_.position(add->operands[1])] ? 0 : 1;
      if (is_trained_[function_.position(add->operands[side])]) return nullptr;  // It would need a gradient.
      mask = add->operands[side];
      value = add->operands[1 - side];
    }
    const Instruction* dot = Inner(BeforeScaling(value, scale));
    return dot != nullptr && IsBatchOfMatrices(*dot) ? dot : nullptr;
  }

  // Walks up from `value` through views other than splits, and returns them, outermost first.
  std::vector<const Instruction*> ViewsAbove(ValueId& value) const {
    std::vector<const Instruction*> views;
    for (; IsView(function_.definition(value).opcode) && !function_.definition(value).Is(Opcode::kSplit);
         value = views.back()->operands[0])
      views.push_back(&function_.definition(value));
    return views;
  }

  Value Unscaled(ValueId value, double& scale, Rewriter& rewriter) const {
    const std::vector<const Instruction*> views = ViewsAbove(value);
    Value x = rewriter[BeforeScaling(value, scale)];
    const int origin = rewriter.target().origin();
    for (const Instruction* view : std::views::reverse(views)) x = rewriter.Clone(*view, {x})[0];
    rewriter.target().set_origin(origin);
    return x;
  }

  bool IsConstantCausal(ValueId mask) const {
    const std::vector<const Instruction*> views = ViewsAbove(mask);
    if (!function_.definition(mask).Is(Opcode::kParameter)) return false;
    std::optional<View> view = View::RowMajor(0, {DType::kF32, Concrete(function_.type(mask).dims)});
    for (const Instruction* step : std::views::reverse(views)) {
      const Dims dims = Concrete(function_.type(step->result()).dims);
      if (step->Is(Opcode::kBroadcast)) view = view->Broadcast(dims, step->axes());
      if (step->Is(Opcode::kTranspose)) view = view->Transpose(step->axes());
      if (step->Is(Opcode::kReshape)) view = view->Reshape(dims);
      if (!view) return false;
    }
    const std::optional<std::vector<double>> values = parameters_.values(mask);
    return values && IsCausal(*view, *values);
  }

  const Function& function_;
  const KnownParameters& parameters_;
  const Target& target_;
  Users users_;
  std::vector<bool> is_trained_;
};

}  // namespace

bool FusesAttention(const Target& target) {
  if (target.backend == Backend::kCpu) return target.precision != Precision::kBf16;
  return target.UsesTensorCores() && target.precision == Precision::kBf16 && target.has_fused_attention;
}

Function FormAttention(const Function& function, const KnownParameters& parameters, const Target& target) {
  if (!function.Has(Opcode::kSoftmax)) return function;
  const AttentionFinder finder(function, parameters, target);
  return RemoveDeadCode(Rewrite(function, [&](const Instruction& instruction, Rewriter& rewriter) {
    return finder.Replace(instruction, rewriter);
  }));
}

}  // namespace weft::compiler

#include "compiler/ir/verify.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>

#include "base/check.h"
#include "compiler/ir/fourier.h"

namespace weft::ir {
namespace {

bool AreDistinctAxes(const Axes& axes, int rank) {
  return std::ssize(OtherAxes(axes, rank)) + std::ssize(axes) == rank;
}

class TypeRules {
 public:
  TypeRules(const Function& function, const Instruction& instruction, const Type& declared)
      : function_(function), instruction_(instruction), declared_(declared) {}

  Types Infer() const {
    const OpcodeInfo& info = InfoOf(instruction_.opcode);
    Require(info.operands < 0 || info.operands == count(), "has the wrong number of operands");
    Require(info.blank.variant().index() == instruction_.attributes.variant().index(), "has the wrong attributes");
    switch (instruction_.opcode) {
      using enum Opcode;
      case kParameter:
        return {declared_};
      case kConstant:
        return {Constant()};
      case kIota:
        RequireAxes(instruction_.axes(), declared_.rank());
        Require(instruction_.axes().size() == 1, "needs one axis");
        return {declared_};
      case kBatchSize:
        return {{declared_.dtype, {}}};
      case kElementwise:
        return {Elementwise()};
      case kBroadcast:
        RequireAxes(instruction_.axes(), declared_.rank());
        Require(Pick(declared_.dims, instruction_.axes()) == in(0).dims, "changes a dim");
        return {Like(declared_.dims)};
      case kReshape:
        return {Reshape()};
      case kTranspose:
        Require(AreDistinctAxes(instruction_.axes(), in(0).rank()) && instruction_.axes().size() == in(0).dims.size(),
                "needs a permutation");
        return {Like(Pick(in(0).dims, instruction_.axes()))};
      case kSplit:
        return Split();
      case kConcatenate:
        return {Concatenate()};
      case kReduce:
        RequireAxes(instruction_.attr<ReduceAttr>().axes, in(0).rank());
        RequireArithmetic(in(0).dtype, Typing::kFloat);
        return {Like(Pick(in(0).dims, OtherAxes(instruction_.attr<ReduceAttr>().axes, in(0).rank())))};
      case kDot:
        return {Dot()};
      case kConvolution:
        return {Like(Convolved(in(0).dims, in(1).dims))};
      case kConvolutionToInput:
        Require(Convolved(declared_.dims, in(1).dims) == in(0).dims, "is not the transpose of a convolution");
        return {Like(declared_.dims)};
      case kConvolutionToKernel:
        Require(Convolved(in(0).dims, declared_.dims) == in(1).dims, "is not the transpose of a convolution");
        return {Like(declared_.dims)};
      case kAttention:
      case kAttentionGradient:
        return Attention();
      case kWindowReduce:
        return Windows(in(0));
      case kWindowScatter:
        return {WindowScatter()};
      case kGather:
        return {Like(Gathered(in(0).dims))};
      case kScatterAdd:
        Require(Gathered(declared_.dims) == in(0).dims, "is not the transpose of a gather");
        return {Like(declared_.dims)};
      case kSortOrder:
        RequireArithmetic(in(0).dtype, Typing::kFloat);
        Require(in(0).rank() > 0 && in(0).dims.back() != kBatch, "needs a last axis other than the batch");
        return {{DType::kI32, in(0).dims}};
      case kFft:
        return {Like(Transformed(instruction_.attr<FftAttr>()))};
      case kInverse:
        RequireArithmetic(in(0).dtype, Typing::kFloat);
        Require(in(0).rank() >= 2 && in(0).dims.back() == in(0).dims[in(0).rank() - 2], "needs square matrices");
        return {in(0)};
      case kScan:
        return Scan();
      case kParallelScan:
      case kParallelScanGradient:
        return ParallelScan();
      case kSoftmaxCrossEntropy:
        Require(in(0) == in(1), "needs operands of one type");
        [[fallthrough]];
      case kSoftmax:
        RequireAxes(instruction_.axes(), in(0).rank());
        return {in(0)};
      case kAllGather:
        return {Like(Regrouped(in(0).dims, declared_.dims))};
      case kReduceScatter:
        RequireArithmetic(in(0).dtype, Typing::kFloat);
        return {Like(Regrouped(declared_.dims, in(0).dims))};
      case kMix: {
        const auto& [receivers, senders, weights] = instruction_.attr<MixAttr>();
        Require(receivers.size() == weights.size() && senders.size() == weights.size(), "has incomplete entries");
      }
        [[fallthrough]];
      case kAllReduce:
      case kReduceTo:
        RequireArithmetic(in(0).dtype, Typing::kFloat);
        return {in(0)};
      case kAllToAll:
        return {AllToAll()};
      case kExchange:
        return {Like(Joined({std::ssize(instruction_.attr<ExchangeAttr>().sources)}, in(0).dims))};
      case kReshard:
        return OperandTypes();
      case kOwnRows:
        Require(in(0).rank() > 0, "needs rows");
        return {Like(Joined({kBatch}, Pick(in(0).dims, AxisRange(1, in(0).rank()))))};
      case kShard:
      case kAsPartial:
      case kAsVarying:
        Require(!BatchAxis(in(0).dims), "needs a value without a batch axis");
        [[fallthrough]];
      case kBroadcastFrom:
        return {in(0)};
      case kBatchNormalize:
        Require(in(0).rank() >= 2 && in(0).dims[0] == kBatch, "needs a batch axis and a channel axis");
        return {in(0), Like({in(0).dims[1]}), Like({in(0).dims[1]}), in(0)};
      case kChannelTotal:
        Require(in(0).rank() >= 2 && in(1) == Like({in(0).dims[1]}), "needs a factor for each channel");
        return {in(0)};
      case kLayerNormalize:
        RequireAxes(instruction_.attr<LayerNormalizeAttr>().axes, in(0).rank());
        return {in(0)};
    }
    throw InternalError("unknown opcode");
  }

 private:
  int count() const { return static_cast<int>(instruction_.operands.size()); }
  const Type& in(int index) const { return function_.type(instruction_.operands.at(index)); }
  Type Like(Dims dims) const { return {in(0).dtype, std::move(dims)}; }

  void Require(bool holds, const char* otherwise) const {
    if (holds) return;
    std::string types;
    for (int i = 0; i < count(); ++i) absl::StrAppend(&types, i > 0 ? ", " : "", ToString(in(i)));
    throw InternalError(absl::StrCat(std::string(InfoOf(instruction_.opcode).name), "(", types, ") ", otherwise));
  }

  void RequireAxes(const Axes& axes, int rank) const {
    Require(std::ranges::is_sorted(axes) && AreDistinctAxes(axes, rank), "needs ascending axes within the rank");
  }

  void RequireArithmetic(DType dtype, Typing typing) const {
    Require(dtype != DType::kBF16 && dtype != DType::kBool && (typing != Typing::kFloat || IsFloat(dtype)),
            "cannot compute in this type");
  }

  void RequireFloat(DType dtype) const { Require(IsFloat(dtype), "cannot compute in this type"); }

  Type Constant() const {
    const auto size = std::ssize(instruction_.attr<ConstantAttr>().values);
    Require(size == 1 || (!BatchAxis(declared_.dims) && size == ElementCount(declared_.dims)), "has the wrong size");
    return declared_;
  }

  Dims Transformed(const FftAttr& fft) const {
    RequireArithmetic(in(0).dtype, Typing::kFloat);
    const Dims& signal = fft.is_real && fft.is_inverse ? declared_.dims : in(0).dims;
    Require(fft.rank >= 1 && fft.rank <= 3 && std::ssize(signal) >= fft.rank + (fft.is_real ? 0 : 1),
            "needs 1 to 3 axes to transform");
    Require(std::ranges::min(FftLengths(fft, signal, signal)) > 0, "needs whole axes that are not empty");
    if (!fft.is_real) {
      Require(signal.back() == 2, "needs complex numbers");
      return signal;
    }
    const Dims spectrum = Joined(Dims(signal.begin(), signal.end() - 1), {HalfLength(signal.back()), 2});
    Require(!fft.is_inverse || spectrum == in(0).dims, "needs the spectrum of its result");
    return fft.is_inverse ? signal : spectrum;
  }

  Type Elementwise() const {
    const ScalarOpInfo& info = InfoOf(instruction_.attr<ScalarAttr>().op);
    Require(count() == info.arity, "has the wrong number of operands");
    const Type& last = in(count() - 1);
    if (info.typing == Typing::kDeclared) return {declared_.dtype, last.dims};
    RequireArithmetic(last.dtype, info.typing);
    for (int i = 0; i < count(); ++i) {
      DType wanted = info.typing == Typing::kRandom ? DType::kI64 : last.dtype;
      if (info.typing == Typing::kSelect && i == 0) wanted = DType::kBool;
      Require(in(i).dtype == wanted && in(i).dims == last.dims, "has operands that do not match");
    }
    if (info.typing == Typing::kPredicate) return {DType::kBool, last.dims};
    return info.typing == Typing::kRandom ? Type{DType::kF32, last.dims} : last;
  }

  Type Reshape() const {
    const auto before_batch = [](const Dims& dims) {
      const auto axis = BatchAxis(dims);
      return axis ? ElementCount(Pick(dims, AxisRange(0, *axis))) : -1;
    };
    Require(ElementCount(declared_.dims) == ElementCount(in(0).dims), "changes the number of elements");
    Require(before_batch(declared_.dims) == before_batch(in(0).dims), "mixes samples");
    return Like(declared_.dims);
  }

  Types Split() const {
    const auto& [axis, sizes] = instruction_.attr<SplitAttr>();
    RequireAxes({axis}, in(0).rank());
    Require(!sizes.empty() && std::ranges::min(sizes) >= 0 &&
                std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) == in(0).dims[axis],
            "has pieces that do not span the axis");
    Types pieces(sizes.size(), in(0));
    for (size_t i = 0; i < sizes.size(); ++i) pieces[i].dims[axis] = sizes[i];
    return pieces;
  }

  Type Concatenate() const {
    Require(count() > 0 && instruction_.axes().size() == 1, "needs operands and one axis");
    RequireAxes(instruction_.axes(), in(0).rank());
    const int axis = instruction_.axes()[0];
    Type result = in(0);
    int64_t total = 0;
    for (int i = 0; i < count(); ++i) {
      Require(in(i).rank() == result.rank() && in(i).dims[axis] != kBatch, "has operands that do not match");
      total += result.dims[axis] = in(i).dims[axis];
      Require(in(i) == result, "has operands that do not match");
    }
    result.dims[axis] = total;
    return result;
  }

  Type Dot() const {
    const auto& dot = instruction_.attr<DotAttr>();
    Require(count() == 2 || count() == 3, "has the wrong number of operands");
    const Type &lhs = in(0), &rhs = in(1);
    RequireFloat(lhs.dtype);
    Require(AreDistinctAxes(Joined(dot.lhs_contracted, dot.lhs_batch), lhs.rank()) &&
                AreDistinctAxes(Joined(dot.rhs_contracted, dot.rhs_batch), rhs.rank()),
            "needs distinct axes within the rank");
    Require(lhs.dtype == rhs.dtype && Pick(lhs.dims, dot.lhs_contracted) == Pick(rhs.dims, dot.rhs_contracted) &&
                Pick(lhs.dims, dot.lhs_batch) == Pick(rhs.dims, dot.rhs_batch),
            "has operands that do not match");
    Type product = Like(Joined(Pick(lhs.dims, Joined(dot.lhs_batch, dot.LhsFree(lhs.rank()))),
                               Pick(rhs.dims, dot.RhsFree(rhs.rank()))));
    if (lhs.dtype == DType::kBF16 && declared_.dtype == DType::kF32) product.dtype = DType::kF32;
    Require(count() == 2 || in(2) == product, "has an addend of another type");
    return product;
  }

  Dims Convolved(const Dims& x, const Dims& kernel) const {
    const auto& [strides, padding, dilation, groups] = instruction_.attr<ConvolutionAttr>();
    const size_t spatial = strides.size();
    RequireFloat(in(0).dtype);
    Require(spatial >= 1 && spatial <= 3 && x.size() == spatial + 2 && kernel.size() == spatial + 2 &&
                padding.size() == spatial && dilation.size() == spatial,
            "needs 1 to 3 spatial axes");
    Require(groups >= 1 && std::ranges::min(strides) >= 1, "needs positive groups and strides");
    Require(in(0).dtype == in(1).dtype && x[1] == kernel[1] * groups && kernel[0] % groups == 0,
            "has operands that do not match");
    Dims y = {x[0], kernel[0]};
    for (size_t i = 0; i < spatial; ++i) {
      y.push_back(WindowCount(x[i + 2], kernel[i + 2], strides[i], padding[i], dilation[i]));
    }
    return y;
  }

  Types Attention() const {
    const int inputs = instruction_.attr<AttentionAttr>().OperandCount();
    const bool is_gradient = instruction_.Is(Opcode::kAttentionGradient);
    Require(count() == inputs + (is_gradient ? 3 : 0), "has the wrong number of operands");
    const Type &q = in(0), &k = in(1), &v = in(2);
    Require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4 && q.dtype == k.dtype && q.dtype == v.dtype &&
                Pick(q.dims, {0, 1, 3}) == Pick(k.dims, {0, 1, 3}) &&
                Pick(k.dims, {0, 1, 2}) == Pick(v.dims, {0, 1, 2}),
            "has operands that do not match");
    const Dims queries = Pick(q.dims, {0, 1, 2});
    const Type y = Like(Joined(queries, {v.dims[3]})), statistics = {DType::kF32, Joined(queries, {1})};
    if (!is_gradient) return {y, statistics};
    Require(in(inputs) == y && in(inputs + 1) == statistics && in(inputs + 2) == y, "does not match its forward pass");
    return {q, k, v};
  }

  Types Windows(const Type& x) const {
    const auto& [kind, size, strides, padding] = instruction_.attr<WindowAttr>();
    RequireFloat(x.dtype);
    Require(!size.empty() && size.size() <= 3 && x.dims.size() == size.size() + 2 && strides.size() == size.size() &&
                padding.size() == size.size() && kind <= Reduction::kMax,
            "needs a sum or max over 1 to 3 spatial axes");
    Require(std::ranges::min(strides) >= 1, "needs positive strides");
    Type y = x;
    for (size_t i = 0; i < size.size(); ++i)
      y.dims[i + 2] = WindowCount(x.dims[i + 2], size[i], strides[i], padding[i]);
    if (kind == Reduction::kSum) return {y};
    return {y, {DType::kI32, y.dims}};
  }

  Type WindowScatter() const {
    const Types forward = Windows(Like(declared_.dims));
    Require(count() == std::ssize(forward), "has the wrong number of operands");
    for (int i = 0; i < count(); ++i) Require(in(i) == forward[i], "is not the transpose of a window reduction");
    return Like(declared_.dims);
  }

  Dims Gathered(const Dims& table) const {
    const auto rank = static_cast<int>(table.size());
    Require(instruction_.axes().size() == 1, "needs one axis");
    RequireAxes(instruction_.axes(), rank);
    RequireArithmetic(in(0).dtype, Typing::kFloat);
    const int axis = instruction_.axes()[0];
    Require(table[axis] != kBatch, "mixes samples");
    Require(in(1).dtype == DType::kI32 && in(1).rank() >= axis &&
                Pick(in(1).dims, AxisRange(0, axis)) == Pick(table, AxisRange(0, axis)),
            "has indices that do not match");
    return Joined(in(1).dims, Pick(table, AxisRange(axis + 1, rank)));
  }

  // Checks a rank's block against the whole, and returns the result's dims.
  Dims Regrouped(const Dims& block, const Dims& whole) const {
    const Dims& sizes = instruction_.attr<BlocksAttr>().sizes;
    Require(
        !block.empty() && !whole.empty() && std::equal(block.begin() + 1, block.end(), whole.begin() + 1, whole.end()),
        "may only change axis 0");
    Require(sizes.empty() ? block[0] == kBatch
                          : std::ranges::count(sizes, block[0]) > 0 &&
                                std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) == whole[0],
            "has blocks that do not span the axis");
    return declared_.dims;
  }

  Type AllToAll() const {
    const auto& [sent, received] = instruction_.attr<AllToAllAttr>();
    Require(in(0).dims == Dims{std::reduce(sent.begin(), sent.end())} &&
                declared_.dims == Dims{std::reduce(received.begin(), received.end())},
            "has counts that do not span its values");
    return Like(declared_.dims);
  }

  Types OperandTypes() const {
    Types types;
    for (int i = 0; i < count(); ++i) types.push_back(in(i));
    return types;
  }

  Types Scan() const {
    const auto& scan = instruction_.attr<ScanAttr>();
    const Function& body = *scan.body;
    const auto stacked = [&](ValueId value) {
      return Type{body.type(value).dtype, Joined({scan.length}, body.type(value).dims)};
    };
    Require(scan.length > 0 && std::ssize(body.parameters()) == count() && scan.carried + scan.scanned <= count() &&
                scan.carried <= std::ssize(body.results()),
            "does not match its body");
    Require(!scan.stops_early ||
                (scan.carried > 0 && in(0) == Type{DType::kF64, {}} && scan.carried == std::ssize(body.results())),
            "cannot stop early");
    for (int i = 0; i < count(); ++i) {
      const ValueId parameter = body.parameters()[i];
      Require(in(i) == (scan.IsScanned(i) ? stacked(parameter) : body.type(parameter)), "does not match its body");
    }
    Types results;
    for (const ValueId result : body.results()) {
      const auto i = static_cast<int>(results.size());
      Require(i >= scan.carried || body.type(result) == in(i), "changes the type of a carried value");
      results.push_back(i < scan.carried ? in(i) : stacked(result));
    }
    return results;
  }

  Types ParallelScan() const {
    const auto& scan = instruction_.attr<ParallelScanAttr>();
    const Function& step = *scan.step;
    const auto inputs = static_cast<int>(step.parameters().size());
    const bool is_gradient = instruction_.Is(Opcode::kParallelScanGradient);
    Require(scan.carried > 0 && scan.scanned > 0 && scan.carried + scan.scanned <= inputs &&
                scan.carried == std::ssize(step.results()) &&
                count() == inputs + (is_gradient ? 1 + 2 * scan.carried : 0),
            "does not match its step");
    const int64_t samples = in(0).dims.at(0), length = in(scan.carried).dims.at(0);
    Types operands;
    for (int i = 0; i < inputs; ++i) {
      Type& type = operands.emplace_back(step.type(step.parameters()[i]));
      Require(i >= scan.carried || type == step.type(step.results()[i]), "changes the type of a carried value");
      Require(BatchAxis(type.dims) == (i < scan.carried + scan.scanned ? std::optional(0) : std::nullopt),
              "has a batch axis out of place");
      std::ranges::replace(type.dims, kBatch, samples);
      if (i >= scan.carried && i < scan.carried + scan.scanned) type.dims.insert(type.dims.begin(), length);
      Require(in(i) == type, "does not match its step");
    }
    Types results(operands.begin(), operands.begin() + scan.carried);
    for (int i = 0; i < scan.carried; ++i) results.push_back({in(i).dtype, Joined({length}, in(i).dims)});
    for (int i = 0; is_gradient && i < std::ssize(results); ++i)
      Require(in(inputs + 1 + i) == results[i], "does not match its forward pass");
    return Joined(is_gradient ? operands : results, {Type{DType::kF64, {2}}});
  }

  const Function& function_;
  const Instruction& instruction_;
  const Type& declared_;
};

}  // namespace

Types InferTypes(const Function& function, const Instruction& instruction, const Type& declared) {
  for (const ValueId operand : instruction.operands) {
    Check(operand >= 0 && operand < function.value_count(), "an operand is not defined");
  }
  Types types = TypeRules(function, instruction, declared).Infer();
  for (const Type& type : types) {
    Check(std::ranges::count(type.dims, kBatch) <= 1, "a value has two batch axes");
    ElementCount(type.dims);  // Throws if it overflows.
  }
  return types;
}

void Verify(const Function& function) {
  for (const Instruction& instruction : function.instructions()) {
    for (const ValueId operand : instruction.operands) {
      Check(operand < instruction.first_result, "a value is used before it is defined");
    }
    const Type declared = instruction.result_count > 0 ? function.type(instruction.result()) : Type{};
    const Types types = InferTypes(function, instruction, declared);
    Check(std::ssize(types) == instruction.result_count, "an instruction has the wrong number of results");
    for (int i = 0; i < instruction.result_count; ++i) {
      Check(types[i] == function.type(instruction.result(i)), "a result has the wrong type");
    }
    if (instruction.Is(Opcode::kScan)) Verify(*instruction.attr<ScanAttr>().body);
    if (IsParallelScan(instruction.opcode)) Verify(*instruction.attr<ParallelScanAttr>().step);
  }
  for (const ValueId result : function.results()) {
    Check(result >= 0 && result < function.value_count(), "a result is not defined");
  }
}

}  // namespace weft::ir

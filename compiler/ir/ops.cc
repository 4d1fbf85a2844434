#include "compiler/ir/ops.h"

#include "base/check.h"
#include "compiler/ir/rewriter.h"

namespace weft::ir {
namespace {

Value EmitOne(Opcode opcode, const Values& operands, Attributes attributes, const Dims& declared = {}) {
  return operands[0].builder().Emit(opcode, operands, std::move(attributes), {operands[0].dtype(), declared})[0];
}

}  // namespace

Value Like(Value x, double value) { return x.builder().Constant(x.type(), value); }

Value Table(Builder& builder, const Type& type, std::vector<double> values) {
  return builder.Emit(Opcode::kConstant, {}, ConstantAttr{std::move(values)}, type)[0];
}

Value Iota(Builder& builder, const Type& type, int axis) {
  return builder.Emit(Opcode::kIota, {}, AxesAttr{{axis}}, type)[0];
}

Value BatchSize(Builder& builder, DType dtype, int rank_group) {
  return builder.Emit(Opcode::kBatchSize, {}, GroupAttr{rank_group}, {dtype, {}})[0];
}

Value Term::As(const Type& type, Builder& builder) const {
  if (!value_) return builder.Constant(type, number_);
  return value_.rank() == 0 ? Broadcast(value_, type.dims, {}) : value_;
}

Value Apply(ScalarOp op, std::initializer_list<Term> terms) {
  Builder* builder = nullptr;
  Type type;
  for (const Term& term : terms) {
    const Value value = term.value();
    if (!value) continue;
    builder = &value.builder();
    type.dtype = value.dtype();
    if (value.rank() > 0) type.dims = value.dims();
  }
  Check(builder != nullptr, "an element-wise operation needs a value among its operands");
  Values operands;
  for (const Term& term : terms) operands.push_back(term.As(type, *builder));
  return builder->Emit(Opcode::kElementwise, operands, ScalarAttr{op})[0];
}

Value Cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return x.builder().Emit(Opcode::kElementwise, {x}, ScalarAttr{ScalarOp::kCast}, {dtype, {}})[0];
}

Value Copy(Value x) { return EmitOne(Opcode::kElementwise, {x}, ScalarAttr{ScalarOp::kCast}); }

Value AddPresent(Value a, Value b) {
  if (a && b) return a + b;
  return a ? a : b;
}

Value Broadcast(Value x, const Dims& dims, const Axes& axes) {
  return x.dims() == dims ? x : EmitOne(Opcode::kBroadcast, {x}, AxesAttr{axes}, dims);
}

Value Spread(Value x, const Dims& dims, const Axes& reduced) {
  return Broadcast(x, dims, OtherAxes(reduced, static_cast<int>(dims.size())));
}

Value Reshape(Value x, const Dims& dims) { return x.dims() == dims ? x : EmitOne(Opcode::kReshape, {x}, {}, dims); }

Value Unsqueeze(Value x) { return Reshape(x, Joined({1}, x.dims())); }

Value Transpose(Value x, const Axes& permutation) {
  return permutation == AxisRange(0, x.rank()) ? x : EmitOne(Opcode::kTranspose, {x}, AxesAttr{permutation});
}

Values Split(Value x, int axis, const Dims& sizes) {
  if (sizes == Dims{x.dims().at(axis)}) return {x};
  return x.builder().Emit(Opcode::kSplit, {x}, SplitAttr{axis, sizes});
}

Value Slice(Value x, int axis, int64_t begin, int64_t end) {
  Dims sizes = {end - begin};
  if (begin != 0) sizes.insert(sizes.begin(), begin);
  if (end != x.dims().at(axis)) sizes.push_back(x.dims()[axis] - end);
  return Split(x, axis, sizes)[begin != 0 ? 1 : 0];
}

Value Concatenate(const Values& pieces, int axis) {
  return pieces.size() == 1 ? pieces[0] : EmitOne(Opcode::kConcatenate, pieces, AxesAttr{{axis}});
}

Value Reduce(Reduction kind, Value x, const Axes& axes, int rank_group) {
  return axes.empty() ? x : EmitOne(Opcode::kReduce, {x}, ReduceAttr{kind, axes, rank_group});
}

Value Dot(Value lhs, Value rhs, const DotAttr& axes) { return EmitOne(Opcode::kDot, {lhs, rhs}, axes); }

Value Convolution(Value x, Value kernel, const ConvolutionAttr& attr) {
  return EmitOne(Opcode::kConvolution, {x, kernel}, attr);
}

Value ConvolutionToInput(Value dy, Value kernel, const ConvolutionAttr& attr, const Dims& input_dims) {
  return EmitOne(Opcode::kConvolutionToInput, {dy, kernel}, attr, input_dims);
}

Value ConvolutionToKernel(Value x, Value dy, const ConvolutionAttr& attr, const Dims& kernel_dims) {
  return EmitOne(Opcode::kConvolutionToKernel, {x, dy}, attr, kernel_dims);
}

Value WindowReduce(Value x, const WindowAttr& window) { return EmitOne(Opcode::kWindowReduce, {x}, window); }

Value Gather(Value table, Value indices, int axis) {
  return EmitOne(Opcode::kGather, {table, indices}, AxesAttr{{axis}});
}

Value ScatterAdd(Value picked, Value indices, int axis, int64_t size) {
  const Dims outer = Pick(picked.dims(), AxisRange(0, axis)),
             inner = Pick(picked.dims(), AxisRange(indices.rank(), picked.rank()));
  return EmitOne(Opcode::kScatterAdd, {picked, indices}, AxesAttr{{axis}}, Joined(Joined(outer, {size}), inner));
}

Value SortOrder(Value x) { return EmitOne(Opcode::kSortOrder, {x}, {}); }

Value Softmax(Value x, const Axes& axes) { return EmitOne(Opcode::kSoftmax, {x}, AxesAttr{axes}); }

ScanBuilder::ScanBuilder(Builder& outer, int64_t length, bool reverse, bool stops_early)
    : outer_(outer), length_(length), reverse_(reverse), stops_early_(stops_early) {
  body_.set_origin(outer.origin());
}

Value ScanBuilder::Operands::Add(Value operand, Value parameter) {
  outer.push_back(operand);
  inner.push_back(parameter);
  return inner_of[operand.id()] = parameter;
}

Value ScanBuilder::Carry(Value initial) { return carried_.Add(initial, body_.Parameter(initial.type())); }

Value ScanBuilder::Scanned(Value stack) {
  if (const auto known = scanned_.inner_of.find(stack.id()); known != scanned_.inner_of.end()) return known->second;
  const Type slice = {stack.dtype(), Pick(stack.dims(), AxisRange(1, stack.rank()))};
  if (const auto value = stack.splat()) return body_.Constant(slice, *value);
  return scanned_.Add(stack, body_.Parameter(slice));
}

Value ScanBuilder::Invariant(Value value) {
  if (const auto known = invariant_.inner_of.find(value.id()); known != invariant_.inner_of.end()) return known->second;
  if (const auto splat = value.splat()) return body_.Constant(value.type(), *splat);
  return invariant_.Add(value, body_.Parameter(value.type()));
}

Value ScanBuilder::OperandLike(const ScanAttr& scan, int index, Value operand) {
  if (index < scan.carried) return Carry(operand);
  return scan.IsScanned(index) ? Scanned(operand) : Invariant(operand);
}

Values ScanBuilder::Finish(const Values& next, const Values& stacked) {
  Check(next.size() == carried_.inner.size(), "a carried value has no successor");
  const Function unordered = body_.Finish(Joined(next, stacked));
  Builder ordered;
  Rewriter rewriter(unordered, ordered);
  for (const Value parameter : Joined(Joined(carried_.inner, scanned_.inner), invariant_.inner)) {
    rewriter.Copy(unordered.definition(parameter.id()));
  }
  rewriter.CopyAllButParameters();
  const ScanAttr scan = {length_,  static_cast<int>(carried_.inner.size()), static_cast<int>(scanned_.inner.size()),
                         reverse_, ordered.FinishBody(rewriter.Results()),  stops_early_};
  return outer_.Emit(Opcode::kScan, Joined(Joined(carried_.outer, scanned_.outer), invariant_.outer), scan);
}

}  // namespace weft::ir

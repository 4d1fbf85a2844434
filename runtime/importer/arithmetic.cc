#include "runtime/importer/arithmetic.h"

#include <algorithm>
#include <cmath>

#include "proto/schema/layers.pb.h"
#include "runtime/importer/patterns.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

namespace pb = lbann_data;

// The one number that `x` has, if applying it to `other` broadcasts nothing.
std::optional<double> NumberBeside(const Value& x, const Value& other) {
  return Broadcast(x.dims, other.dims) == other.dims ? x.node->Splat() : std::nullopt;
}

// `Forward` takes a number on the right, and `Backward` one on the left.
template <class Operation, class Forward, class Backward = Forward>
Value Binary(const Value& a, const Value& b) {
  if (const std::optional<double> number = NumberBeside(b, a)) return ApplyWith<Forward>(a, *number);
  if (const std::optional<double> number = NumberBeside(a, b)) return ApplyWith<Backward>(b, *number).As(a.type);
  return Apply<Operation>(a, b);
}

// The pattern that the layer completes, or else the layer.
Value Recognized(const Value& y) { return y.With(Recognize(y.node)); }

}  // namespace

Value Apply(const proto::Message& operation, const Values& operands) {
  Dims dims;
  for (const Value& x : operands) dims = Broadcast(dims, x.dims);
  Network& network = operands[0].network();
  if (Count(dims) == 0) return Constant(network, dims, {}, operands[0].type);
  const bool learns = std::ranges::none_of(operands, [](const Value& x) { return x.node->varies; }) &&
                      !std::ranges::all_of(operands, &Value::IsConstant);
  Values aligned;
  for (const Value& x : operands)
    aligned.push_back(WithRank(learns ? GuessBatch(x) : x, static_cast<int>(dims.size())));
  const std::optional<Batch> batch = CommonBatch(aligned);
  for (Value& x : aligned) x = Tile(x, dims, batch);
  // The dims of a layer's output spare a reshape layer.
  const auto leader = std::ranges::find_if(aligned, [](const Value& x) { return x.node->varies; });
  const Dims shape = (leader == aligned.end() ? aligned[0] : *leader).node->dims;
  Nodes parents;
  for (const Value& x : aligned) parents.push_back(NodeAs(x, shape));
  return aligned[0].With(network.Layer(operation, parents));
}

Value operator+(const Value& a, const Value& b) {
  if (NumberBeside(b, a) == 0 && b.node->role == Role::kFixed) return a;
  if (NumberBeside(a, b) == 0 && a.node->role == Role::kFixed) return b.As(a.type);
  // The bias of a single output is a single number.
  const bool may_be_bias = Unshaped(b.node)->role == Role::kUndecided;
  return Recognized(may_be_bias ? Apply<pb::AddOperator>(a, b)
                                : Binary<pb::AddOperator, pb::AddConstantOperator>(a, b));
}

Value operator-(const Value& a, const Value& b) {
  if (NumberBeside(b, a) == 0) return a;
  return Binary<pb::SubtractOperator, pb::SubtractConstantOperator, pb::ConstantSubtractOperator>(a, b);
}

Value operator*(const Value& a, const Value& b) {
  if (NumberBeside(b, a) == 1) return a;
  if (NumberBeside(a, b) == 1) return b.As(a.type);
  if (a.node == b.node && a.dims == b.dims && a.batch == b.batch) return Apply<pb::SquareOperator>(a);
  return Recognized(Binary<pb::MultiplyOperator, pb::ScaleOperator>(a, b));
}

Value operator/(const Value& a, const Value& b) {
  int exponent = 0;
  if (const std::optional<double> number = NumberBeside(b, a); number && std::frexp(*number, &exponent) == 0.5)
    return a * (1 / *number);
  if (NumberBeside(a, b) == 1) return Apply<pb::ReciprocalOperator>(b).As(a.type);
  return Recognized(Apply<pb::DivideOperator>(a, b));
}

Value Max(const Value& a, const Value& b) { return Binary<pb::MaxOperator, pb::MaxConstantOperator>(a, b); }
Value Min(const Value& a, const Value& b) { return Binary<pb::MinOperator, pb::MinConstantOperator>(a, b); }

Value Pow(const Value& a, const Value& b) {
  const std::optional<double> exponent = NumberBeside(b, a);
  if (exponent == 1) return a;
  if (exponent == 2) return a * a;
  if (exponent == 3) return a * a * a;
  if (exponent == 0.5) return Apply<pb::SqrtOperator>(a);
  if (exponent == -0.5) return Apply<pb::RsqrtOperator>(a);
  return Apply<pb::PowOperator>(a, b);
}

Value Truncate(const Value& x) { return Where(Less(x, 0), Apply<pb::CeilOperator>(x), Apply<pb::FloorOperator>(x)); }

Value Equal(const Value& a, const Value& b) {
  return Binary<pb::EqualOperator, pb::EqualConstantOperator>(a, b).As(Type::kBool);
}

Value Less(const Value& a, const Value& b) {
  return Binary<pb::LessOperator, pb::LessConstantOperator, pb::GreaterConstantOperator>(a, b).As(Type::kBool);
}

Value LessEqual(const Value& a, const Value& b) {
  return Binary<pb::LessEqualOperator, pb::LessEqualConstantOperator, pb::GreaterEqualConstantOperator>(a, b).As(
      Type::kBool);
}

Value Where(const Value& condition, const Value& yes, const Value& no) {
  const Dims dims = Broadcast(condition.dims, Broadcast(yes.dims, no.dims));
  if (const std::optional<double> always = condition.node->Splat())
    return Expand(*always != 0 ? yes : no, dims).As(yes.type);
  pb::SelectOperator select;
  select.set_value(1);
  select.set_epsilon(0.5);
  Values operands = {condition};
  if (const std::optional<double> number = yes.node->Splat()) {
    select.set_constant_if_true(true);
    select.set_value_if_true(*number);
  } else {
    operands.push_back(yes);
  }
  if (const std::optional<double> number = no.node->Splat()) {
    select.set_constant_if_false(true);
    select.set_value_if_false(*number);
  } else {
    operands.push_back(no);
  }
  return Expand(Apply(select, operands), dims).As(yes.type);
}

Value Reduce(const std::string& mode, Value x, const Dims& axes) {
  Dims dims = x.dims;
  for (const int64_t axis : axes) {
    x = Whole(x, static_cast<int>(axis));
    dims[axis] = 1;
  }
  if (x.size() == 0) {
    const double extreme =
        x.type == Type::kBool ? double{mode == "min" ? 1.0 : 0.0} : (mode == "min" ? 1 : -1) * HUGE_VAL;
    return Constant(x.network(), dims, {mode == "sum" ? 0 : (mode == "product" ? 1 : extreme)}, x.type);
  }
  const Dims own = x.SampleDims();
  pb::Layer::MultiDimReduction reduction;
  reduction.set_mode(mode);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (dims[axis] != x.dims[axis]) reduction.add_axes(axis - std::count(own.begin(), own.begin() + axis, 1));
  }
  if (reduction.axes().empty()) return x;
  return {x.network().Layer(reduction, {NodeAs(x, Squeezed(own))}), dims, x.type, x.batch};
}

Value Mean(const Value& x, const Dims& axes) {
  Value sum = Sum(x, axes);
  if (sum.size() == 0) return sum;
  const double count = static_cast<double>(x.size()) / static_cast<double>(sum.size());
  return IsFloating(x.type) ? sum * (1 / count) : Truncate(sum / count);
}

}  // namespace weft::importer

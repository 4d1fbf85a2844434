#pragma once

#include "compiler/ir/ops.h"

// Short compositions of primitives that several layers use.
namespace weft::compiler {

// The position of the first largest entry along the last axis.
inline ir::Value ArgMax(ir::Value x) {
  using namespace ir;
  const int last = x.rank() - 1;
  const Value largest = Spread(Reduce(Reduction::kMax, x, {last}), x.dims(), {last});
  const Value position = Iota(x.builder(), x.type(), last);
  return Reduce(Reduction::kMin, Select(Equal(x, largest), position, static_cast<double>(x.dims()[last])), {last});
}

// Whether the position along `axis` of `dims` is floor(index). `index` has the other axes.
inline ir::Value IsAt(ir::Value index, const ir::Dims& dims, int axis) {
  return Equal(Spread(Floor(index), dims, {axis}), Iota(index.builder(), {index.dtype(), dims}, axis));
}

// floor(x) as an index, or -1 if it cannot be one.
inline ir::Value ToIndex(ir::Value x) { return Cast(Select(x >= 0, Select(x < 0x1p31, x, -1), -1), ir::DType::kI32); }

// The entries at these positions along an axis, which are the same for all samples.
inline ir::Value Take(ir::Value x, ir::Value positions, int axis) {
  using namespace ir;
  return Gather(x, Broadcast(positions, Joined(Pick(x.dims(), AxisRange(0, axis)), positions.dims()), {axis}), axis);
}

// So many entries of one value, to be put beside x along an axis.
inline ir::Value Margin(double value, ir::Value x, int axis, int64_t count) {
  ir::Type type = x.type();
  type.dims[axis] = count;
  return x.builder().Constant(type, value);
}

// A negative count removes entries.
inline ir::Value PadWith(double value, ir::Value x, int axis, int64_t before, int64_t after) {
  ir::Values pieces = {Slice(x, axis, std::max<int64_t>(-before, 0), x.dims()[axis] + std::min<int64_t>(after, 0))};
  if (before > 0) pieces.insert(pieces.begin(), Margin(value, x, axis, before));
  if (after > 0) pieces.push_back(Margin(value, x, axis, after));
  return Concatenate(pieces, axis);
}

// The square root, with a gradient of 0 at 0.
inline ir::Value Magnitude(ir::Value square) {
  return Select(Equal(square, 0), 0, Sqrt(Select(Equal(square, 0), 1, square)));
}

inline ir::Value LogSoftmax(ir::Value x, const ir::Axes& axes) {
  const ir::Value shifted = x - Spread(StopGradient(Reduce(ir::Reduction::kMax, x, axes)), x.dims(), axes);
  return shifted - Spread(Log(Sum(Exp(shifted), axes)), x.dims(), axes);
}

// The exponential never sees a positive value, whose overflow would turn the gradient into NaN.
inline ir::Value Elu(ir::Value x, double alpha) {
  return Select(x > 0, x, alpha * Apply(ir::ScalarOp::kExpm1, {Select(x > 0, 0, x)}));
}

inline constexpr double kSeluAlpha = 1.6732632423543772, kSeluScale = 1.0507009873554805;

}  // namespace weft::compiler

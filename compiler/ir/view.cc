#include "compiler/ir/view.h"

#include <algorithm>
#include <numeric>

namespace weft::compiler {

using ir::Axes;
using ir::Dims;

View View::RowMajor(int buffer, const ir::Type& type) {
  View view = {.dtype = type.dtype, .buffer = buffer, .dims = type.dims, .strides = Dims(type.dims.size())};
  int64_t stride = 1;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    view.strides[axis] = view.dims[axis] == 1 ? 0 : stride;
    stride *= view.dims[axis];
  }
  return view;
}

View View::Dense(int buffer, const ir::Type& type, const Axes& order) {
  return RowMajor(buffer, {type.dtype, ir::Pick(type.dims, order)}).Transpose(ir::InversePermutation(order));
}

Axes View::MemoryOrder() const {
  Axes order = ir::AxisRange(0, rank());
  std::ranges::sort(order, {}, [&](int axis) { return std::pair(-strides[axis], axis); });
  return order;
}

bool View::HasVectors(int axis, int64_t count) const {
  if (!InMemory() || strides[axis] != 1 || dims[axis] % count != 0 || std::gcd(offset, motion.stride) % count != 0)
    return false;
  return std::ranges::all_of(ir::OtherAxes({axis}, rank()), [&](int other) { return strides[other] % count == 0; });
}

bool View::IsContiguous() const { return InMemory() && strides == RowMajor(buffer, {dtype, dims}).strides; }

int64_t View::ByteOffsetAt(int64_t iteration) const {
  const int64_t moves = motion.period == 0 ? iteration : (iteration + motion.phase) % motion.period;
  return (offset + moves * motion.stride) * ir::SizeOf(dtype);
}

int View::Alignment() const {
  return static_cast<int>(std::gcd(std::gcd(offset, motion.stride) * ir::SizeOf(dtype), 256));
}

View View::Broadcast(const Dims& result_dims, const Axes& axes) const {
  View view = *this;
  view.dims = result_dims;
  view.strides.assign(result_dims.size(), 0);
  for (int axis = 0; axis < rank(); ++axis) view.strides[axes[axis]] = strides[axis];
  return view;
}

View View::Transpose(const Axes& permutation) const {
  View view = *this;
  view.dims = ir::Pick(dims, permutation);
  view.strides = ir::Pick(strides, permutation);
  return view;
}

View View::Slice(int axis, int64_t begin, int64_t length) const {
  View view = *this;
  view.offset += begin * strides[axis];
  view.dims[axis] = length;
  if (length == 1) view.strides[axis] = 0;
  return view;
}

std::optional<View> View::Reshape(const Dims& result_dims) const {
  View view = *this;
  view.dims = result_dims;
  view.strides.assign(result_dims.size(), 0);
  if (size() == 0) return view;
  // Each new axis must lie within one run of evenly spaced elements.
  auto [runs, run_strides] = CollapseAxes(dims, ir::AxisRange(0, rank()), {strides});
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (result_dims[axis] == 1) continue;
    if (runs.back() % result_dims[axis] != 0) return std::nullopt;
    view.strides[axis] = run_strides[0].back();
    run_strides[0].back() *= result_dims[axis];
    runs.back() /= result_dims[axis];
    if (runs.back() == 1) {
      runs.pop_back();
      run_strides[0].pop_back();
    }
  }
  return view;
}

std::optional<View> View::AsMatrices(const Axes& batch, const Axes& rows, const Axes& columns) const {
  const auto count = [&](const Axes& axes) { return ir::ElementCount(ir::Pick(dims, axes)); };
  const int64_t height = count(rows), width = count(columns);
  std::optional<View> view =
      Transpose(ir::Joined(ir::Joined(batch, rows), columns)).Reshape({count(batch), height, width});
  if (!view || !InMemory()) return std::nullopt;
  int64_t &row_stride = view->strides[1], &column_stride = view->strides[2];
  if (width == 1) column_stride = 1;
  if (height == 1) row_stride = column_stride == 1 ? width : 1;
  if (view->dims[0] == 1) view->strides[0] = std::max(height * row_stride, width * column_stride);
  const bool fits = (column_stride == 1 && row_stride >= width) || (row_stride == 1 && column_stride >= height);
  return fits ? view : std::nullopt;
}

Axes AxisOrder(int rank, bool channels_last) {
  Axes order = ir::AxisRange(0, rank);
  if (channels_last && rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

std::pair<Dims, StridesOfViews> CollapseAxes(const Dims& dims, const Axes& axes, const StridesOfViews& strides) {
  Dims merged;
  StridesOfViews merged_strides(strides.size());
  for (const int axis : axes) {
    if (dims[axis] == 1) continue;
    bool continues = !merged.empty();
    for (size_t i = 0; continues && i < strides.size(); ++i) {
      continues = merged_strides[i].back() == strides[i][axis] * dims[axis];
    }
    if (!continues) {
      merged.push_back(1);
      for (Dims& of_view : merged_strides) of_view.push_back(0);
    }
    merged.back() *= dims[axis];
    for (size_t i = 0; i < strides.size(); ++i) merged_strides[i].back() = strides[i][axis];
  }
  return {std::move(merged), std::move(merged_strides)};
}

}  // namespace weft::compiler

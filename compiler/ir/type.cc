#include "compiler/ir/type.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <array>
#include <stdexcept>

namespace weft::ir {

std::string_view NameOf(DType dtype) {
  constexpr std::array<std::string_view, kDTypeCount> kNames = {"bool", "i32", "i64", "bf16", "f32", "f64"};
  return kNames[static_cast<int>(dtype)];
}

int SizeOf(DType dtype) {
  constexpr std::array<int, kDTypeCount> kSizes = {1, 4, 8, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}

int64_t ElementCount(const Dims& dims) {
  constexpr int64_t kLargest = int64_t{1} << 48;
  int64_t count = 1;
  for (const int64_t dim : dims) {
    if (dim != kBatch && (__builtin_mul_overflow(count, dim, &count) || count > kLargest)) {
      throw std::overflow_error(
          absl::StrCat("a tensor of dims ", ToString(dims), " is too large: the limit is 2^48 entries"));
    }
  }
  return count;
}

std::optional<int> BatchAxis(const Dims& dims) {
  const auto* found = std::ranges::find(dims, kBatch);
  if (found == dims.end()) return std::nullopt;
  return static_cast<int>(found - dims.begin());
}

std::string ToString(const Dims& dims) {
  const auto format = [](std::string* out, int64_t dim) {
    absl::StrAppend(out, dim == kBatch ? "B" : absl::StrCat(dim));
  };
  return absl::StrCat("[", absl::StrJoin(dims, ",", format), "]");
}

std::string ToString(const Type& type) { return std::string(NameOf(type.dtype)) + ToString(type.dims); }

Axes AxisRange(int begin, int end) {
  Axes axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

bool Contains(const Axes& axes, int axis) { return std::ranges::find(axes, axis) != axes.end(); }

Axes OtherAxes(const Axes& axes, int rank) {
  Axes others;
  for (int axis = 0; axis < rank; ++axis) {
    if (!Contains(axes, axis)) others.push_back(axis);
  }
  return others;
}

Axes InversePermutation(const Axes& permutation) {
  Axes inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int>(i);
  return inverse;
}

Axes AxisFirst(int axis, int rank) { return Joined({axis}, OtherAxes({axis}, rank)); }

Axes Shifted(Axes axes, int by) {
  for (int& axis : axes) axis += by;
  return axes;
}

Dims Pick(const Dims& dims, const Axes& axes) {
  Dims picked;
  for (const int axis : axes) picked.push_back(dims.at(axis));
  return picked;
}

}  // namespace weft::ir

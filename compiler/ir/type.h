#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::ir {

// Integers are exact up to 2^53, so a double can carry any element. Only casts, products and windows read bf16, and
// they compute in f32.
enum class DType : uint8_t { kBool, kI32, kI64, kBF16, kF32, kF64 };
inline constexpr int kDTypeCount = 6;

std::string_view NameOf(DType dtype);
int SizeOf(DType dtype);
constexpr bool IsFloat(DType dtype) { return dtype >= DType::kBF16; }

using Dims = absl::InlinedVector<int64_t, 4>;
using Axes = absl::InlinedVector<int, 4>;

// The size of the mini-batch axis until partitioning replaces it with one rank's share.
inline constexpr int64_t kBatch = -1;

// The product of the dims, counting the batch axis as 1. Throws std::overflow_error above 2^48.
int64_t ElementCount(const Dims& dims);
std::optional<int> BatchAxis(const Dims& dims);
std::string ToString(const Dims& dims);

// begin, ..., end - 1.
Axes AxisRange(int begin, int end);
bool Contains(const Axes& axes, int axis);
// The axes below `rank` that are not in `axes`.
Axes OtherAxes(const Axes& axes, int rank);
Axes InversePermutation(const Axes& permutation);
// The permutation that moves one axis in front of the others.
Axes AxisFirst(int axis, int rank);
Axes Shifted(Axes axes, int by);
Dims Pick(const Dims& dims, const Axes& axes);

template <class List>
List Joined(List front, const List& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// std::erase_if, for Abseil's vectors.
void EraseIf(auto& list, auto goes) { list.erase(std::remove_if(list.begin(), list.end(), goes), list.end()); }

struct Type {
  DType dtype = DType::kF32;
  Dims dims{};

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t bytes() const { return ElementCount(dims) * SizeOf(dtype); }
  // A loop, because for so few dims the call of memcmp is most of the time.
  bool operator==(const Type& other) const {
    bool is_equal = dtype == other.dtype && dims.size() == other.dims.size();
    for (size_t i = 0; is_equal && i < dims.size(); ++i) is_equal = dims[i] == other.dims[i];
    return is_equal;
  }
};

std::string ToString(const Type& type);

}  // namespace weft::ir

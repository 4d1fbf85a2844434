#include "base/dims.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <limits>

namespace weft {

std::optional<int64_t> CheckedProduct(std::span<const int64_t> dims) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max() / sizeof(double);
  int64_t product = 1;
  for (const int64_t dim : dims) {
    if (dim != 0 && product > kLargest / dim) return std::nullopt;
    product *= dim;
  }
  return product;
}

bool ArePossibleDims(std::span<const int64_t> dims) {
  return !dims.empty() && std::ranges::min(dims) >= 1 && CheckedProduct(dims).has_value();
}

std::string DescribeDims(std::span<const int64_t> dims) { return absl::StrCat("[", absl::StrJoin(dims, ", "), "]"); }

}  // namespace weft

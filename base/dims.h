#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "weft/data.h"

// Dims that come from a file or from a user, and so may be of any size.
namespace weft {

// The fields that have dims, by name.
inline constexpr std::array kDataFields = {std::pair{"samples", &DataDims::samples},
                                           std::pair{"labels", &DataDims::labels},
                                           std::pair{"responses", &DataDims::responses}};

// The product of non-negative `dims`; nothing if that many doubles could not be addressed.
std::optional<int64_t> CheckedProduct(std::span<const int64_t> dims);

// The number of entries of a field whose dims have been checked; 0 if the data lacks the field.
inline int64_t EntryCount(const std::optional<std::vector<int64_t>>& dims) {
  return dims ? CheckedProduct(*dims).value() : 0;
}

// Whether a data field can have these dims: at least one, all positive, and with a product that does not overflow.
bool ArePossibleDims(std::span<const int64_t> dims);

// "[3, 4]".
std::string DescribeDims(std::span<const int64_t> dims);

// Mini-batches are float32, which represents integers exactly up to this value.
inline constexpr int64_t kMostIntegerLabels = int64_t{1} << 24;

// The dims that the fields have in a batch, where an integer label is one number.
inline DataDims StoredDims(DataDims dims) {
  if (dims.integer_labels && dims.labels) dims.labels = std::vector<int64_t>{1};
  return dims;
}

}  // namespace weft

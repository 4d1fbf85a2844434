#pragma once

#include <limits>
#include <string>

#include "proto/source_map.h"

namespace weft::proto {

// Both ends are included. NaN lies in no range.
struct Range {
  double low, high;
  const char* description;
};

inline constexpr double kLargest = std::numeric_limits<double>::max();
inline constexpr Range kFinite = {-kLargest, kLargest, "a finite number"};
inline constexpr Range kNotNegative = {0, kLargest, "0 or more"};
inline constexpr Range kFraction = {0, 1, "from 0 to 1"};

// The value of a `double`, `float` or `int64` field. Throws `Error` at the field's line unless it is in the range.
double InRange(const Message& message, const std::string& field, const Range& range, const SourceMap& sources);

}  // namespace weft::proto

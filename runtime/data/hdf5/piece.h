#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/error.h"

namespace weft::runtime {

// One dataset of a sample's group, and how it becomes a part of a data field.
struct Piece {
  enum class Channels { kLast, kFirst, kMovedFirst };  // The third are stored last, and delivered first.
  enum class Rounding { kNone, kToFloat, kToWhole };

  std::string key;
  SourcePosition named_at;
  std::optional<int64_t> size{};  // If it is not stated, the first sample decides.
  std::vector<int64_t> dims{};    // In the stored order. Likewise.
  int64_t channels = 1;
  Channels layout = Channels::kLast;
  Rounding rounding = Rounding::kNone;       // Comes before the scaling.
  std::vector<double> scales{1}, biases{0};  // One for all channels, or one for each.
};

// The pieces of each data field, in their order.
struct Packing {
  std::vector<Piece> samples{}, labels{}, responses{};
};

}  // namespace weft::runtime

#pragma once

#include <cstdint>
#include <source_location>
#include <string>
#include <vector>

#include "weft/generated/layers.h"
#include "weft/layer.h"

// The builders that are not generated from the schema.

namespace weft {

enum class DataField { kSamples, kLabels, kResponses, kLabelReconstruction };

struct InputOptions {
  /// The dims of one sample, if known. With them, shapes are checked as layers are built. They are not exported: in
  /// training, the reader decides.
  std::vector<int64_t> dims{};
  std::string name{};
  LayerAttributes attributes{};
};

/// One field of the data. Labels are one-hot.
Layer Input(const Graph& graph, DataField field, const InputOptions& options = {},
            std::source_location at = std::source_location::current());

struct SliceOptions {
  int64_t axis = 0;
  std::vector<int64_t> slice_points{};
  std::string name{};
  LayerAttributes attributes{};
};

/// Piece i is the range from slice point i up to slice point i + 1. Each piece is an identity layer, so it can be used
/// any number of times, in any order.
std::vector<Layer> Slice(Layer x, const SliceOptions& options,
                         std::source_location at = std::source_location::current());

/// Each list has a value per spatial axis, or one for all of them.
struct PoolOptions {
  std::vector<int64_t> window{};
  std::vector<int64_t> stride{};   ///< Empty: the window.
  std::vector<int64_t> padding{};  ///< Empty: none.
  std::string name{};
  LayerAttributes attributes{};
};

/// The largest entry of each window, padding left aside.
Layer MaxPool(Layer x, const PoolOptions& options, std::source_location at = std::source_location::current());
/// The mean of each window, with padding counted as zeros.
Layer AveragePool(Layer x, const PoolOptions& options, std::source_location at = std::source_location::current());

}  // namespace weft

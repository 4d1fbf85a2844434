#pragma once

#include <absl/strings/match.h>

#include <vector>

#include "proto/schema/layers.pb.h"
#include "weft/data.h"

namespace weft::compiler {

// The points that a slice layer lists, or those that it takes from the data, which may have none.
inline std::vector<int64_t> SlicePointsOf(const lbann_data::Layer::Slice& slice, const DataDims& data) {
  const std::string& source = slice.get_slice_points_from_reader();
  if (source.empty()) return {slice.slice_points().begin(), slice.slice_points().end()};
  return absl::EqualsIgnoreCase(source, "independent") ? data.sample_slice_points : data.response_slice_points;
}

}  // namespace weft::compiler

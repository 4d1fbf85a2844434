#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/source_map.h"

namespace lbann_data {
class Layer;
}

namespace weft::compiler {

// A tensor that a layer reads, with what an error message says of its source.
struct KnownTensor {
  std::vector<int64_t> dims;  // Of one sample.
  std::string source;         // As from `DescribeLayer`.
  SourcePosition position;
};

// The type and name of a layer, as messages give them: `FullyConnected "context"`, or `Add "add1"` for an operator.
std::string DescribeLayer(const lbann_data::Layer& layer);

// The dims of each output of one layer that is not an input layer, found by lowering it alone. A slice has an output
// for each pair of neighbouring points; there are none if the dims depend on more of the model. Throws `Error` at
// `position` if the layer does not accept these inputs.
std::vector<std::vector<int64_t>> InferOutputDims(const lbann_data::Layer& layer, const SourcePosition& position,
                                                  const std::vector<KnownTensor>& inputs,
                                                  const std::optional<std::vector<int64_t>>& hint_dims);

}  // namespace weft::compiler

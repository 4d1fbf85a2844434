#pragma once

#include <vector>

#include "weft/data.h"
#include "weft/layer.h"

namespace lbann_data {
class Model;
}

namespace weft::proto {
class SourceMap;
}

namespace weft::internal {

// `weights` and those of `layers`, each once, in the order of their creation. All are from one graph.
std::vector<Weights> CollectWeights(const std::vector<Layer>& layers, std::vector<Weights> weights);

// Appends layers and weights to `model`, and records the line that made each.
void ExportGraph(const std::vector<Layer>& layers, const std::vector<Weights>& weights, lbann_data::Model& model,
                 proto::SourceMap& sources);

// The dims that the input layers among `layers` declare. Throws `Error` if two disagree.
DataDims DeclaredDims(const std::vector<Layer>& layers);

}  // namespace weft::internal

#pragma once

#include <cstdint>
#include <source_location>
#include <vector>

#include "graph/draft.h"
#include "weft/layer.h"

namespace weft::internal {

using Dims = std::vector<int64_t>;

// Adds a layer whose type and fields are those of `parameters`: a layer's or an operator's message. Its shapes are
// checked if those of its inputs are known. If this throws `Error`, no layer was added.
Layer BuildLayer(const Graph& graph, const Draft& parameters, const std::vector<Layer>& parents,
                 const LayerOptions& options);

// The same in the graph of the first parent. Throws `Error` if there is none.
Layer BuildLayer(const Draft& parameters, const std::vector<Layer>& parents, const LayerOptions& options);

// The part of a layer type's options that all types share.
template <typename Options>
LayerOptions CommonOptions(const Options& options) {
  return {options.name, options.weights, options.hint_layer, options.attributes};
}

// Adds an edge. Experiment files collapse a repeated parent, so a second edge goes through a new identity layer.
void AddParent(Layer child, Layer parent, std::source_location at);

// Throw `Error` if the handle belongs to another graph.
void CheckInGraph(const Graph& graph, Layer layer, std::source_location at);
void CheckInGraph(const Graph& graph, Weights weights, std::source_location at);

// Gives the weights this initializer, unless they have one.
void CompleteInitializer(const Weights& weights, const Initializer& initializer);

// The number of spatial axes that a window over `x` has. A list of one value serves any number of them, so without a
// longer list the rank of `x` decides, if it is known.
int64_t CountSpatialAxes(Layer x, int64_t longest_list);

}  // namespace weft::internal

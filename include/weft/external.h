#pragma once

#include <functional>
#include <source_location>
#include <string>
#include <vector>

#include "weft/experiment.h"
#include "weft/layer.h"

namespace weft {

/// One `external` layer of a model. The handles belong to a graph that exists only for this layer.
struct ExternalCall {
  std::string name;
  std::vector<Layer> parents;    ///< Their dims are known.
  std::vector<Weights> weights;  ///< Those that the layer names. All of them must be used.
};

/// Builds an external layer's output from its parents, with any builders and modules but `Input` and `External`. The
/// layers and weights that it makes get the external layer's name and an underscore in front of their own.
using ExternalFunction = std::function<Layer(const ExternalCall&)>;

/// The same experiment, in which `function` stands for each `external` layer with this `layer_name`. It is called once
/// for each such layer when the model is compiled. Shapes, gradients and kernels follow from what it builds.
///
/// The definition belongs to the result and its copies alone, and is not saved to a file.
[[nodiscard]] Experiment DefineExternal(const Experiment& experiment, const std::string& layer_name,
                                        ExternalFunction function,
                                        std::source_location at = std::source_location::current());

}  // namespace weft

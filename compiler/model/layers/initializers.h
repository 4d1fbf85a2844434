#pragma once

#include <memory>
#include <vector>

namespace lbann_data {
class Initializer;
class Layer;
}  // namespace lbann_data

// The initializers that layers give to the weights that they create.
namespace weft::compiler {

using Initializer = std::shared_ptr<const lbann_data::Initializer>;

Initializer Filled(double value);
// Uniform within +-bound.
Initializer Symmetric(double bound);
Initializer Listed(const std::vector<double>& values);

// For the layer's weights at this place in its list. Null for zeros, and a `layer_initializer` where only lowering can
// tell.
Initializer OwnInitializer(const lbann_data::Layer& layer, size_t place);

}  // namespace weft::compiler

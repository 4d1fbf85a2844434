#pragma once

#include <string>
#include <vector>

#include "graph/generator/layer_types.h"

namespace weft::generator {

// The text of docs/layers.md.
std::string LayerReference(std::vector<LayerType> types);

}  // namespace weft::generator

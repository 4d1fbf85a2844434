#pragma once

#include <string>

#include "proto/reflection.h"
#include "proto/schema/layers.pb.h"

namespace weft::proto {

// Makes `parameters`, a layer's or an operator's message, the type of `layer`. Returns the type's name, such as
// "fully_connected" or "add_constant".
std::string SetLayerType(const Message& parameters, lbann_data::Layer& layer);

}  // namespace weft::proto

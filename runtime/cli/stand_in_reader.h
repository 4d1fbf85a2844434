#pragma once

#include <string>

#include "proto/document.h"

namespace weft::runtime {

// Gives an experiment that has no reader, but declares its inputs, a test reader: of the arrays in `input`, or
// without one of random samples, which serve to show the model.
void AddStandInReader(proto::Document& document, const std::string& input);

}  // namespace weft::runtime

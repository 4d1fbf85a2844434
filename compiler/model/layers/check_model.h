#pragma once

#include "weft/data.h"
#include "weft/experiment.h"

namespace weft::compiler {

// Checks names, edges, weights and shapes, and throws `Error` at the first mistake. The shapes of layers that depend on
// a field missing from `data` stay unchecked.
void CheckModel(const Experiment& experiment, const DataDims& data);

}  // namespace weft::compiler

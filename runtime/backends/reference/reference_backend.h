#pragma once

#include "runtime/backends/backend.h"

namespace weft::runtime {

// Interprets a plan's function, as it was before any optimization, in float64.
std::unique_ptr<Backend> MakeReferenceBackend(const Communicator& communicator);

}  // namespace weft::runtime

#pragma once

#include "runtime/backends/backend.h"

namespace weft::runtime {

// oneDNN for products and convolutions, and fused loops on cache-sized blocks for the rest.
std::unique_ptr<Backend> MakeCpuBackend(int threads, Precision precision, const Communicator& communicator);

}  // namespace weft::runtime

#pragma once

#include "runtime/backends/cpu/kernels/operation.h"
#include "runtime/backends/memory_backend.h"

namespace weft::runtime {

CpuOperation PrepareNest(const compiler::Nest& nest, const Addresses& addresses);

}  // namespace weft::runtime

#pragma once

#include "tests/support/backends.h"

namespace weft::testing {

// Runs a plan for the CPU, but with its fused loops and window operations as the CUDA kernels that they generate, built
// by the host's compiler. So generated code is tested for its values without a GPU. Returns the variables it writes.
Arrays RunCudaKernelsOnHost(compiler::Plan plan, const Arrays& reads);

}  // namespace weft::testing

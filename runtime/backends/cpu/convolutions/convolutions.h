#pragma once

#include "runtime/backends/cpu/kernels/operation.h"
#include "runtime/backends/cpu/kernels/scratch.h"
#include "runtime/backends/memory_backend.h"

namespace weft::runtime {

// A convolution or one of its two transposes, in f32 or f64. Any strides will do, but channels-last ones are fast.
CpuOperation PrepareConvolution(const compiler::Call& call, const Addresses& addresses, ScratchSpace scratch);

}  // namespace weft::runtime

#pragma once

#include "runtime/backends/cuda/device/context.h"

namespace weft::runtime {

// For a call of `fft`. Unlike the other libraries, cuFFT has no handle that its calls share.
Candidate ByCufft(const compiler::Call& call, const Addresses& addresses, int64_t workspace_bytes,
                  CudaContext& context);

}  // namespace weft::runtime

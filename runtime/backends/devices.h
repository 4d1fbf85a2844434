#pragma once

#include "runtime/backends/backend.h"

// What the folder of each device defines.
namespace weft::runtime {

// Interprets a plan's function, as it was before any optimization, in float64.
std::unique_ptr<Backend> MakeReferenceBackend(const Communicator& communicator);

// oneDNN for products and convolutions, and fused loops on cache-sized blocks for the rest.
std::unique_ptr<Backend> MakeCpuBackend(int threads, Precision precision, const Communicator& communicator);

// cuBLASLt, cuDNN and generated kernels, with each step replayed as a CUDA graph. Collective. `threads` compile
// kernels.
std::unique_ptr<Backend> MakeCudaBackend(const RunOptions& options, int threads, const Communicator& communicator,
                                         Verification verification);

// The versions of the CUDA libraries. Needs no GPU.
std::string CudaVersions();
// Of the driver, and of all libraries that compute, exactly as they are loaded.
std::string LoadedCudaVersions();

// Whether NVIDIA's driver shows this process a GPU, or has one that it cannot start.
bool HasNvidiaGpu();

// After a hang or a fault, nothing on the GPU is used or released any more, since that could wait for it for ever.
void AbandonGpu();
bool IsGpuAbandoned();

}  // namespace weft::runtime

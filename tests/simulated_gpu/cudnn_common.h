#pragma once

#include <cudnn.h>

#include <optional>
#include <string>

#include "tests/simulated_gpu/tensor.h"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

// What cuDNN's plain API and its graph API share.
namespace weft::simulated_gpu {

constexpr size_t kCudnnWorkspaceAlignment = 16;

std::optional<Type> TypeOfCudnn(cudnnDataType_t type);
cudnnStatus_t CudnnStatusOf(cudaError_t error);

// Keeps the reason for cudnnGetLastErrorString. A caller's mistake is reported too, since a tuner would hide it.
cudnnStatus_t FailCudnn(cudnnStatus_t status, const std::string& reason);
// FFT and Winograd pass any comparison on random inputs, yet spoil exact zeros and spread NaNs. A refusal would only
// make weft try the next candidate, so this ends the process.
[[noreturn]] void ForbidTransformedConvolution();

}  // namespace weft::simulated_gpu

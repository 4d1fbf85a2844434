#include "tests/simulated_gpu/cudnn_common.h"

#include <cstdio>
#include <cstdlib>

#include "tests/simulated_gpu/status.h"

namespace weft::simulated_gpu {
namespace {

thread_local std::string last_cudnn_error;

}  // namespace

std::optional<Type> TypeOfCudnn(cudnnDataType_t type) {
  switch (type) {
    case CUDNN_DATA_FLOAT:
      return Type::kF32;
    case CUDNN_DATA_DOUBLE:
      return Type::kF64;
    case CUDNN_DATA_HALF:
      return Type::kF16;
    case CUDNN_DATA_BFLOAT16:
      return Type::kBf16;
    case CUDNN_DATA_INT32:
      return Type::kI32;
    case CUDNN_DATA_INT64:
      return Type::kI64;
    case CUDNN_DATA_BOOLEAN:
    case CUDNN_DATA_UINT8:
      return Type::kU8;
    default:
      return std::nullopt;
  }
}

cudnnStatus_t CudnnStatusOf(cudaError_t error) {
  if (error == cudaSuccess) return CUDNN_STATUS_SUCCESS;
  return FailCudnn(error == cudaErrorNotSupported ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_EXECUTION_FAILED,
                   cudaGetErrorString(error));
}

void ForbidTransformedConvolution() {
  std::fputs("simulated GPU: a convolution must not use FFT or Winograd\n", stderr);
  std::abort();
}

cudnnStatus_t FailCudnn(cudnnStatus_t status, const std::string& reason) {
  last_cudnn_error = reason;
  return status == CUDNN_STATUS_BAD_PARAM ? Refuse(status, "cuDNN: " + reason) : status;
}

extern "C" {

// From 9.13.1 on, cudnn-frontend would pass attention as one opaque operation instead of as its parts.
size_t cudnnGetVersion() { return 91002; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_SUCCESS:
      return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_NOT_INITIALIZED:
      return "CUDNN_STATUS_NOT_INITIALIZED";
    case CUDNN_STATUS_BAD_PARAM:
      return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_EXECUTION_FAILED:
      return "CUDNN_STATUS_EXECUTION_FAILED";
    default:
      return "CUDNN_UNKNOWN_STATUS";
  }
}

void cudnnGetLastErrorString(char* message, size_t size) {
  std::snprintf(message, size, "%s", last_cudnn_error.c_str());
  last_cudnn_error.clear();
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (DeviceError() != cudaSuccess) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  *stream = handle->stream;
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace weft::simulated_gpu

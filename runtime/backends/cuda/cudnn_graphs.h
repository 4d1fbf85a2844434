#pragma once

#include <cudnn.h>

#include "runtime/backends/cuda/api.h"

namespace weft::runtime {

// cuDNN's graph API, through cudnn-frontend. Calls with the same `key` share their graph.
class CudnnGraphs {
 public:
  virtual ~CudnnGraphs() = default;
  // For channels-last tensors. Empty if no engine will do.
  virtual CudaOperation PrepareConvolution(const compiler::Call& call, const Addresses& addresses,
                                           int64_t workspace_bytes, const std::string& key) = 0;
  // Throws `NoFusedAttention` if no engine will do.
  virtual CudaOperation PrepareAttention(const compiler::Call& call, const Addresses& addresses,
                                         int64_t workspace_bytes, const std::string& key) = 0;
};

// Null in a build without cudnn-frontend.
std::unique_ptr<CudnnGraphs> OpenCudnnGraphs(cudnnHandle_t handle, Tuner& tuner);

}  // namespace weft::runtime

#pragma once

#include <cudnn.h>

#include "runtime/backends/cuda/api.h"

namespace weft::runtime {

// cuDNN needs two spatial axes; a single one gets `filler` in front of it. Its plain API counts in `int`.
template <class Number = int64_t>
std::vector<Number> WithTwoAxes(std::span<const int64_t> list, size_t leading, int filler) {
  std::vector<Number> numbers(list.begin(), list.end());
  if (list.size() == leading + 1) numbers.insert(numbers.end() - 1, filler);
  return numbers;
}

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

#pragma once

#include <cudnn.h>

#include "runtime/backends/cuda/device/libraries.h"

namespace weft::runtime {

// cuDNN needs two spatial axes; a single one gets `filler` in front of it. Its plain API counts in `int`.
template <class Number = int64_t>
std::vector<Number> WithTwoAxes(std::span<const int64_t> list, size_t leading, int filler) {
  std::vector<Number> numbers(list.begin(), list.end());
  if (list.size() == leading + 1) numbers.insert(numbers.end() - 1, filler);
  return numbers;
}

// cuDNN's graph API, through cudnn-frontend. In a build without that, it declines everything.
class CudnnGraphs {
 public:
  virtual ~CudnnGraphs() = default;
  // For channels-last tensors.
  virtual std::vector<Candidate> ForConvolution(const compiler::Call& call, const Addresses& addresses,
                                                int64_t workspace_bytes) = 0;
  virtual Candidate ForAttention(const compiler::Call& call, const Addresses& addresses, int64_t workspace_bytes) = 0;
};

std::unique_ptr<CudnnGraphs> OpenCudnnGraphs(cudnnHandle_t handle, const LibrarySettings& settings);
// 0 in a build without it.
int CudnnFrontendVersion();

}  // namespace weft::runtime

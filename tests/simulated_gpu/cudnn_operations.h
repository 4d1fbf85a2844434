#pragma once

#include "tests/simulated_gpu/cudnn_graph.h"

namespace weft::simulated_gpu {

// The value of a tensor while its graph runs.
struct DenseArray {
  Dims dims;
  std::vector<float> values;      // In row-major order.
  const void* address = nullptr;  // Of an operand of the whole graph, for integers that a float cannot hold.
};

// A matrix product, pointwise function, reduction, transposition or random mask.
struct GraphOperation {
  using Inputs = std::span<const DenseArray* const>;

  std::vector<GraphTensor> inputs;
  GraphTensor output;
  std::function<std::vector<float>(Inputs inputs)> compute;  // The result is not yet rounded to the output's type.
};

// Throws a CudnnFailure if the shapes do not match, or if such an operation is not simulated.
GraphOperation ReadGraphOperation(const Descriptor& operation);
// The sums of each channel, and those of its squares.
std::array<GraphOperation, 2> ReadStatistics(const Descriptor& operation);

}  // namespace weft::simulated_gpu

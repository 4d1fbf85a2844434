#pragma once

#include <optional>
#include <string>

#include "tests/simulated_gpu/matrix_product.h"

namespace weft::simulated_gpu {

// A cross-correlation, or one of its gradients: result = alpha * (...) + beta * result.
struct Convolution {
  enum class Result { kOutput, kInputGradient, kFilterGradient };

  Result result;
  Tensor x, w, y;  // [samples, channels, ...], [outputs, channels of a group, ...] and [samples, outputs, ...].
  Dims padding_before, padding_after, strides, dilation;
  double alpha = 1, beta = 0;

  int64_t groups() const { return x.dims[1] / w.dims[1]; }
  // What is wrong with its shapes, if anything.
  std::optional<std::string> Problem() const;
  uint64_t Identity() const;
  // The result in row-major order, without alpha and beta. The other two tensors may be anywhere in memory.
  std::vector<float> Sums(Arithmetic arithmetic) const;
  void Run(Arithmetic arithmetic, bool is_wrong) const;
};

}  // namespace weft::simulated_gpu

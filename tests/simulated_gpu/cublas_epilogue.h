#pragma once

#include <cublasLt.h>

#include <optional>
#include <string>

#include "tests/simulated_gpu/tensor.h"

namespace weft::simulated_gpu {

// What cuBLASLt does after a product, as cublasLt.h describes it. Matrices are column-major.
struct MatmulEpilogue {
  uint32_t kind = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;  // Or a bias's gradient.
  const void* auxiliary = nullptr;
  int64_t auxiliary_leading = 0;

  bool IsMoreThanBias() const { return kind != CUBLASLT_EPILOGUE_DEFAULT && kind != CUBLASLT_EPILOGUE_BIAS; }
  // Why there is no algorithm for it, if there is none. D is [batch, column, row].
  std::optional<std::string> Obstacle(const Tensor& d, bool transposes_a, bool transposes_b) const;
  // What is wrong with its attributes, if anything.
  std::optional<std::string> Problem(const Tensor& d) const;

  // Changes the values that D will get, and writes its own outputs. Its sums are times `error`. A is [k, m] and B is
  // [n, k].
  template <class T>
  void Apply(const Tensor& d, const std::vector<T>& a, const std::vector<T>& b, std::vector<T>& values, T error) const;
};

}  // namespace weft::simulated_gpu

#include "runtime/backends/reference/inverse.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace weft::runtime {

// Gauss and Jordan's method, in place. All pivots are positive if and only if the matrix is positive definite.
std::vector<double> InverseByElimination(std::vector<double> matrices, int64_t rows) {
  for (auto matrix = matrices.begin(); matrix != matrices.end(); matrix += rows * rows) {
    const auto at = [&](int64_t row, int64_t column) -> double& { return matrix[row * rows + column]; };
    for (int64_t k = 0; k < rows; ++k) {
      const double pivot = std::exchange(at(k, k), 1);
      if (std::isnan(pivot) || pivot <= 0) {
        std::fill_n(matrix, rows * rows, NAN);
        break;
      }
      for (int64_t column = 0; column < rows; ++column) at(k, column) /= pivot;
      for (int64_t row = 0; row < rows; ++row) {
        if (row == k) continue;
        const double factor = std::exchange(at(row, k), 0);
        for (int64_t column = 0; column < rows; ++column) at(row, column) -= factor * at(k, column);
      }
    }
  }
  return matrices;
}

}  // namespace weft::runtime

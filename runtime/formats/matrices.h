#pragma once

#include <optional>
#include <span>
#include <string>

#include "compiler/ir/type.h"
#include "weft/weights_set.h"

// LBANN's files of matrices and of a layer's outputs.
namespace weft::runtime {

// LBANN's H x W matrix, which is column-major. A mini-batch has a column for each sample.
struct Matrix {
  std::span<const double> values;
  int64_t height;
  ir::DType dtype;

  int64_t width() const { return height == 0 ? 0 : std::ssize(values) / height; }
};

// A line for each row, with a blank after each entry, and then an empty line.
std::string MatrixText(const Matrix& matrix);
// The height and the width in 64 bits each, and then the entries.
std::string MatrixBinary(const Matrix& matrix);
// Such a file of f32 or f64 entries, as a row-major H x W tensor. Nothing if its length does not fit.
std::optional<Tensor> ParseMatrixBinary(const std::string& bytes);
// A line for each index of axis 0, in six digits.
std::string Delimited(const Tensor& tensor, char delimiter);
// Of a row-major matrix.
std::vector<double> Transposed(const std::vector<double>& values, int64_t rows, int64_t columns);

}  // namespace weft::runtime

#include "runtime/formats/matrices.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <cstring>

#include "runtime/formats/entries.h"

namespace weft::runtime {
namespace {

template <class Number>
Number NumberAt(const std::string& bytes, size_t offset) {
  Number number{};
  std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

}  // namespace

std::string MatrixText(const Matrix& matrix) {
  const int digits = matrix.dtype == ir::DType::kF64 ? 16 : 8;
  std::string text;
  for (int64_t row = 0; row < matrix.height; ++row) {
    for (int64_t column = 0; column < matrix.width(); ++column)
      absl::StrAppendFormat(&text, "%.*g ", digits, matrix.values[column * matrix.height + row]);
    text += '\n';
  }
  return text += '\n';
}

std::string MatrixBinary(const Matrix& matrix) {
  std::string bytes;
  AppendBytes(matrix.height, bytes);
  AppendBytes(matrix.width(), bytes);
  AppendValues(matrix.values, matrix.dtype, bytes);
  return bytes;
}

std::optional<Tensor> ParseMatrixBinary(const std::string& bytes) {
  constexpr int64_t kHeader = 16;
  const int64_t size = std::ssize(bytes) - kHeader;
  if (size < 0) return std::nullopt;
  const auto height = NumberAt<int64_t>(bytes, 0), width = NumberAt<int64_t>(bytes, 8);
  if (height < 0 || width < 0 || (width > 0 && height > size / width)) return std::nullopt;
  const int64_t count = height * width;
  if (size != 4 * count && size != 8 * count) return std::nullopt;
  Tensor matrix = {{height, width}, std::vector<double>(count)};
  for (int64_t i = 0; i < count; ++i) {
    matrix.values[i % height * width + i / height] =
        size == 4 * count ? NumberAt<float>(bytes, kHeader + 4 * i) : NumberAt<double>(bytes, kHeader + 8 * i);
  }
  return matrix;
}

std::string Delimited(const Tensor& tensor, char delimiter) {
  const size_t width = tensor.values.size() / tensor.dims[0];
  std::string text;
  for (size_t line = 0; std::cmp_less(line, tensor.dims[0]); ++line) {
    const std::span values = std::span(tensor.values).subspan(line * width, width);
    absl::StrAppend(&text, absl::StrJoin(values, std::string{delimiter}), "\n");
  }
  return text;
}

std::vector<double> Transposed(const std::vector<double>& values, int64_t rows, int64_t columns) {
  std::vector<double> result(values.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) result[column * rows + row] = values[row * columns + column];
  }
  return result;
}

}  // namespace weft::runtime

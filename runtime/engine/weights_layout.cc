#include "runtime/engine/weights_layout.h"

#include <absl/strings/str_cat.h>

#include "base/file_names.h"
#include "base/spelling.h"

namespace weft::runtime {

using compiler::WeightsInfo;

bool IsTransposed(const WeightsInfo& weights) { return weights.is_matrix && !weights.has_stored_layout_in_torch; }

WeightsInfo AsInLbann(WeightsInfo weights) {
  weights.has_stored_layout_in_torch = false;
  return weights;
}

ir::Dims UserDims(const WeightsInfo& weights) {
  return IsTransposed(weights) ? ir::Pick(weights.type.dims, {1, 0}) : weights.type.dims;
}

Tensor ToUserLayout(const WeightsInfo& weights, const std::vector<double>& stored) {
  const ir::Dims dims = UserDims(weights);
  return {{dims.begin(), dims.end()},
          IsTransposed(weights) ? Transposed(stored, weights.type.dims[0], weights.type.dims[1]) : stored};
}

std::vector<double> ToStoredLayout(const WeightsInfo& weights, const Tensor& tensor, const SourcePosition& position) {
  const ir::Dims dims = UserDims(weights), given(tensor.dims.begin(), tensor.dims.end());
  const bool is_true_matrix = weights.is_matrix && dims[1] > 1;  // A single column may come in any shape.
  if (std::ssize(tensor.values) != ir::ElementCount(weights.type.dims) || (is_true_matrix && given != dims)) {
    throw Error(position, absl::StrCat("weights ", Quoted(weights.name), " have the shape ", ir::ToString(dims),
                                       ", but were given ", Counted(tensor.values.size(), "value"), " of shape ",
                                       ir::ToString(given)));
  }
  return is_true_matrix && IsTransposed(weights) ? Transposed(tensor.values, dims[0], dims[1]) : tensor.values;
}

Matrix MatrixOf(const compiler::WeightsInfo& weights, std::span<const double> values) {
  return {values, weights.is_matrix ? weights.type.dims[1] : std::ssize(values), weights.type.dtype};
}

std::string SavedMatrixName(const compiler::WeightsInfo& weights) {
  const ir::Dims& dims = weights.type.dims;
  return absl::StrCat("model_weights_", InFileName(weights.name), "_",
                      weights.is_matrix ? dims[1] : ir::ElementCount(dims), "x", weights.is_matrix ? dims[0] : 1,
                      ".bin");
}

}  // namespace weft::runtime

#pragma once

#include "compiler/model/structure/model_summary.h"
#include "runtime/formats/matrices.h"
#include "weft/error.h"
#include "weft/session.h"

namespace weft::runtime {

// The same weights, for files that have LBANN's layout instead of PyTorch's.
compiler::WeightsInfo AsInLbann(compiler::WeightsInfo weights);

// Whether users know the matrix as the transpose of what is stored.
bool IsTransposed(const compiler::WeightsInfo& weights);
// Between stored values and the shape that users know, which is PyTorch's.
ir::Dims UserDims(const compiler::WeightsInfo& weights);
Tensor ToUserLayout(const compiler::WeightsInfo& weights, const std::vector<double>& stored);
// Throws `Error` at `position` if the shape is wrong.
std::vector<double> ToStoredLayout(const compiler::WeightsInfo& weights, const Tensor& tensor,
                                   const SourcePosition& position);

// `values` are the weights' own or their gradient, in the order in which they are stored.
Matrix MatrixOf(const compiler::WeightsInfo& weights, std::span<const double> values);

// The file in which save_model keeps these weights.
std::string SavedMatrixName(const compiler::WeightsInfo& weights);

}  // namespace weft::runtime

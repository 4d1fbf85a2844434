#pragma once

#include "compiler/model/inference/inference.h"
#include "weft/derivative_kind.h"

// Derivatives of a prediction by the raw samples, through the preprocessing and in the responses' own units.
namespace weft::compiler {

// Replaces the outputs by these derivatives of each, unless there are none. Throws `Error` for one that does not exist.
Inference WithDerivatives(const Experiment& experiment, Inference inference, const std::vector<DerivativeKind>& kinds);

// A program that also reads `FactorsOf` each output, and writes the gradient of the outputs' weighted sum.
Program ToVectorJacobianProduct(const Experiment& experiment, const Inference& inference);
inline std::string FactorsOf(const std::string& output) { return variable::Input("factors/" + output); }

inline constexpr const char* kVectorJacobianProduct = "vector_jacobian_product";

}  // namespace weft::compiler

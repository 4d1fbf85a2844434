#pragma once

#include "compiler/autodiff/excerpt.h"

// Derivatives of an excerpt's output by its input, which both have the batch as axis 0. They are made of primitives, so
// they can be differentiated in turn.
namespace weft::compiler {

ir::Value VectorJacobianProduct(const Excerpt& excerpt, ir::Value cotangent);
ir::Value JacobianVectorProduct(const Excerpt& excerpt, ir::Value tangent);

// The first instruction through which one sample's input reaches another's output. The functions below need there to be
// none. Their `entries` are positions in a flattened sample of the input, and there is at least one.
const ir::Instruction* FindCouplingOfSamples(const Excerpt& excerpt);

// Empty, unless the input or the output has too few or too many entries for them.
std::string WhyNoJacobian(const Excerpt& excerpt);

// [B, the output's dims..., entries].
ir::Value JacobianOf(const Excerpt& excerpt, const ir::Dims& entries);
// [B, 1]. There are as many entries as the output has.
ir::Value DivergenceOf(const Excerpt& excerpt, const ir::Dims& entries);
// Like the output.
ir::Value LaplacianOf(const Excerpt& excerpt, const ir::Dims& entries);

// 0, 1, ... for each entry of a sample.
ir::Dims AllEntries(const ir::Type& type);

}  // namespace weft::compiler

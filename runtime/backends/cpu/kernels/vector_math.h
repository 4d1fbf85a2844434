#pragma once

#include <cstdint>

#include "compiler/ir/attributes.h"

// Loops in the widest vectors that this processor has.
namespace weft::runtime {

// In floats.
inline constexpr int64_t kWidestVector = 16;

// Applies a scalar operation to `count` elements of f32 or f64. Operands past its arity must be readable, and are
// ignored.
using BlockFunction = void (*)(const void* a, const void* b, const void* c, void* result, int64_t count);

// Null for an operation that has no such form.
BlockFunction Vectorized(ir::ScalarOp op, bool is_wide);
// The formula of `kRandom`, on doubles that hold integers. The counters, `c`, must lie in [0, 2^52).
void DrawUniform(const void* a, const void* b, const void* c, void* result, int64_t count);

void Repeat(float value, float* values, int64_t count);
void Repeat(double value, double* values, int64_t count);

float Fold(ir::Reduction reduction, const float* values, int64_t count);
double Fold(ir::Reduction reduction, const double* values, int64_t count);

// Of `scale` times the scores. Here and below, `count` is a multiple of `kWidestVector`.
void SoftmaxInPlace(float* scores, int64_t count, float scale);
// From the gradient of such a softmax's shares to that of its scores.
void SoftmaxGradientInPlace(const float* shares, float* gradients, int64_t count, float scale);

}  // namespace weft::runtime

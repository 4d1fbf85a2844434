#pragma once

#include <cstdint>

#include "compiler/ir/scalar_op.h"

namespace weft::runtime {

// Applies a scalar operation to `count` elements of f32 or f64. Operands past its arity must be readable, and are
// ignored.
using BlockFunction = void (*)(const void* a, const void* b, const void* c, void* result, int64_t count);

// In the widest vectors that this processor has; null for an operation that has no such form.
BlockFunction VectorizedF32(ir::ScalarOp op);
float SumF32(const float* values, int64_t count);

}  // namespace weft::runtime

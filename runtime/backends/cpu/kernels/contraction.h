#pragma once

#include <functional>

#include "runtime/backends/cpu/kernels/scratch.h"
#include "runtime/backends/cpu/kernels/walk.h"

namespace weft::runtime {

// A batch of matrices, in which each index may stand for several strided axes, even overlapping ones.
struct Matrices {
  Walk batch, rows, columns;

  Matrices Transposed() const { return {batch, columns, rows}; }
};

// result = lhs * rhs. A convolution is one too: a row of lhs is then a window of the input, read where it lies.
struct Contraction {
  Matrices lhs, rhs, result;
};

// The share of a contraction that one thread does.
struct ContractionPart {
  Interval rows, columns, depth;
  bool accumulates = false;
};

// Multiplies one matrix of the batch on the calling thread. The result's columns must be adjacent.
template <class T>
void MultiplyPart(const Contraction& contraction, const ContractionPart& part, const T* lhs, const T* rhs, T* result);

// Runs on all threads. If rhs `is_unchanged` since the last call, its packed copy serves again.
using Multiplier =
    std::function<void(const std::byte* lhs, const std::byte* rhs, std::byte* result, bool is_unchanged)>;

// For f32 or f64. It keeps a packed copy of rhs only if it `keeps_rhs`.
Multiplier PrepareContraction(const Contraction& contraction, ir::DType dtype, ScratchSpace scratch,
                              bool keeps_rhs = false);

}  // namespace weft::runtime

#pragma once

#include <functional>

#include "runtime/backends/cpu/kernels/contraction.h"

namespace weft::runtime {

// Runs on all threads. If rhs `is_unchanged` since the last call, its packed copy serves again.
using Multiplier =
    std::function<void(const std::byte* lhs, const std::byte* rhs, std::byte* result, bool is_unchanged)>;

// For f32 or f64. It keeps a packed copy of rhs only if it `keeps_rhs`.
Multiplier PrepareContraction(const Contraction& contraction, ir::DType dtype, ScratchSpace scratch,
                              bool keeps_rhs = false);

}  // namespace weft::runtime

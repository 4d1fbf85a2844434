#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

inline constexpr const char* kKernelName = "weft_kernel";
inline constexpr int kThreadsPerBlock = 256;

// Gives each fused kernel and window operation of the plan its source and its launch. Sizes and strides are part of the
// source, but addresses are arguments, so all steps of a loop and all layers of one shape share a kernel.
void GenerateCudaKernels(Plan& plan);

}  // namespace weft::compiler

#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

inline constexpr const char* kKernelName = "weft_kernel";
inline constexpr int kThreadsPerBlock = 256;

// Gives each step of the plan that no library runs its source and its launch. Sizes and strides are part of the
// source, but addresses are arguments, so all steps of a loop and all layers of one shape share a kernel.
void GenerateCudaKernels(Plan& plan);

}  // namespace weft::compiler

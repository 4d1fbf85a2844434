#pragma once

#include "runtime/backends/cuda/device/context.h"

namespace weft::runtime {

// Compiles, verifies and tunes the plan's steps. Its first run goes launch by launch, so that a failure can be named.
// Later ones replay a graph, whose edges are the plan's dependences.
std::unique_ptr<Executable> MakeCudaExecutable(compiler::Plan plan, Addresses addresses, CudaContext& context);

}  // namespace weft::runtime

#pragma once

#include "tests/support/backends.h"

namespace weft::testing {

struct HostRun {
  std::string name;
  compiler::Plan plan;  // For the CPU.
  Arrays reads;
};

// Runs each plan with the CUDA kernels that its steps generate, built by the host's compiler, and with the CPU's
// products and convolutions. So generated code is tested for its values without a GPU.
void ExpectCudaKernelsOnHostToMatchTheReference(std::vector<HostRun> runs);

}  // namespace weft::testing

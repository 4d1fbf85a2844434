#pragma once

#include "tests/support/backends.h"

namespace weft::testing {

struct HostRun {
  std::string name;
  compiler::Plan plan;  // For a GPU.
  Arrays reads;
  Arrays want{};  // By default, what the reference backend makes of the plan's function.
  double tolerance = 1e-4;
  // The tolerance is then a share of the Euclidean length of what the step changes in each variable.
  bool measures_changes = false;
};

// The variables that are not as wanted, each with its error.
std::vector<std::string> Mismatches(const HostRun& run, const Arrays& got);

// Runs each plan with its CUDA kernels, built by the host's compiler, and with stand-ins for the libraries. So
// generated code is tested for its values without a GPU. Rivals and persistent kernels each get a run of their own.
void ExpectCudaKernelsOnHostToMatchTheReference(const std::vector<HostRun>& runs);

}  // namespace weft::testing

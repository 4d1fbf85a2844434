#pragma once

#include "runtime/backends/cuda/autotuning/sandbox.h"

namespace weft::runtime {

// Runs a candidate in the sandbox, and returns when it is done.
using Trial = std::function<void()>;

// For each trial, whether all its results agree with the witness's. Inputs are generated and results compared on the
// GPU, which suits tensors too large for the host. An inconclusive comparison gives false.
std::vector<bool> AgreeOnDevice(Sandbox& sandbox, std::span<const Trial> trials, const Trial& witness);

}  // namespace weft::runtime

#pragma once

#include "runtime/backends/cuda/autotuning/device_comparison.h"

namespace weft::runtime {

// Whether the step is too slow to check on the host, so that its candidates are first compared with each other.
bool IsLarge(const std::vector<Region>& footprint);

// Runs each trial on seeded inputs, and says what is wrong with its results; empty where nothing is.
//
// The oracle is the host. A `witness` is a plain candidate among the trials: where the step is large, those that agree
// with it clear both, and only the others go to the host. For a loop or a chain, the witness is its own steps, and is
// the oracle.
std::vector<std::string> FindErrors(Sandbox& sandbox, const std::vector<Trial>& trials, std::optional<size_t> witness);

}  // namespace weft::runtime

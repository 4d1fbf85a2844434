#pragma once

#include "runtime/comm/communicator.h"

namespace weft::runtime {

// This rank's part of the cores, where each core is divided among the ranks that may run on it. At least 1.
int ShareOfCores(const std::vector<bool>& own, const std::vector<std::vector<bool>>& all_on_node);

// `OMP_NUM_THREADS` if set; else the share of cores, within the container's CPU quota. Collective.
int DefaultThreadCount(const Communicator& communicator);

}  // namespace weft::runtime

#pragma once

#include "compiler/codegen/kernel_writer.h"

namespace weft::compiler {

// The table, of zeros, in which a persistent kernel's barriers count the blocks that have arrived.
Buffer BarrierCounters(const std::optional<Bands>& bands);

// At most one block on each multiprocessor runs all iterations, and keeps its share of the weights in registers. A
// barrier stands in for each launch. Returns the number of blocks; none if the loop does not fit.
std::optional<int64_t> WritePersistentKernel(const Loop& loop, const View& counters, KernelWriter& out);

}  // namespace weft::compiler

#pragma once

#include <string>
#include <vector>

#include "runtime/backends/disk_cache.h"

namespace weft::runtime {

bool HasNvrtc();

// Compiles each source to a cubin for sm_<compute_capability>, on `threads` threads, unless the cache has it. Needs
// no GPU and no driver.
std::vector<std::string> CompileKernels(const std::vector<std::string>& sources, int compute_capability, int threads,
                                        const DiskCache& cache);

}  // namespace weft::runtime

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/backends/disk_cache.h"

namespace weft::runtime {

bool HasNvrtc();
// Why this build cannot compile kernels for sm_<compute_capability>, or nothing if it can.
std::optional<std::string> WhyNoKernelsFor(int compute_capability);

struct CompiledKernel {
  std::string cubin{};
  std::string error{};  // The first compiler error, if there is no cubin.
};

// Compiles each source to a cubin for sm_<compute_capability>, on `threads` threads, unless the cache has it. Needs
// no GPU and no driver.
std::vector<CompiledKernel> CompileKernels(const std::vector<std::string>& sources, int compute_capability, int threads,
                                           const DiskCache& cache);

}  // namespace weft::runtime

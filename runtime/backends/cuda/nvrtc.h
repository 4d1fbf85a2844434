#pragma once

#include <string>
#include <vector>

namespace weft::runtime {

bool HasNvrtc();

// Compiles each source to a cubin for sm_<compute_capability>, on `threads` threads. Needs no GPU and no driver.
std::vector<std::string> CompileKernels(const std::vector<std::string>& sources, int compute_capability, int threads);

}  // namespace weft::runtime

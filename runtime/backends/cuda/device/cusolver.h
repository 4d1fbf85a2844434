#pragma once

#include "runtime/backends/cuda/device/libraries.h"

namespace weft::runtime {

// For inverses. Loads cuSOLVER, and throws `Error` if it is not installed.
std::unique_ptr<Library> OpenCusolver(const LibrarySettings& settings);

}  // namespace weft::runtime

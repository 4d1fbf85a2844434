#pragma once

#include "runtime/backends/memory_backend.h"

namespace weft::testing {

// Does on the host what cuBLASLt or cuDNN would do for a call, by its views alone. Attention may have no dropout.
void RunLibraryCallOnHost(const compiler::Call& call, const runtime::Addresses& addresses, int64_t iteration);

}  // namespace weft::testing

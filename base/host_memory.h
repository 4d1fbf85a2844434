#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace weft {

// Of the machine without its swap space, or of the control group if that has less.
int64_t HostMemorySize();

// The most that this process could still allocate and use, by its limits, its control group's and the machine's size.
// What other processes hold does not count, since they may yet give it back.
int64_t HostMemoryLeft();

// Nothing if `count` entries may fit in memory. Otherwise "needs 3.0 GiB of memory, but only 1.9 GiB are left".
std::optional<std::string> MemoryShortfall(int64_t count, int64_t entry_bytes = 1);

}  // namespace weft

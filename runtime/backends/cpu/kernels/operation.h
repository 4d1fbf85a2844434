#pragma once

#include <cstdint>
#include <functional>

#include "compiler/ir/type.h"

namespace weft::runtime {

// A step that is ready to run, given the iteration of the loop that it is in. It refers to what it was prepared from,
// which must outlive it.
using CpuOperation = std::function<void(int64_t iteration)>;

// Less work than this is not worth waking other threads for.
inline constexpr int64_t kLeastParallelWork = 1 << 15;

// Calls `use` with a double if `is_wide`, and otherwise with a float.
template <class Use>
auto WithFloatType(bool is_wide, Use use) {
  return is_wide ? use(double{}) : use(float{});
}

}  // namespace weft::runtime

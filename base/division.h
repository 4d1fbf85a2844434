#pragma once

#include <cstdint>

namespace weft {

constexpr int64_t DivideUp(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t RoundedUp(int64_t count, int64_t size) { return DivideUp(count, size) * size; }

}  // namespace weft

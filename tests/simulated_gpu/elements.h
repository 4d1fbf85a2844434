#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/formats/half.h"
#include "tests/simulated_gpu/tensor.h"

namespace weft::simulated_gpu {

struct Bf16 {
  uint16_t bits = 0;

  Bf16() = default;
  explicit Bf16(double x) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(x));
    bits = std::isnan(x) ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// The runtime only reads half precision, so this adds the rounding to it.
struct Half : runtime::Half {
  Half() = default;
  explicit Half(double x) {
    constexpr double kRoundsToInfinity = 65520;
    const double size = std::fabs(x);
    if (std::isnan(x) || size >= kRoundsToInfinity) {
      bits = std::isnan(x) ? 0x7FFF : 0x7C00;
    } else {
      // The mantissa's leading bit, and any carry from rounding, add to the exponent.
      const int exponent = size == 0 ? -14 : std::max(std::ilogb(size), -14);
      bits = ((exponent + 14) << 10) + static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
    }
    if (std::signbit(x)) bits |= 0x8000;
  }
};

// Calls `use` with a value of the C++ type that holds this type.
template <class Use>
auto WithElement(Type type, Use use) {
  switch (type) {
    case Type::kI8:
      return use(int8_t{});
    case Type::kU8:
      return use(uint8_t{});
    case Type::kI32:
      return use(int32_t{});
    case Type::kU32:
      return use(uint32_t{});
    case Type::kI64:
      return use(int64_t{});
    case Type::kU64:
      return use(uint64_t{});
    case Type::kF16:
      return use(Half{});
    case Type::kBf16:
      return use(Bf16{});
    case Type::kF32:
      return use(float{});
    default:
      return use(double{});
  }
}

}  // namespace weft::simulated_gpu

#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "compiler/ir/type.h"

// How elements are held in memory.
namespace weft::ir {

class BFloat16 {
 public:
  BFloat16() = default;
  // Rounds to nearest, ties to even.
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits_ = std::isnan(value) ? 0x7FC0 : static_cast<uint16_t>((wide + 0x7FFF + ((wide >> 16) & 1)) >> 16);
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_ = 0;
};

// Calls `use` with a value of the C++ type that stores `dtype`.
template <class Use>
auto WithElementType(DType dtype, Use use) {
  switch (dtype) {
    case DType::kBool:
      return use(bool{});
    case DType::kI32:
      return use(int32_t{});
    case DType::kI64:
      return use(int64_t{});
    case DType::kBF16:
      return use(BFloat16{});
    case DType::kF32:
      return use(float{});
    case DType::kF64:
      break;
  }
  return use(double{});
}

// What is left of `value` after it has been stored as `dtype`.
inline double RoundTo(DType dtype, double value) {
  return WithElementType(dtype, [&]<class T>(T) { return static_cast<double>(static_cast<T>(value)); });
}

}  // namespace weft::ir

#pragma once

#include <cmath>
#include <cstdint>

namespace weft::runtime {

// IEEE half precision, which weft only reads.
struct Half {
  uint16_t bits = 0;

  explicit operator double() const {
    const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
    const double special = fraction == 0 ? INFINITY : NAN;
    const double size = exponent == 31  ? special
                        : exponent == 0 ? std::ldexp(fraction, -24)
                                        : std::ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 == 0 ? size : -size;
  }
};

}  // namespace weft::runtime

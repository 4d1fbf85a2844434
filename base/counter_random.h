#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

// Random numbers as a pure function of a key and a counter, so that they depend on neither ranks nor threads.
namespace weft {

// Derives a key, or draws 64 bits: SplitMix64 at position `counter` of the stream `key`. Generated kernels repeat it.
constexpr uint64_t Mix(uint64_t key, uint64_t counter) {
  uint64_t z = key + (counter + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31);
}

constexpr uint64_t MixName(uint64_t key, std::string_view name) {
  for (const char c : name) key = Mix(key, static_cast<unsigned char>(c));
  return key;
}

// In [0, 1).
constexpr double RandomUniform(uint64_t key, uint64_t counter) {
  return static_cast<double>(Mix(key, counter) >> 11) * 0x1p-53;
}

inline double RandomNormal(uint64_t key, uint64_t counter) {
  const double radius = std::sqrt(-2 * std::log(1 - RandomUniform(key, 2 * counter)));
  return radius * std::cos(2 * std::numbers::pi * RandomUniform(key, 2 * counter + 1));
}

}  // namespace weft

#pragma once

#include <array>
#include <cstdint>
#include <cstring>

namespace weft::runtime {

// to[j * to_stride + i] = lines[i][j], for `entries` values of j.
template <class T>
void TransposeFourLines(const std::array<const T*, 4>& lines, int64_t entries, T* to, int64_t to_stride) {
  using Four [[gnu::vector_size(4 * sizeof(float))]] = float;
  int64_t j = 0;
  if constexpr (std::is_same_v<T, float>) {
    const auto load = [&](int line) {
      Four four;
      std::memcpy(&four, lines[line] + j, sizeof four);
      return four;
    };
    const auto store = [&](int64_t entry, Four four) { std::memcpy(to + (j + entry) * to_stride, &four, sizeof four); };
    for (; j + 4 <= entries; j += 4) {
      const Four a = load(0), b = load(1), c = load(2), d = load(3);
      const Four ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5),
                 ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
      const Four cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5),
                 cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
      store(0, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
      store(1, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
      store(2, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
      store(3, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
    }
  }
  for (; j < entries; ++j) {
    const std::array four = {lines[0][j], lines[1][j], lines[2][j], lines[3][j]};
    std::memcpy(to + j * to_stride, four.data(), sizeof four);
  }
}

// The same for any number of evenly spaced lines.
template <class T>
void Transpose(const T* from, int64_t from_stride, int64_t lines, int64_t entries, T* to, int64_t to_stride) {
  int64_t i = 0;
  for (; i + 4 <= lines; i += 4, from += 4 * from_stride)
    TransposeFourLines<T>({from, from + from_stride, from + 2 * from_stride, from + 3 * from_stride}, entries, to + i,
                          to_stride);
  for (; i < lines; ++i, from += from_stride) {
    for (int64_t j = 0; j < entries; ++j) to[j * to_stride + i] = from[j];
  }
}

}  // namespace weft::runtime

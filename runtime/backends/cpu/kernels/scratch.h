#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "base/division.h"

namespace weft::runtime {

// Memory that starts at a cache line, and only ever grows.
class CpuScratch {
 public:
  static constexpr size_t kLine = 64;

  void Reserve(size_t bytes) {
    if (bytes > lines_.size() * kLine) lines_.resize((bytes + kLine - 1) / kLine);
  }
  template <class T = std::byte>
  T* At(size_t byte_offset = 0) {
    return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(lines_.data()) + byte_offset);
  }
  template <class T>
  T* Holding(size_t count) {
    Reserve(count * sizeof(T));
    return At<T>();
  }

 private:
  struct alignas(kLine) Line {
    std::array<std::byte, kLine> bytes;
  };
  std::vector<Line> lines_;
};

// The scratch memory from some byte on. Its address holds only until the memory grows.
struct ScratchSpace {
  CpuScratch* memory = nullptr;
  size_t offset = 0;

  // Splits off so many bytes.
  ScratchSpace Take(size_t bytes) {
    const ScratchSpace taken = *this;
    offset += RoundedUp(static_cast<int64_t>(bytes), CpuScratch::kLine);
    memory->Reserve(offset);
    return taken;
  }
  template <class T = std::byte>
  T* data() const {
    return memory->At<T>(offset);
  }
};

}  // namespace weft::runtime

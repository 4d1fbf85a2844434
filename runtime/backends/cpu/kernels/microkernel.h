#pragma once

#include <cstdint>
#include <span>

// The innermost loops of all products and convolutions that oneDNN does not run.
namespace weft::runtime {

// Six rows of two vectors fill AVX2's registers, and six of four AVX-512's.
inline constexpr int kStripRows = 6;

// Some evenly spaced entries of each row of lhs.
struct DepthRun {
  int64_t offset, length;
  int64_t depth;  // Where it starts in rhs. With a default, each product would begin by clearing its arrays of runs.
};

// Up to `kStripRows` rows of result = lhs * rhs.
template <class T>
struct Strip {
  const T* lhs = nullptr;
  const int64_t* lhs_rows = nullptr;  // Offsets. All `kStripRows` of them must be readable.
  std::span<const DepthRun> runs{};
  int64_t lhs_step = 0;  // Within a run.
  // Packed in panels [depth, width], each as wide as `Microkernel::panel` but the last, which is padded to whole
  // vectors.
  const T* rhs = nullptr;
  int64_t depth = 0;
  T* result = nullptr;
  const int64_t* result_rows = nullptr;
  int64_t rows = 0, columns = 0;
  bool accumulates = false;
};

template <class T>
struct Microkernel {
  int64_t lanes, panel;
  void (*multiply)(const Strip<T>& strip);
};

// In the widest vectors that this processor has. The argument only chooses the type.
Microkernel<float> MicrokernelFor(float);
Microkernel<double> MicrokernelFor(double);

}  // namespace weft::runtime

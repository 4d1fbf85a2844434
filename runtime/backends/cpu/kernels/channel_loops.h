#pragma once

#include <cstdint>
#include <span>

#include "runtime/backends/cpu/kernels/microkernel.h"

// Loops over lines of a channels-last tensor, with the channels in the lanes of the widest vectors.
namespace weft::runtime {

// Places in two tensors, whose numbers are multiplied with each other.
struct OffsetPair {
  int64_t a, b;
};
struct EvenPairs {
  OffsetPair first;
  int64_t count;
};

// For each target t and channel c: result[t * result_stride + c] = the sum of a[i + c] * b[j + c], where (i, j) is one
// of `outer` plus one of `inner[t]`.
template <class T>
struct ChannelProducts {
  const T *a, *b;
  std::span<const OffsetPair> outer;
  std::span<const EvenPairs> inner;
  OffsetPair inner_step;
  T* result;
  int64_t result_stride, channels;
  bool accumulates;
};

// Some windows over a plane in which each position has `channels` numbers.
template <class T>
struct Pooling {
  const T* x;
  const int32_t* positions;
  std::span<const int64_t> starts;  // In `positions`, of each window and of the end.
  int64_t channels;
  T* y;
  int32_t* chosen;  // The position of each maximum. Null for a sum.
};

template <class T>
struct ChannelLoops {
  void (*multiply)(const ChannelProducts<T>& products);
  // Adds consecutive numbers of `from` to the runs of each row of `to`. A run's entries are adjacent.
  void (*add_to_runs)(const T* from, T* to, std::span<const int64_t> rows, std::span<const DepthRun> runs);
  void (*pool)(const Pooling<T>& pooling);
};

// The argument only chooses the type.
ChannelLoops<float> ChannelLoopsFor(float);
ChannelLoops<double> ChannelLoopsFor(double);

}  // namespace weft::runtime

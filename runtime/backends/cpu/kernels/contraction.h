#pragma once

#include <cstdlib>
#include <vector>

#include "runtime/backends/cpu/kernels/scratch.h"
#include "runtime/backends/cpu/kernels/walk.h"

namespace weft::runtime {

// A batch of matrices, in which each index may stand for several strided axes, even overlapping ones.
struct Matrices {
  Walk batch, rows, columns;

  Matrices Transposed() const { return {batch, columns, rows}; }
};

// Pixels of lhs that hold only zeros, and need no multiplying. Each run of lhs's columns is all in them, or not at all.
struct ZeroPixels {
  std::vector<char> is_zero;
  int64_t channels = 1;  // A pixel has so many adjacent entries.
  int64_t origin = 0;    // The entry at which lhs starts.
};

// result = lhs * rhs. A convolution is one too: a row of lhs is then a window of the input, read where it lies.
struct Contraction {
  Matrices lhs, rhs, result;
  ZeroPixels zeros{};
};

// The share of a contraction that one thread does.
struct ContractionPart {
  Interval rows, columns, depth;
  bool accumulates = false;
};

// Room for a part's rhs as the microkernel takes it: its depth times its columns, in whole vectors.
template <class T>
struct KeptRhs {
  T* memory = nullptr;
  bool is_filled = false;
};

// rhs is packed anew for each block of so many rows.
inline constexpr int64_t kTallestBlock = 1152;

// Entries of a row that lie far apart would each take a cache line, and compete for a few sets of the cache.
template <class T>
bool PacksLhs(const Contraction& contraction) {
  return std::abs(contraction.lhs.columns.stride()) * sizeof(T) > 4 * CpuScratch::kLine;
}

// Multiplies one matrix of the batch on the calling thread. The result's columns must be adjacent.
template <class T>
void MultiplyPart(const Contraction& contraction, const ContractionPart& part, const T* lhs, const T* rhs, T* result,
                  KeptRhs<T> kept = {});

}  // namespace weft::runtime

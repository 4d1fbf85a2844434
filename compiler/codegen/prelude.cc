#include "compiler/codegen/prelude.h"

namespace weft::compiler {

const char* const kCommonPrelude = R"cuda(#define EACH(count) _Pragma("unroll") for (int e = 0; e < count; ++e)

struct bf16 {
  unsigned short bits;
  bf16() = default;
  __device__ bf16(float x) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    const unsigned wide = __float_as_uint(x);
    bits = x != x ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
#endif
  }
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

// Neighbouring elements that move with one instruction.
template <class T, int kCount> struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T at[kCount];
  __device__ T operator[](int e) const { return at[e]; }
};

template <int kCount, class T> __device__ Pack<T, kCount> load(const T* from) { return *(const Pack<T, kCount>*)from; }

template <int kCount, class T, class Value> __device__ void store(T* to, Value value) {
  Pack<T, kCount> pack;
  EACH(kCount) pack.at[e] = value(e);
  *(Pack<T, kCount>*)to = pack;
}

template <class T> __device__ T clamp(T x, T low, T high) { return x < low ? low : high < x ? high : x; }

__device__ unsigned long long Mix(unsigned long long key, unsigned long long counter) {
  unsigned long long z = key + (counter + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
  return z ^ z >> 31;
}

template <class T> __device__ T* of_each_thread() {
  __shared__ T values[kThreads];
  return values;
}

// Combines x over the threads whose indices differ only in the bits from kLow up to kHigh. All of them get the result.
template <int kLow, int kHigh, class T, class Combine> __device__ T across_team(T x, Combine combine) {
  for (int bit = kLow; bit < kHigh && bit < 32; bit *= 2) x = combine(x, __shfl_xor_sync(~0U, x, bit));
  if constexpr (kHigh > 32) {
    T* of_thread = of_each_thread<T>();
    of_thread[threadIdx.x] = x;
    __syncthreads();
    const int first = threadIdx.x / kHigh * kHigh + threadIdx.x % 32;
    x = of_thread[first];
    for (int warp = 1; warp < kHigh / 32; ++warp) x = combine(x, of_thread[first + 32 * warp]);
    __syncthreads();
  }
  return x;
}

)cuda";

// In mma.sync, lane 4g + t holds the rows g and g + 8 of lhs and column g of rhs, at the inner positions t and t + 4.
// Which rows, columns and positions those stand for is free, so each lane takes neighbouring ones and loads them at
// once.
const char* const kProductPrelude = R"cuda(#ifdef __CUDACC__
__device__ void mma_m16n8k8(float& c0, float& c1, float& c2, float& c3, float a0, float a1, float a2, float a3,
                            float b0, float b1) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
               : "r"(__float_as_uint(a0)), "r"(__float_as_uint(a1)), "r"(__float_as_uint(a2)), "r"(__float_as_uint(a3)),
                 "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
}
#endif

// Four inner positions of some lines: rows of lhs, or columns of rhs.
template <int kLines> struct Fragment { float at[kLines][4]; };
template <int kRows, int kColumns> struct Sums { float at[kRows][2 * kColumns]; };
enum Vectors { kNone, kAlongDepth, kAcrossLines };

// Lines past the end repeat earlier ones, and positions past the end give zeros, so that no load is conditional.
template <int kLines, int kExtent, int kDepth, bool kRagged, long long kLineStride, long long kDepthStride,
          Vectors kVectors, class T>
__device__ Fragment<kLines> load_fragment(const T* matrix, int first, int k) {
  const auto is_inside = [&](int j) { return !kRagged || k + j < kDepth; };
  const auto at = [&](int line, int j) { return matrix + line * kLineStride + (is_inside(j) ? k + j : 0) * kDepthStride; };
  const auto line = [&](int i) { return first + i < kExtent ? first + i : 0; };
  Fragment<kLines> fragment;
#pragma unroll
  for (int i = 0; i < (kVectors == kAcrossLines ? 4 : kLines); ++i) {
    if constexpr (kVectors == kAcrossLines) {
      const auto pack = load<kLines>(at(line(0), i));
      EACH(kLines) fragment.at[e][i] = pack[e];
    } else if constexpr (kVectors == kAlongDepth) {
      const auto pack = load<4>(at(line(i), 0));
      EACH(4) fragment.at[i][e] = pack[e];
    } else {
      EACH(4) fragment.at[i][e] = *at(line(i), e);
    }
  }
  EACH(4 * kLines) fragment.at[e / 4][e % 4] = is_inside(e % 4) ? fragment.at[e / 4][e % 4] : 0;
  return fragment;
}

// The tensor cores drop the last 13 bits. This adds 0.34 to 0.69 of their range first, so that on average they round.
// It is one instruction, where cvt.rna.tf32 takes several.
__device__ float to_tf32(float x) { return x * 0x1.0016p0F; }

template <int kLines> __device__ Fragment<kLines> rounded(Fragment<kLines> fragment) {
  EACH(4 * kLines) fragment.at[e / 4][e % 4] = to_tf32(fragment.at[e / 4][e % 4]);
  return fragment;
}

template <int kRows, int kColumns>
__device__ void multiply(Sums<kRows, kColumns>& sums, const Fragment<kRows>& a, const Fragment<kColumns>& b) {
  EACH(kRows * kColumns) {
    const int j = e / (kRows / 2 * kColumns) * 2, r = e / kColumns % (kRows / 2) * 2, c = e % kColumns;
    mma_m16n8k8(sums.at[r][c], sums.at[r][kColumns + c], sums.at[r + 1][c], sums.at[r + 1][kColumns + c],
                a.at[r][j], a.at[r + 1][j], a.at[r][j + 1], a.at[r + 1][j + 1], b.at[c][j], b.at[c][j + 1]);
  }
}

// Eight rows cannot fill the instruction's left operand, so the operands change places. The lane then has the sums of
// its own columns, in the rows 2t and 2t + 1.
template <int kColumns>
__device__ void multiply(Sums<1, kColumns>& sums, const Fragment<1>& a, const Fragment<kColumns>& b) {
  float* const sum = sums.at[0];
  EACH(kColumns) {
    const int j = e / (kColumns / 2) * 2, c = e % (kColumns / 2) * 2;
    mma_m16n8k8(sum[c], sum[kColumns + c], sum[c + 1], sum[kColumns + c + 1],
                b.at[c][j], b.at[c + 1][j], b.at[c][j + 1], b.at[c + 1][j + 1], a.at[0][j], a.at[0][j + 1]);
  }
}

__device__ float* sums_of_warps() {
  __shared__ Pack<float, 4> sums[kThreads / 32 * 1024 / 4];
  return sums[0].at;
}

// A block's part of a product. Its warps lie kDown by kAcross on it, and the rest of them split the inner dimension.
template <int kRows, int kColumns, int kDown, int kAcross, int kTilesAcross> struct Tile {
  static constexpr int kWarps = kThreads / 32, kSplit = kWarps / (kDown * kAcross);
  static constexpr int kHeight = 8 * kRows, kWidth = 8 * kColumns;  // Of a warp's part.
  const int warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const int row, column;

  __device__ explicit Tile(int block)
      : row(block / kTilesAcross * kDown * kHeight), column(block % kTilesAcross * kAcross * kWidth) {}
  __device__ int own_row() const { return row + warp % kDown * kHeight + g * kRows; }
  __device__ int own_column() const { return column + warp / kDown % kAcross * kWidth + g * kColumns; }
  __device__ int own_k(int chunk) const { return (chunk * kSplit + warp / (kDown * kAcross)) * 16 + 4 * t; }

  __device__ static float* slot(int product, int warp, int lane_group, int r) {
    return sums_of_warps() + ((product * kWarps + warp) * kHeight + r * 8 + lane_group) * kWidth;
  }
  __device__ void share(int product, const Sums<kRows, kColumns>& sums) const {
    if constexpr (kRows == 1) {
      EACH(2) store<kColumns>(slot(product, warp, 2 * t + e, 0) + g * kColumns, [&](int c) { return sums.at[0][e * kColumns + c]; });
    } else {
      EACH(kRows) store<2 * kColumns>(slot(product, warp, g, e) + 2 * t * kColumns, [&](int c) { return sums.at[e][c]; });
    }
  }
  // At row r and from column c of the tile, once all warps have shared their sums.
  template <int kCount> __device__ static Pack<float, kCount> total(int product, int r, int c) {
    Pack<float, kCount> sum = {};
#pragma unroll
    for (int part = 0; part < kSplit; ++part) {
      const int warp = (part * kAcross + c / kWidth) * kDown + r / kHeight;
      const auto pack = load<kCount>(slot(product, warp, r % kHeight / kRows, r % kRows) + c % kWidth);
      EACH(kCount) sum.at[e] += pack[e];
    }
    return sum;
  }
};

)cuda";

// The arrivals of all members add up to 2^31. So the counter's top bit flips with the last, and it never needs a reset.
const char* const kBarrierPrelude = R"cuda(#ifdef __CUDACC__
__device__ unsigned add_and_release(int* counter, unsigned amount) {
  unsigned before;
  asm volatile("atom.add.release.gpu.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(amount) : "memory");
  return before;
}

__device__ unsigned load_and_acquire(const int* counter) {
  unsigned value;
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}
#endif

template <unsigned kMembers> __device__ void wait_for_blocks(int* counter, unsigned member) {
  __syncthreads();
  if constexpr (kMembers == 1) return;
  if (threadIdx.x == 0) {
    const unsigned before = add_and_release(counter, member == 0 ? 0x80000000U - (kMembers - 1) : 1);
    while (((before ^ load_and_acquire(counter)) & 0x80000000U) == 0) {}
  }
  __syncthreads();
}

)cuda";

}  // namespace weft::compiler

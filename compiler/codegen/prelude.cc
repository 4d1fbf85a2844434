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

// In the bf16 mma.sync, a register holds two neighbouring inner positions. Lane 4g + t has those from 2t and from 2t +
// 8, of the rows g and g + 8 of lhs and of column g of rhs. That is how ldmatrix deals out matrices of 8 by 8.
const char* const kStagingPrelude = R"cuda(#ifdef __CUDACC__
__device__ void mma_m16n8k16(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

template <bool kTransposes> __device__ void load_four_matrices(unsigned (&x)[4], const void* row) {
  const unsigned address = __cvta_generic_to_shared(row);
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(address) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(address) : "memory");
  }
}

// Of 16 bytes, of which those after the first `bytes` become zeros.
__device__ void start_copy(void* to, const void* from, unsigned bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"(unsigned(__cvta_generic_to_shared(to))), "l"(__cvta_generic_to_global(from)), "r"(bytes) : "memory");
}

__device__ void end_group_of_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kGroups> __device__ void wait_for_copies_except_last() {
  asm volatile("cp.async.wait_group %0;" :: "n"(kGroups) : "memory");
}
#endif

// Some squares of 16 lines by 16 inner positions. A lane has a register for each quarter, those of the first 8
// positions first.
template <int kCount> struct Squares { unsigned at[kCount][4]; };
// For kRows squares of lhs and kColumns of rhs. An instruction takes half a square of rhs.
template <int kRows, int kColumns> struct SquareSums { float at[kRows][2 * kColumns][4]; };

// A copy in shared memory of kLines rows of lhs or columns of rhs, at kSlice inner positions. It keeps the operand's
// order, in runs of neighbours. With 16 bytes between the runs, the 8 that ldmatrix reads together share no bank.
template <int kLines, int kSlice, int kExtent, int kDepth, long long kLineStride, long long kDepthStride, bool kHasVectors>
struct Panel {
  static constexpr bool kAlongDepth = kDepthStride == 1;
  static constexpr int kRun = kAlongDepth ? kSlice : kLines, kPitch = kRun + 8;

  // What lies outside the matrix becomes zeros.
  __device__ static void fetch(bf16* panel, const bf16* matrix, int first_line, int first_k) {
    constexpr int kCount = kHasVectors ? 8 : 1, kLoads = kLines * kSlice / kCount;
    EACH((kLoads + kThreads - 1) / kThreads) {
      const unsigned own = e * kThreads + threadIdx.x;
      if (kLoads % kThreads != 0 && own >= kLoads) break;
      const int run = own * kCount / kRun, i = own * kCount % kRun;
      const int line = first_line + (kAlongDepth ? run : i), k = first_k + (kAlongDepth ? i : run);
      const bool is_inside = line < kExtent && k < kDepth;
      const bf16* from = matrix + (is_inside ? line * kLineStride + k * kDepthStride : 0);
      if constexpr (kHasVectors) {
        start_copy(panel + run * kPitch + i, from, is_inside ? 16 : 0);
      } else {
        const unsigned short bits = from->bits;
        panel[run * kPitch + i].bits = is_inside ? bits : 0;
      }
    }
  }

  // Each 8 lanes name the runs of one quarter.
  template <int kCount> __device__ static Squares<kCount> read(const bf16* panel, int first_line, int first_k) {
    const int lane = threadIdx.x % 32, line = first_line + lane / 8 % 2 * 8, k = first_k + lane / 16 * 8;
    const bf16* run = panel + ((kAlongDepth ? line : k) + lane % 8) * kPitch + (kAlongDepth ? k : line);
    Squares<kCount> squares;
    EACH(kCount) load_four_matrices<!kAlongDepth>(squares.at[e], run + e * 16 * (kAlongDepth ? kPitch : 1));
    return squares;
  }
};

template <int kRows, int kColumns>
__device__ void multiply(SquareSums<kRows, kColumns>& sums, const Squares<kRows>& a, const Squares<kColumns>& b) {
  EACH(kRows * 2 * kColumns) {
    const int r = e / (2 * kColumns), c = e % (2 * kColumns);
    mma_m16n8k16(sums.at[r][c], a.at[r], b.at[c / 2][c % 2], b.at[c / 2][c % 2 + 2]);
  }
}

// Takes the slices of the inner dimension through kStages stages in turn: one is used while the others are being filled.
template <int kSlices, int kStages, int kStageEntries, class Fetch, class Use>
__device__ void pipeline(bf16* stages, Fetch fetch, Use use) {
  const auto start = [&](int slice) {
    if (slice < kSlices) fetch(stages + slice % kStages * kStageEntries, slice);
    end_group_of_copies();
  };
  EACH(kStages - 1) start(e);
#pragma unroll 1
  for (int slice = 0; slice < kSlices; ++slice) {
    wait_for_copies_except_last<kStages - 2>();
    __syncthreads();  // The whole slice has come, and no warp still reads the stage before.
    start(slice + kStages - 1);
    use(stages + slice % kStages * kStageEntries);
  }
  __syncthreads();
}

// A block's part of a product. Its warps lie kDown by kAcross on it, and the rest of them split the inner dimension.
// Its kBytes of shared memory hold first the stages and then the sums.
template <int kRows, int kColumns, int kDown, int kAcross, int kTilesAcross, int kBytes> struct StagedTile {
  static constexpr int kSplit = kThreads / 32 / (kDown * kAcross);
  static constexpr int kHeight = 8 * kRows * kDown, kWidth = 8 * kColumns * kAcross;
  const int warp = threadIdx.x / 32, part = warp / (kDown * kAcross);
  const int own_row = warp % kDown * 8 * kRows, own_column = warp / kDown % kAcross * 8 * kColumns;  // In the tile.
  const int row, column;

  __device__ explicit StagedTile(int block) : row(block / kTilesAcross * kHeight), column(block % kTilesAcross * kWidth) {}
  __device__ int own_k(int chunk) const { return (chunk * kSplit + part) * 16; }

  template <class T> __device__ static T* memory() { return (T*)bytes(); }
  __device__ static void* bytes() {
    __shared__ Pack<char, kBytes> all;
    return all.at;
  }
  __device__ static float* slot(int product, int part, int r, int c) {
    return memory<float>() + ((product * kSplit + part) * kHeight + r) * (kWidth + 8) + c;
  }
  __device__ void share(int product, const SquareSums<kRows / 2, kColumns / 2>& sums) const {
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    EACH(kRows * kColumns) {
      const int r = e / kColumns, c = e % kColumns;
      store<2>(slot(product, part, own_row + 8 * r + g, own_column + 8 * c + 2 * t),
               [&](int i) { return sums.at[r / 2][c][r % 2 * 2 + i]; });
    }
  }
  // At row r and from column c of the tile, once all warps have shared their sums.
  template <int kCount> __device__ static Pack<float, kCount> total(int product, int r, int c) {
    Pack<float, kCount> sum = {};
#pragma unroll
    for (int part = 0; part < kSplit; ++part) {
      const auto pack = load<kCount>(slot(product, part, r, c));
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

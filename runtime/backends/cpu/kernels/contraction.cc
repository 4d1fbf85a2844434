// Blocked multiplication after Goto and van de Geijn: a packed block of rhs stays in the L2 cache, while strips of lhs
// pass through the L1 cache.

#include "runtime/backends/cpu/kernels/contraction.h"

#include <unistd.h>

#include <cstring>

#include "runtime/backends/cpu/kernels/microkernel.h"
#include "runtime/backends/cpu/kernels/transpose.h"

namespace weft::runtime {
namespace {

constexpr int64_t kWidestBlock = 512;
static_assert(kTallestBlock % kStripRows == 0);

// Half of the L2 cache. Unlike a block's depth, this cannot change a result.
int64_t BytesOfBlock() {
  static const int64_t kBytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, 128 << 10, 512 << 10);
  return kBytes;
}

template <class T>
class PartMultiplier {
 public:
  explicit PartMultiplier(const Contraction& contraction) : of_(contraction) {}

  void Run(const ContractionPart& part, const T* lhs, const T* rhs, T* result, KeptRhs<T> kept) {
    if (part.depth.count == 0) return;
    // Deep rather than wide, since each block of the depth adds to the result in memory.
    const int64_t deepest = DivideUp(part.depth.count, DivideUp(part.depth.count, DeepestBlock()));
    const int64_t widest =
        std::min(kWidestBlock, RoundedUp(BytesOfBlock() / int64_t{sizeof(T)} / deepest, kernel_.panel));
    const bool is_one_block = part.columns.count <= widest && part.depth.count == deepest;
    bool is_packed = kept.is_filled;
    part.rows.ForEachPiece(kTallestBlock, kStripRows, [&](Interval rows) {
      T* next_kept = kept.memory;
      of_.result.rows.ListOffsets(rows.first, rows.count, result_rows_.data());
      of_.lhs.rows.ListOffsets(rows.first, rows.count, lhs_rows_.data());
      std::fill_n(lhs_rows_.begin() + rows.count, kStripRows, lhs_rows_[rows.count - 1]);
      part.depth.ForEachPiece(deepest, 1, [&](Interval depth) {
        Strip<T> block = BlockOfLhs(lhs, rows.count, depth);
        block.accumulates = part.accumulates || depth.first > part.depth.first;
        part.columns.ForEachPiece(widest, kernel_.panel, [&](Interval columns) {
          thread_local CpuScratch memory;
          const int64_t size = RoundedUp(columns.count, kernel_.lanes) * depth.count;
          T* packed = next_kept == nullptr ? memory.Holding<T>(size) : std::exchange(next_kept, next_kept + size);
          if (!is_packed) PackRhs(rhs, depth, columns, packed);
          block.rhs = packed, block.result = result + columns.first, block.columns = columns.count;
          MultiplyBlock(block);
        });
      });
      is_packed = kept.memory != nullptr || is_one_block;
    });
  }

 private:
  static constexpr std::array<int64_t, kStripRows> kPackedRows = {0, 1, 2, 3, 4, 5};
  static constexpr int64_t kLine = CpuScratch::kLine / sizeof(T), kDeepestBlock = 4096 / sizeof(T);

  // Strips that are read where they lie may share their cache lines, which should then stay in the L1 cache.
  int64_t DeepestBlock() const {
    constexpr int64_t kEntriesOfCache = (32 << 10) / sizeof(T);
    const int64_t stride = std::abs(of_.lhs.columns.stride());
    return PacksLhs<T>(of_) || stride < kLine ? kDeepestBlock : kEntriesOfCache / stride;
  }

  static bool AreAdjacent(const int64_t* offsets, int64_t count) {
    return std::adjacent_find(offsets, offsets + count, [](int64_t a, int64_t b) { return b != a + 1; }) ==
           offsets + count;
  }

  void PackRhs(const T* rhs, Interval depth, Interval columns, T* packed) const {
    std::array<int64_t, kDeepestBlock> rows;
    std::array<int64_t, kWidestBlock> offsets;
    of_.rhs.rows.ListOffsets(depth.first, depth.count, rows.data());
    of_.rhs.columns.ListOffsets(columns.first, columns.count, offsets.data());
    int64_t whole = 0;
    while (whole + kernel_.panel <= columns.count && AreAdjacent(&offsets[whole], kernel_.panel))
      whole += kernel_.panel;
    if (whole > 0) PackWholePanels(rhs, std::span(rows).first(depth.count), std::span(offsets).first(whole), packed);
    for (int64_t column = whole; column < columns.count; column += kernel_.panel) {
      const int64_t count = std::min(kernel_.panel, columns.count - column), width = RoundedUp(count, kernel_.lanes);
      T* panel = packed + column * depth.count;
      if (count < width) std::fill_n(panel, width * depth.count, 0);
      // Four columns at a time, so that few cache lines are open whatever the strides.
      int64_t j = 0;
      for (; j + 4 <= count; j += 4) {
        const int64_t* four = &offsets[column + j];
        PackFourColumns({rhs + four[0], rhs + four[1], rhs + four[2], rhs + four[3]}, depth, rows.data(), panel + j,
                        width);
      }
      for (; j < count; ++j) {
        for (int64_t k = 0; k < depth.count; ++k) panel[k * width + j] = rhs[offsets[column + j] + rows[k]];
      }
    }
  }

  void PackFourColumns(const std::array<const T*, 4>& columns, Interval depth, const int64_t* rows, T* to,
                       int64_t width) const {
    const auto [a, b, c, d] = columns;
    if (of_.rhs.rows.stride() == 1) {
      return of_.rhs.rows.ForEachRun(depth.first, depth.count, [&](int64_t offset, int64_t done, int64_t length) {
        TransposeFourLines<T>({columns[0] + offset, columns[1] + offset, columns[2] + offset, columns[3] + offset},
                              length, to + done * width, width);
      });
    }
    for (int64_t k = 0; k < depth.count; ++k) {
      const std::array four = {a[rows[k]], b[rows[k]], c[rows[k]], d[rows[k]]};
      std::memcpy(to + k * width, four.data(), sizeof four);
    }
  }

  void PackWholePanels(const T* rhs, std::span<const int64_t> rows, std::span<const int64_t> columns, T* packed) const {
    constexpr int64_t kRowsAhead = 8;
    const int64_t depth = std::ssize(rows), panel = kernel_.panel;
    for (int64_t k = 0; k < depth; ++k) {
      const T *from = rhs + rows[k], *later = rhs + rows[std::min(k + kRowsAhead, depth - 1)];
      for (int64_t column = 0; column < std::ssize(columns); column += panel) {
        const int64_t offset = columns[column];
        T* to = packed + column * depth + k * panel;
        if (panel % kLine != 0) std::copy_n(from + offset, panel, to);
        for (int64_t j = 0; panel % kLine == 0 && j < panel; j += kLine) {
          __builtin_prefetch(later + offset + j);
          std::memcpy(to + j, from + offset + j, CpuScratch::kLine);
        }
      }
    }
  }

  // A strip that stands for all rows of the block.
  Strip<T> BlockOfLhs(const T* lhs, int64_t rows, Interval depth) {
    size_t run_count = 0;
    of_.lhs.columns.ForEachRun(depth.first, depth.count, [&](int64_t offset, int64_t done, int64_t length) {
      if (SkipsZeros()) pixels_of_runs_[run_count] = offset / of_.zeros.channels;
      runs_[run_count++] = {offset, length, done};
    });
    Strip<T> block = {.lhs = lhs,
                      .lhs_rows = lhs_rows_.data(),
                      .runs = {runs_.data(), run_count},
                      .lhs_step = of_.lhs.columns.stride(),
                      .depth = depth.count,
                      .rows = rows};
    if (!PacksLhs<T>(of_)) return block;
    thread_local CpuScratch memory;
    const int64_t strips = DivideUp(rows, kStripRows);
    T* packed = memory.Holding<T>(strips * StrideOfStrips(depth.count));
    PackLhs(block, strips, packed);
    if (!SkipsZeros()) runs_[0].length = depth.count, run_count = 1;
    for (DepthRun& run : std::span(runs_).first(run_count)) run.offset = run.depth * kStripRows;
    return {.lhs = packed,
            .lhs_rows = kPackedRows.data(),
            .runs = {runs_.data(), run_count},
            .lhs_step = kStripRows,
            .depth = depth.count,
            .rows = rows};
  }

  // An odd number of cache lines.
  static int64_t StrideOfStrips(int64_t depth) { return (DivideUp(depth * kStripRows, kLine) | 1) * kLine; }

  // As [strip, depth, kStripRows]. It goes a few steps deep at a time, so that it reads and writes whole cache lines.
  static void PackLhs(const Strip<T>& block, int64_t strips, T* packed) {
    constexpr int64_t kSteps = 8;
    const int64_t step = block.lhs_step, stride = StrideOfStrips(block.depth);
    std::array<bool, kTallestBlock / kStripRows> is_adjacent;
    for (int64_t strip = 0; strip < strips; ++strip)
      is_adjacent[strip] = AreAdjacent(block.lhs_rows + strip * kStripRows, kStripRows);
    for (const auto [offset, length, depth] : block.runs) {
      for (int64_t first = 0; first < length; first += kSteps) {
        const int64_t steps = std::min(kSteps, length - first);
        for (int64_t strip = 0; strip < strips; ++strip) {
          const T* from = block.lhs + offset + first * step;
          const int64_t* rows = block.lhs_rows + strip * kStripRows;
          T* to = packed + strip * stride;
          for (int64_t k = 0; k < steps; ++k, from += step, to += kStripRows) {
            if (strip % 2 == 0) __builtin_prefetch(from + kSteps * step + rows[0], /*for writing*/ 0, /*into L2*/ 2);
            if (is_adjacent[strip]) std::memcpy(to, from + rows[0], kStripRows * sizeof(T));
            for (int i = 0; !is_adjacent[strip] && i < kStripRows; ++i) to[i] = from[rows[i]];
          }
        }
        packed += steps * kStripRows;
      }
    }
  }

  bool SkipsZeros() const { return !of_.zeros.is_zero.empty(); }

  // The block's runs that are not zeros in all rows of the strip from `row` on. Neighbours are joined.
  std::span<const DepthRun> RunsThatCount(const Strip<T>& block, int64_t row) {
    std::array<const char*, kStripRows> is_zero;
    for (int i = 0; i < kStripRows; ++i)
      is_zero[i] = &of_.zeros.is_zero[(of_.zeros.origin + lhs_rows_[row + i]) / of_.zeros.channels];
    size_t count = 0;
    for (size_t i = 0; i < block.runs.size(); ++i) {
      if (std::ranges::all_of(is_zero, [&](const char* of_row) { return of_row[pixels_of_runs_[i]] != 0; })) continue;
      const DepthRun& run = block.runs[i];
      DepthRun* last = count > 0 ? &counting_runs_[count - 1] : nullptr;
      if (last != nullptr && last->depth + last->length == run.depth &&
          last->offset + last->length * block.lhs_step == run.offset) {
        last->length += run.length;
      } else {
        counting_runs_[count++] = run;
      }
    }
    return {counting_runs_.data(), count};
  }

  void MultiplyBlock(const Strip<T>& block) {
    const bool is_packed = block.lhs_rows == kPackedRows.data();
    Strip<T> strip = block;
    for (int64_t row = 0; row < block.rows; row += kStripRows) {
      strip.result_rows = &result_rows_[row];
      strip.rows = std::min<int64_t>(kStripRows, block.rows - row);
      if (SkipsZeros()) strip.runs = RunsThatCount(block, row);
      kernel_.multiply(strip);
      if (is_packed) {
        strip.lhs += StrideOfStrips(block.depth);
      } else {
        strip.lhs_rows += kStripRows;
      }
    }
  }

  const Contraction& of_;
  const Microkernel<T> kernel_ = MicrokernelFor(T());
  // Of the current block.
  std::array<int64_t, kTallestBlock + kStripRows> lhs_rows_, result_rows_;
  std::array<DepthRun, kDeepestBlock> runs_, counting_runs_;
  std::array<int64_t, kDeepestBlock> pixels_of_runs_;
};

}  // namespace

template <class T>
void MultiplyPart(const Contraction& contraction, const ContractionPart& part, const T* lhs, const T* rhs, T* result,
                  KeptRhs<T> kept) {
  PartMultiplier<T>(contraction).Run(part, lhs, rhs, result, kept);
}
template void MultiplyPart(const Contraction&, const ContractionPart&, const float*, const float*, float*,
                           KeptRhs<float>);
template void MultiplyPart(const Contraction&, const ContractionPart&, const double*, const double*, double*,
                           KeptRhs<double>);

}  // namespace weft::runtime

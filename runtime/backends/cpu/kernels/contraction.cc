// Blocked multiplication after Goto and van de Geijn: a packed block of rhs stays in the L2 cache, while strips of lhs
// pass through the L1 cache.

#include "runtime/backends/cpu/kernels/contraction.h"

#include <omp.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstring>

#include "runtime/backends/cpu/kernels/microkernel.h"
#include "runtime/backends/cpu/kernels/transpose.h"

namespace weft::runtime {
namespace {

constexpr int64_t kWidestBlock = 512, kTallestBlock = int64_t{192} * kStripRows;

// Half of the L2 cache. Unlike a block's depth, this cannot change a result.
int64_t BytesOfBlock() {
  static const int64_t kBytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, 128 << 10, 512 << 10);
  return kBytes;
}

// Entries of a row that lie far apart would each take a cache line, and compete for a few sets of the cache.
template <class T>
bool PacksLhs(const Contraction& contraction) {
  return std::abs(contraction.lhs.columns.stride()) * sizeof(T) > 2 * CpuScratch::kLine;
}

template <class T>
class PartMultiplier {
 public:
  // With `kept`, the packed blocks of rhs lie there one after the other.
  PartMultiplier(const Contraction& contraction, bool accumulates, T* kept = nullptr, bool is_packed = false)
      : of_(contraction), accumulates_(accumulates), kept_(kept), is_packed_(is_packed) {}

  void Run(const ContractionPart& part, const T* lhs, const T* rhs, T* result) {
    if (part.depth.count == 0) return;
    // Deep rather than wide, since each block of the depth adds to the result in memory.
    const int64_t deepest = DivideUp(part.depth.count, DivideUp(part.depth.count, kDeepestBlock));
    const int64_t widest =
        std::min(kWidestBlock, RoundedUp(BytesOfBlock() / int64_t{sizeof(T)} / deepest, kernel_.panel));
    const bool is_one_block = part.columns.count <= widest && part.depth.count == deepest;
    T* const first_kept = kept_;
    bool is_packed = is_packed_;
    part.rows.ForEachPiece(kTallestBlock, kStripRows, [&](Interval rows) {
      kept_ = first_kept;
      of_.result.rows.ListOffsets(rows.first, rows.count, result_rows_.data());
      of_.lhs.rows.ListOffsets(rows.first, rows.count, lhs_rows_.data());
      std::fill_n(lhs_rows_.begin() + rows.count, kStripRows, lhs_rows_[rows.count - 1]);
      part.depth.ForEachPiece(deepest, 1, [&](Interval depth) {
        Strip<T> block = BlockOfLhs(lhs, rows.count, depth);
        block.accumulates = accumulates_ || depth.first > part.depth.first;
        part.columns.ForEachPiece(widest, kernel_.panel, [&](Interval columns) {
          thread_local CpuScratch memory;
          const int64_t size = RoundedUp(columns.count, kernel_.lanes) * depth.count;
          T* packed = kept_ == nullptr ? memory.Holding<T>(size) : std::exchange(kept_, kept_ + size);
          if (!is_packed) PackRhs(rhs, depth, columns, packed);
          block.rhs = packed, block.result = result + columns.first, block.columns = columns.count;
          MultiplyBlock(block);
        });
      });
      is_packed = kept_ != nullptr || is_one_block;
    });
  }

 private:
  static constexpr std::array<int64_t, kStripRows> kPackedRows = {0, 1, 2, 3, 4, 5};
  static constexpr int64_t kLine = CpuScratch::kLine / sizeof(T), kDeepestBlock = 4096 / sizeof(T);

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
    of_.lhs.columns.ForEachRun(depth.first, depth.count,
                               [&](int64_t offset, int64_t, int64_t length) { runs_[run_count++] = {offset, length}; });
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
    runs_[0] = {0, depth.count};
    return {.lhs = packed,
            .lhs_rows = kPackedRows.data(),
            .runs = {runs_.data(), 1},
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
    for (const auto [offset, length] : block.runs) {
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

  void MultiplyBlock(const Strip<T>& block) const {
    const bool is_packed = block.lhs_rows == kPackedRows.data();
    Strip<T> strip = block;
    for (int64_t row = 0; row < block.rows; row += kStripRows) {
      strip.result_rows = &result_rows_[row];
      strip.rows = std::min<int64_t>(kStripRows, block.rows - row);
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
  bool accumulates_;
  T* kept_;
  bool is_packed_;
  // Of the current block.
  std::array<int64_t, kTallestBlock + kStripRows> lhs_rows_, result_rows_;
  std::array<DepthRun, kDeepestBlock> runs_;
};

// Into how many shares the threads cut each index.
struct Division {
  int64_t batch = 1, rows = 1, columns = 1, depth = 1;

  int64_t parts() const { return batch * rows * columns * depth; }
};

// By a rough count of the cycles that the busiest thread takes.
template <class T>
Division DivideAmongThreads(const Contraction& contraction, bool keeps_rhs) {
  constexpr double kToStartThreads = 25'000, kMostStagedEntries = 1 << 22;
  const Microkernel<T> kernel = MicrokernelFor(T());
  const auto& [batch, rows, columns] = contraction.result;
  const double to_pack =
      keeps_rhs ? 0 : (contraction.rhs.columns.IsAdjacent() || contraction.rhs.rows.IsAdjacent() ? 0.8 : 1.5);
  const double to_read = contraction.lhs.columns.IsAdjacent() ? 0.5 : 1;
  const auto cycles = [&](const Division& by) {
    const auto share = [](int64_t size, int64_t parts, int64_t unit) {
      return static_cast<double>(RoundedUp(DivideUp(size, parts), unit));
    };
    const double m = share(rows.size(), by.rows, kStripRows),
                 n = share(columns.size(), by.columns, by.columns > 1 ? kernel.panel : kernel.lanes),
                 k = share(contraction.rhs.rows.size(), by.depth, 1), matrices = share(batch.size(), by.batch, 1);
    const double staged = by.depth > 1 ? matrices * m * n : 0;
    if (staged > kMostStagedEntries) return HUGE_VAL;
    return matrices * (m * n * k / static_cast<double>(2 * kernel.lanes) + (to_pack * n + to_read * m) * k) +
           4 * staged + (by.parts() > 1 ? kToStartThreads : 0) + (by.depth > 1 ? kToStartThreads : 0);
  };
  const int64_t threads = omp_get_max_threads();
  Division best;
  for (int64_t b = std::min(threads, batch.size()); b >= 1; --b) {
    for (int64_t m = threads / b; m >= 1; --m) {
      for (int64_t n = threads / b / m; n >= 1; --n) {
        for (const int64_t k : {int64_t{1}, std::min(threads / b / m / n, contraction.rhs.rows.size())}) {
          if (const Division other = {b, m, n, k}; cycles(other) < cycles(best)) best = other;
        }
      }
    }
  }
  return best;
}

// Into how many pieces each thread's share can be cut at almost no cost, so that a thread that has finished can help
// one whose core is slower or shared. The depth stays whole, so no result depends on who does a piece.
template <class T>
Division CutIntoPieces(const Contraction& contraction, const Division& by) {
  constexpr int64_t kMostPieces = 16, kLeastProducts = 1 << 21;
  const int64_t matrices = contraction.result.batch.size() / by.batch, m = contraction.result.rows.size() / by.rows,
                n = contraction.result.columns.size() / by.columns, k = contraction.rhs.rows.size() / by.depth;
  const auto pieces = [&](int64_t wanted) {
    return std::max<int64_t>(1, std::min({wanted, kMostPieces, matrices * m * n * k / kLeastProducts}));
  };
  if (by.parts() == 1) return {};
  if (matrices > 1) return {.batch = pieces(matrices)};
  if (m >= 2 * kTallestBlock) return {.rows = pieces(m / kTallestBlock)};
  return {.columns = PacksLhs<T>(contraction) ? 1 : pieces(n / (4 * MicrokernelFor(T()).panel))};
}

template <class T>
class ParallelContraction {
 public:
  ParallelContraction(const Contraction& contraction, ScratchSpace scratch, bool keeps_rhs)
      : of_(contraction),
        result_(contraction.result),
        by_(DivideAmongThreads<T>(contraction, keeps_rhs)),
        cuts_(keeps_rhs ? Division() : CutIntoPieces<T>(contraction, by_)),
        is_staged_(by_.depth > 1 || !HasAdjacentColumns(result_)),
        kept_(keeps_rhs ? by_.parts() : 0) {
    if (!is_staged_) return;
    const int64_t rows = result_.rows.size(), columns = result_.columns.size();
    of_.result = {{{result_.batch.size()}, {rows * columns}}, {{rows}, {columns}}, {{columns}, {1}}};
    staged_ = scratch.Take(by_.depth * StagedEntries() * sizeof(T));
  }

  static bool HasAdjacentColumns(const Matrices& matrices) {
    return matrices.columns.IsAdjacent() && matrices.columns.RunFrom(0) == matrices.columns.size();
  }

  void operator()(const T* lhs, const T* rhs, T* result, bool is_unchanged) {
    T* staged = is_staged_ ? staged_.data<T>() : nullptr;
    const int64_t parts = by_.parts(), pieces = result_.batch.size() * RowPieces() * ColumnPieces();
    std::vector<std::atomic<int64_t>> cuts_taken(cuts_.parts() > 1 ? parts : 0);
    const auto run = [&](int64_t part, int64_t cut) {
      RunPart(part, cut, lhs, rhs, is_staged_ ? staged + part % by_.depth * StagedEntries() : result, is_unchanged);
    };
#pragma omp parallel if (parts > 1)
    {
      if (cuts_taken.empty()) {
#pragma omp for schedule(static) nowait
        for (int64_t part = 0; part < parts; ++part) run(part, 0);
      }
      for (int64_t i = 0; i < std::ssize(cuts_taken); ++i) {
        const int64_t part = (omp_get_thread_num() + i) % parts;
        for (int64_t cut = cuts_taken[part]++; cut < cuts_.parts(); cut = cuts_taken[part]++) run(part, cut);
      }
      if (is_staged_) {
#pragma omp barrier
#pragma omp for schedule(static) nowait
        for (int64_t piece = 0; piece < pieces; ++piece) Unstage(piece, staged, result);
      }
    }
  }

 private:
  static constexpr int64_t kRowsOfPiece = 1024, kColumnsOfPiece = 16;

  int64_t StagedEntries() const { return result_.batch.size() * result_.rows.size() * result_.columns.size(); }
  int64_t RowPieces() const { return DivideUp(result_.rows.size(), kRowsOfPiece); }
  int64_t ColumnPieces() const { return DivideUp(result_.columns.size(), kColumnsOfPiece); }

  void RunPart(int64_t index, int64_t cut, const T* lhs, const T* rhs, T* result, bool is_unchanged) {
    const Microkernel<T> kernel = MicrokernelFor(T());
    int64_t rest = index;
    const auto share = [&](const Walk& walk, int64_t Division::* axis, int64_t unit) {
      const Interval whole =
          Interval{0, walk.size()}.Share(std::exchange(rest, rest / by_.*axis) % by_.*axis, by_.*axis, unit);
      return whole.Share(cut % cuts_.*axis, cuts_.*axis, unit);
    };
    const Interval depth = share(of_.rhs.rows, &Division::depth, 1),
                   columns = share(result_.columns, &Division::columns, kernel.panel),
                   rows = share(result_.rows, &Division::rows, kStripRows),
                   batch = share(result_.batch, &Division::batch, 1);
    T* kept =
        kept_.empty()
            ? nullptr
            : kept_[index].template Holding<T>(batch.count * depth.count * RoundedUp(columns.count, kernel.lanes));
    PartMultiplier<T> multiplier(of_, /*accumulates=*/false, kept, kept != nullptr && is_unchanged);
    for (int64_t i = batch.first; i < batch.end(); ++i) {
      multiplier.Run({rows, columns, depth}, lhs + of_.lhs.batch.OffsetOf(i), rhs + of_.rhs.batch.OffsetOf(i),
                     result + of_.result.batch.OffsetOf(i));
    }
  }

  // Adds up the shares of the depth, in a fixed order, and puts the sums in their places.
  void Unstage(int64_t piece, const T* staged, T* result) const {
    const int64_t width = result_.columns.size(), matrix = piece / RowPieces() / ColumnPieces(),
                  entries = StagedEntries();
    const Interval rows = Interval{0, result_.rows.size()}.Share(piece % RowPieces(), RowPieces());
    const Interval columns =
        Interval{0, width}.Share(piece / RowPieces() % ColumnPieces(), ColumnPieces(), kColumnsOfPiece);
    std::array<int64_t, kRowsOfPiece> row_offsets;
    std::array<int64_t, kColumnsOfPiece> column_offsets;
    result_.rows.ListOffsets(rows.first, rows.count, row_offsets.data());
    result_.columns.ListOffsets(columns.first, columns.count, column_offsets.data());
    result += result_.batch.OffsetOf(matrix);
    for (int64_t i = 0; i < rows.count; ++i) {
      const T* from = staged + (matrix * result_.rows.size() + rows.first + i) * width + columns.first;
      __builtin_prefetch(from + 8 * width);
      std::array<T, kColumnsOfPiece> sums;
      std::copy_n(from, columns.count, sums.data());
      for (int64_t share = 1; share < by_.depth; ++share) {
        for (int64_t j = 0; j < columns.count; ++j) sums[j] += from[share * entries + j];
      }
      for (int64_t j = 0; j < columns.count; ++j) result[row_offsets[i] + column_offsets[j]] = sums[j];
    }
  }

  Contraction of_;  // If it is staged, its result is the dense one in the scratch memory.
  Matrices result_;
  Division by_, cuts_;
  bool is_staged_;
  ScratchSpace staged_;
  std::vector<CpuScratch> kept_;  // For each part.
};

template <class T>
Multiplier PrepareIn(Contraction contraction, ScratchSpace scratch, bool keeps_rhs) {
  // The microkernel's vectors lie along the columns. Where the rows suit them better, it computes the transpose.
  const auto suitability = [](const Matrices& result) {
    return std::min(result.columns.size(), MicrokernelFor(T()).panel) *
           (ParallelContraction<T>::HasAdjacentColumns(result) ? 3 : 2);
  };
  const auto [lhs, rhs, result] = contraction;
  const bool swaps = !keeps_rhs && lhs.rows.IsAdjacent() && suitability(result.Transposed()) > suitability(result);
  if (swaps) contraction = {rhs.Transposed(), lhs.Transposed(), result.Transposed()};
  return [swaps, run = ParallelContraction<T>(contraction, scratch, keeps_rhs)](
             const std::byte* left, const std::byte* right, std::byte* to, bool is_unchanged) mutable {
    if (swaps) std::swap(left, right);
    run(reinterpret_cast<const T*>(left), reinterpret_cast<const T*>(right), reinterpret_cast<T*>(to), is_unchanged);
  };
}

}  // namespace

template <class T>
void MultiplyPart(const Contraction& contraction, const ContractionPart& part, const T* lhs, const T* rhs, T* result) {
  PartMultiplier<T>(contraction, part.accumulates).Run(part, lhs, rhs, result);
}
template void MultiplyPart(const Contraction&, const ContractionPart&, const float*, const float*, float*);
template void MultiplyPart(const Contraction&, const ContractionPart&, const double*, const double*, double*);

Multiplier PrepareContraction(const Contraction& contraction, ir::DType dtype, ScratchSpace scratch, bool keeps_rhs) {
  return (dtype == ir::DType::kF64 ? PrepareIn<double> : PrepareIn<float>)(contraction, scratch, keeps_rhs);
}

}  // namespace weft::runtime

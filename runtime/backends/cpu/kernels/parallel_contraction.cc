#include "runtime/backends/cpu/kernels/parallel_contraction.h"

#include <omp.h>

#include <atomic>
#include <cmath>

#include "runtime/backends/cpu/kernels/microkernel.h"

namespace weft::runtime {
namespace {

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
    const int64_t packed = depth.count * RoundedUp(columns.count, kernel.lanes);
    T* kept = kept_.empty() ? nullptr : kept_[index].template Holding<T>(batch.count * packed);
    for (int64_t i = batch.first; i < batch.end(); ++i) {
      MultiplyPart(of_, {rows, columns, depth}, lhs + of_.lhs.batch.OffsetOf(i), rhs + of_.rhs.batch.OffsetOf(i),
                   result + of_.result.batch.OffsetOf(i),
                   kept == nullptr ? KeptRhs<T>() : KeptRhs<T>{kept + (i - batch.first) * packed, is_unchanged});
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
  const auto [lhs, rhs, result, zeros] = contraction;
  const bool swaps = !keeps_rhs && lhs.rows.IsAdjacent() && suitability(result.Transposed()) > suitability(result);
  if (swaps) contraction = {rhs.Transposed(), lhs.Transposed(), result.Transposed()};
  return [swaps, run = ParallelContraction<T>(contraction, scratch, keeps_rhs)](
             const std::byte* left, const std::byte* right, std::byte* to, bool is_unchanged) mutable {
    if (swaps) std::swap(left, right);
    run(reinterpret_cast<const T*>(left), reinterpret_cast<const T*>(right), reinterpret_cast<T*>(to), is_unchanged);
  };
}

}  // namespace

Multiplier PrepareContraction(const Contraction& contraction, ir::DType dtype, ScratchSpace scratch, bool keeps_rhs) {
  return (dtype == ir::DType::kF64 ? PrepareIn<double> : PrepareIn<float>)(contraction, scratch, keeps_rhs);
}

}  // namespace weft::runtime

#include "compiler/plan/indexing.h"

#include <hwy/contrib/sort/vqsort.h>
#include <omp.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "runtime/backends/cpu/operations.h"

namespace weft::runtime {
namespace {

using compiler::Call;
using compiler::IndexingGeometry;

struct Indices {
  const int32_t* values;
  int64_t outer_stride;

  int64_t At(int64_t outer, int64_t pick) const { return values[outer * outer_stride + pick]; }
};

template <class T>
void Gather(const IndexingGeometry geometry, const T* table, const Indices indices, T* picked) {
  const int64_t inner = geometry.inner;
#pragma omp parallel for collapse(2) if (geometry.outer * geometry.picks * inner >= kLeastParallelWork)
  for (int64_t outer = 0; outer < geometry.outer; ++outer) {
    for (int64_t pick = 0; pick < geometry.picks; ++pick) {
      const int64_t at = outer * geometry.picks + pick, row = indices.At(outer, pick);
      const bool is_inside = row >= 0 && row < geometry.size;
      if (inner == 1) {
        picked[at] = is_inside ? table[outer * geometry.size + row] : 0;
      } else if (is_inside) {
        std::copy_n(table + (outer * geometry.size + row) * inner, inner, picked + at * inner);
      } else {
        std::fill_n(picked + at * inner, inner, 0);
      }
    }
  }
}

// Each thread owns a range of the table's rows, so the order of the additions is fixed.
template <class T>
void ScatterAdd(const IndexingGeometry geometry, const T* picked, const Indices indices, T* table) {
  const int64_t size = geometry.size, inner = geometry.inner, rows = geometry.outer * size;
#pragma omp parallel if (geometry.outer * (size + geometry.picks) * inner >= kLeastParallelWork)
  {
    const int64_t begin = rows * omp_get_thread_num() / omp_get_num_threads();
    const int64_t end = rows * (omp_get_thread_num() + 1) / omp_get_num_threads();
    std::fill(table + begin * inner, table + end * inner, 0);
    for (int64_t outer = begin / size; outer * size < end; ++outer) {
      for (int64_t pick = 0; pick < geometry.picks; ++pick) {
        const int64_t at = outer * geometry.picks + pick, index = indices.At(outer, pick), row = outer * size + index;
        if (index < 0 || index >= size || row < begin || row >= end) continue;
        if (inner == 1) {
          table[row] += picked[at];
          continue;
        }
#pragma omp simd
        for (int64_t i = 0; i < inner; ++i) table[row * inner + i] += picked[at * inner + i];
      }
    }
  }
}

// Single entries with the same indices in each line, as in interpolation. Several lines go together, so that an index
// is checked once, and an addition does not wait for the one before it.
template <class T, bool kGathers, int kLines>
void IndexLines(const IndexingGeometry& geometry, const T* from, const int32_t* indices, T* to) {
  const int64_t size = geometry.size, picks = geometry.picks;
  if (!kGathers) std::fill_n(to, kLines * size, 0);
  for (int64_t pick = 0; pick < picks; ++pick) {
    const int64_t row = indices[pick];
    const bool is_inside = row >= 0 && row < size;
#pragma GCC unroll 4
    for (int64_t line = 0; line < kLines; ++line) {
      if (kGathers) to[line * picks + pick] = is_inside ? from[line * size + row] : 0;
      if (!kGathers && is_inside) to[line * size + row] += from[line * picks + pick];
    }
  }
}

template <class T, bool kGathers>
void IndexAllLines(const IndexingGeometry geometry, const T* from, const int32_t* indices, T* to) {
  constexpr int kLines = 4;
  const int64_t of_from = kGathers ? geometry.size : geometry.picks, of_to = kGathers ? geometry.picks : geometry.size;
  const int64_t whole = geometry.outer / kLines * kLines;
#pragma omp parallel for if (geometry.outer * geometry.picks >= kLeastParallelWork)
  for (int64_t line = 0; line < whole; line += kLines)
    IndexLines<T, kGathers, kLines>(geometry, from + line * of_from, indices, to + line * of_to);
  for (int64_t line = whole; line < geometry.outer; ++line)
    IndexLines<T, kGathers, 1>(geometry, from + line * of_from, indices, to + line * of_to);
}

void SortOrder(int64_t count, int64_t length, const double* x, int32_t* order) {
#pragma omp parallel for if (count >= kLeastParallelWork)
  for (int64_t first = 0; first < count; first += length) {
    std::iota(order + first, order + first + length, 0);
    std::sort(order + first, order + first + length, [row = x + first](int32_t i, int32_t j) {
      return i < j ? !ir::SortsBefore(row[j], row[i]) : ir::SortsBefore(row[i], row[j]);
    });
  }
}

// An integer that sorts as the number does, with the index as the tie-breaker.
uint64_t SortKey(float value, uint32_t index) {
  constexpr uint32_t kSign = 1U << 31;
  const auto bits = std::bit_cast<uint32_t>(value + 0.0F);  // Which makes -0 the same as 0.
  const uint32_t rank = std::isnan(value) ? ~0U : bits ^ ((bits & kSign) != 0 ? ~0U : kSign);
  return uint64_t{rank} << 32 | index;
}

void SortOrder(int64_t count, int64_t length, const float* x, int32_t* order) {
#pragma omp parallel for if (count >= kLeastParallelWork)
  for (int64_t first = 0; first < count; first += length) {
    thread_local const hwy::Sorter sort;
    thread_local CpuScratch memory;
    auto* keys = memory.Holding<uint64_t>(length);
    for (int64_t i = 0; i < length; ++i) keys[i] = SortKey(x[first + i], i);
    sort(keys, length, hwy::SortAscending());
    std::transform(keys, keys + length, order + first, [](uint64_t key) { return static_cast<int32_t>(key); });
  }
}

template <class T>
void RunIndexing(const Call& call, const Addresses& addresses, int64_t iteration) {
  const auto* from = reinterpret_cast<const T*>(addresses(call.operands[0], iteration));
  std::byte* to = addresses(call.results[0], iteration);
  if (call.opcode == ir::Opcode::kSortOrder) {
    return SortOrder(call.operands[0].size(), call.operands[0].dims.back(), from, reinterpret_cast<int32_t*>(to));
  }
  const auto* indices = reinterpret_cast<const int32_t*>(addresses(call.operands[1], iteration));
  const auto geometry = IndexingGeometry::Of(call);
  const bool gathers = call.opcode == ir::Opcode::kGather;
  const bool are_shared = geometry.outer > 1 &&
                          IndexingGeometry::SharesIndices(call.operands[1], call.attributes.As<ir::AxesAttr>().axes[0]);
  if (are_shared && geometry.inner == 1)
    return (gathers ? IndexAllLines<T, true> : IndexAllLines<T, false>)(geometry, from, indices,
                                                                        reinterpret_cast<T*>(to));
  (gathers ? Gather<T> : ScatterAdd<T>)(geometry, from, {indices, are_shared ? 0 : geometry.picks},
                                        reinterpret_cast<T*>(to));
}

}  // namespace

CpuOperation PrepareIndexingOperation(const Call& call, const Addresses& addresses) {
  const auto run = call.operands[0].dtype == ir::DType::kF64 ? RunIndexing<double> : RunIndexing<float>;
  return [&call, &addresses, run](int64_t iteration) { run(call, addresses, iteration); };
}

}  // namespace weft::runtime

#include "runtime/backends/cpu/kernels/microkernel.h"

// Highway compiles this file once for each instruction set. It must come before its other headers. SVE's vectors have
// no size, so they cannot be kept in arrays.
// clang-format off
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernel.cc"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>
// clang-format on

#include <algorithm>
#include <array>

HWY_BEFORE_NAMESPACE();
namespace weft::runtime::HWY_NAMESPACE {  // NOLINT(readability-identifier-naming)
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
constexpr int kMostVectors = HWY_ARCH_X86 && kLanes<float> < 16 ? 2 : 4;

// One panel of the strip, whose sums stay in registers through the whole depth.
template <class T, int kVectors>
HWY_NOINLINE void MultiplyPanel(const Strip<T>& strip, int64_t column) {
  constexpr hn::ScalableTag<T> kTag;
  using Row = std::array<hn::Vec<hn::ScalableTag<T>>, kVectors>;
  constexpr int64_t kWidth = kVectors * kLanes<T>, kEntriesOfLine = 64 / sizeof(T);
  std::array<Row, kStripRows> sums;
  std::array<const T*, kStripRows> lhs;
#pragma GCC unroll 6
  for (int i = 0; i < kStripRows; ++i) {
    lhs[i] = strip.lhs + strip.lhs_rows[i];
    for (int64_t last = kWidth - 1; i < strip.rows && last >= 0; last -= kEntriesOfLine)
      __builtin_prefetch(strip.result + strip.result_rows[i] + column + last, /*for writing*/ 1);
    for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::Zero(kTag);
  }

  const T* panel = strip.rhs + column * strip.depth;
  const int64_t step = strip.lhs_step;
  for (const DepthRun& run : strip.runs) {
    int64_t at = run.offset;
    const T* rhs = panel + run.depth * kWidth;
#pragma GCC unroll 2
    for (const T* end = rhs + run.length * kWidth; rhs != end; rhs += kWidth, at += step) {
      Row right;
      for (int v = 0; v < kVectors; ++v) right[v] = hn::Load(kTag, rhs + v * kLanes<T>);
#pragma GCC unroll 6
      for (int i = 0; i < kStripRows; ++i) {
        const auto left = hn::Set(kTag, lhs[i][at]);
        for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(left, right[v], sums[i][v]);
      }
    }
  }

  const int64_t width = std::min(kWidth, strip.columns - column), rows = strip.rows;
  // All loads come before all stores, since rows that are a multiple of 4 KiB apart would seem to depend on each other.
  const bool is_whole = width == kWidth && rows == kStripRows, accumulates = strip.accumulates;
  if (is_whole) {
    std::array<T*, kStripRows> result;
    for (int i = 0; i < kStripRows; ++i) result[i] = strip.result + strip.result_rows[i] + column;
    if (accumulates) {
#pragma GCC unroll 6
      for (int i = 0; i < kStripRows; ++i) {
        for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::Add(sums[i][v], hn::LoadU(kTag, result[i] + v * kLanes<T>));
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < kStripRows; ++i) {
      for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[i][v], kTag, result[i] + v * kLanes<T>);
    }
    return;
  }
  // Where short rows follow each other without gaps, a store may run over into the next ones, which are stored later.
  bool is_dense = !accumulates && width < kWidth && column == 0;
  for (int i = 1; is_dense && i < rows; ++i) is_dense = strip.result_rows[i] == strip.result_rows[i - 1] + width;
#pragma GCC unroll 6
  for (int i = 0; i < kStripRows; ++i) {
    if (i == rows) break;
    T* result = strip.result + strip.result_rows[i] + column;
    if (width == kWidth || (is_dense && (rows - i) * width >= kWidth)) {
      for (int v = 0; v < kVectors; ++v, result += kLanes<T>)
        hn::StoreU(accumulates ? hn::Add(sums[i][v], hn::LoadU(kTag, result)) : sums[i][v], kTag, result);
    } else {
      std::array<T, kWidth> row;
      for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[i][v], kTag, row.data() + v * kLanes<T>);
#pragma GCC unroll 1
      for (int64_t j = 0; j < width; ++j) result[j] = accumulates ? result[j] + row[j] : row[j];
    }
  }
}

// With as few vectors as hold the remaining columns.
template <class T, int kVectors>
void MultiplyFrom(const Strip<T>& strip, int64_t column) {
  if constexpr (kVectors > 1) {
    if (strip.columns - column <= (kVectors - 1) * kLanes<T>) return MultiplyFrom<T, kVectors - 1>(strip, column);
  }
  MultiplyPanel<T, kVectors>(strip, column);
}

template <class T>
void MultiplyStrip(const Strip<T>& strip) {
  for (int64_t column = 0; column < strip.columns; column += kMostVectors * kLanes<T>)
    MultiplyFrom<T, kMostVectors>(strip, column);
}

Microkernel<float> OfFloats() { return {kLanes<float>, kMostVectors * kLanes<float>, MultiplyStrip<float>}; }
Microkernel<double> OfDoubles() { return {kLanes<double>, kMostVectors * kLanes<double>, MultiplyStrip<double>}; }

}  // namespace
}  // namespace weft::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::runtime {

HWY_EXPORT(OfFloats);
HWY_EXPORT(OfDoubles);

Microkernel<float> MicrokernelFor(float) { return HWY_DYNAMIC_DISPATCH(OfFloats)(); }
Microkernel<double> MicrokernelFor(double) { return HWY_DYNAMIC_DISPATCH(OfDoubles)(); }

}  // namespace weft::runtime
#endif

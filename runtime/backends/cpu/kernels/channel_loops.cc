#include "runtime/backends/cpu/kernels/channel_loops.h"

// Highway compiles this file once for each instruction set. It must come before its other headers.
// clang-format off
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "channel_loops.cc"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>
// clang-format on

#include <array>

HWY_BEFORE_NAMESPACE();
namespace weft::runtime::HWY_NAMESPACE {  // NOLINT(readability-identifier-naming)
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

// Calls `visit(tag, first channel)` for whole vectors, and then for ever narrower ones.
template <class T, int64_t kCount = kLanes<T>, class Visit>
HWY_INLINE void ForEachVector(int64_t first, int64_t end, Visit visit) {
  for (; first + kCount <= end; first += kCount) visit(hn::CappedTag<T, kCount>(), first);
  if constexpr (kCount > 1) {
    if (first < end) ForEachVector<T, kCount / 2>(first, end, visit);
  }
}

template <int kVectors, class Tag, class T>
HWY_INLINE void MultiplyVectors(Tag tag, const ChannelProducts<T>& products, const EvenPairs& inner, int64_t channel,
                                T* result) {
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  std::array<hn::Vec<Tag>, kVectors> sums;
  for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(tag);
  for (const OffsetPair& outer : products.outer) {
    int64_t i = outer.a + inner.first.a + channel, j = outer.b + inner.first.b + channel;
    for (int64_t left = inner.count; left > 0; --left, i += products.inner_step.a, j += products.inner_step.b) {
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(hn::LoadU(tag, products.a + i + v * kWidth), hn::LoadU(tag, products.b + j + v * kWidth),
                             sums[v]);
    }
  }
  result += channel;
  for (int v = 0; v < kVectors; ++v, result += kWidth)
    hn::StoreU(products.accumulates ? hn::Add(sums[v], hn::LoadU(tag, result)) : sums[v], tag, result);
}

template <class T>
void Multiply(const ChannelProducts<T>& given) {
  const ChannelProducts<T> products = given;
  constexpr hn::ScalableTag<T> kTag;
  T* result = products.result;
  for (const EvenPairs& inner : products.inner) {
    int64_t channel = 0;
    for (; channel + 8 * kLanes<T> <= products.channels; channel += 8 * kLanes<T>)
      MultiplyVectors<8>(kTag, products, inner, channel, result);
    for (; channel + 4 * kLanes<T> <= products.channels; channel += 4 * kLanes<T>)
      MultiplyVectors<4>(kTag, products, inner, channel, result);
    for (; channel + 2 * kLanes<T> <= products.channels; channel += 2 * kLanes<T>)
      MultiplyVectors<2>(kTag, products, inner, channel, result);
    ForEachVector<T>(channel, products.channels,
                     [&](auto tag, int64_t at) HWY_ATTR { MultiplyVectors<1>(tag, products, inner, at, result); });
    result += products.result_stride;
  }
}

template <class T>
void AddToRuns(const T* from, T* to, std::span<const int64_t> rows, std::span<const DepthRun> runs) {
  for (const int64_t row : rows) {
    for (const DepthRun run : runs) {
      T* sums = to + row + run.offset;
      ForEachVector<T>(0, run.length, [&](auto tag, int64_t at) HWY_ATTR {
        hn::StoreU(hn::Add(hn::LoadU(tag, sums + at), hn::LoadU(tag, from + at)), tag, sums + at);
      });
      from += run.length;
    }
  }
}

// The first of equal maxima wins, and the last NaN.
template <class Tag, class T>
HWY_INLINE void PoolLargest(Tag tag, const T* x, std::span<const int32_t> window, int64_t channels, T* y,
                            int32_t* chosen) {
  // Positions are kept in lanes as wide as the numbers.
  using Place = std::conditional_t<std::is_same_v<T, float>, int32_t, double>;
  const hn::Rebind<Place, Tag> places;
  const hn::Rebind<int32_t, Tag> stored;
  auto largest = hn::LoadU(tag, x + window[0] * channels);
  auto place = hn::Set(places, window[0]);
  for (const int32_t position : window.subspan(1)) {
    const auto value = hn::LoadU(tag, x + position * channels);
    const auto wins = hn::Or(hn::Gt(value, largest), hn::IsNaN(value));
    largest = hn::IfThenElse(wins, value, largest);
    place = hn::IfThenElse(hn::RebindMask(places, wins), hn::Set(places, position), place);
  }
  hn::StoreU(largest, tag, y);
  if constexpr (std::is_same_v<Place, double>) {
    hn::StoreU(hn::DemoteTo(stored, place), stored, chosen);
  } else {
    hn::StoreU(place, stored, chosen);
  }
}

template <class T>
void Pool(const Pooling<T>& given) {
  const Pooling<T> pooling = given;
  const int64_t channels = pooling.channels;
  for (int64_t i = 0; i + 1 < std::ssize(pooling.starts); ++i) {
    const std::span window(pooling.positions + pooling.starts[i], pooling.positions + pooling.starts[i + 1]);
    ForEachVector<T>(0, channels, [&](auto tag, int64_t channel) HWY_ATTR {
      const int64_t at = i * channels + channel;
      if (pooling.chosen != nullptr)
        return PoolLargest(tag, pooling.x + channel, window, channels, pooling.y + at, pooling.chosen + at);
      auto sum = hn::Zero(tag);
      for (const int32_t position : window)
        sum = hn::Add(sum, hn::LoadU(tag, pooling.x + position * channels + channel));
      hn::StoreU(sum, tag, pooling.y + at);
    });
  }
}

ChannelLoops<float> OfFloats() { return {Multiply<float>, AddToRuns<float>, Pool<float>}; }
ChannelLoops<double> OfDoubles() { return {Multiply<double>, AddToRuns<double>, Pool<double>}; }

}  // namespace
}  // namespace weft::runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::runtime {

HWY_EXPORT(OfFloats);
HWY_EXPORT(OfDoubles);

ChannelLoops<float> ChannelLoopsFor(float) { return HWY_DYNAMIC_DISPATCH(OfFloats)(); }
ChannelLoops<double> ChannelLoopsFor(double) { return HWY_DYNAMIC_DISPATCH(OfDoubles)(); }

}  // namespace weft::runtime
#endif

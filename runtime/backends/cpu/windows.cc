#include "compiler/plan/windows.h"

#include <algorithm>
#include <limits>

#include "base/check.h"
#include "compiler/ir/elements.h"
#include "runtime/backends/cpu/operations.h"
#include "runtime/backends/cpu/walk.h"

namespace weft::runtime {
namespace {

using compiler::Call;

// The positions in an input plane that each window covers. All planes share them.
struct Windows {
  int64_t planes, input_plane, output_plane;
  std::vector<int32_t> positions;
  std::vector<int64_t> starts = {0};  // Into `positions`, for each window and for the end.

  explicit Windows(const compiler::WindowGeometry& geometry)
      : planes(geometry.planes), input_plane(geometry.InputPlane()), output_plane(geometry.OutputPlane()) {
    const auto& [depth, height, width] = geometry.axes;
    const auto covered = [](const compiler::WindowGeometry::Axis& axis, int64_t window) {
      const int64_t begin = window * axis.stride - axis.padding;
      return std::pair(std::max<int64_t>(begin, 0), std::min(begin + axis.size, axis.input));
    };
    for (int64_t window = 0; window < output_plane; ++window) {
      const auto [front, back] = covered(depth, window / width.output / height.output);
      const auto [top, bottom] = covered(height, window / width.output % height.output);
      const auto [left, right] = covered(width, window % width.output);
      for (int64_t z = front; z < back; ++z) {
        for (int64_t y = top; y < bottom; ++y) {
          for (int64_t x = left; x < right; ++x)
            positions.push_back(static_cast<int32_t>((z * height.input + y) * width.input + x));
        }
      }
      starts.push_back(std::ssize(positions));
    }
  }

  std::span<const int32_t> operator[](int64_t window) const {
    return {positions.data() + starts[window], positions.data() + starts[window + 1]};
  }
};

template <class T>
using SumOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr int64_t kChannelsAtOnce = 64;

// Some channels of one plane. With `kIsOne` they are taken one at a time, since there are too few to fill a vector.
template <bool kIsOne>
struct Channels {
  int64_t given_count, stride;  // The stride is that between positions.

  int64_t count() const { return kIsOne ? 1 : given_count; }
};

// `chosen` is null for a sum.
template <class T>
void ReducePlane(const Windows& windows, Channels<true> channel, const T* x, T* y, int32_t* chosen) {
  const int64_t stride = channel.stride;
  for (int64_t window = 0; window < windows.output_plane; ++window) {
    if (chosen == nullptr) {
      SumOf<T> sum = 0;
      for (const int32_t position : windows[window]) sum += x[position * stride];
      y[window * stride] = static_cast<T>(sum);
      continue;
    }
    int32_t best = windows[window][0];
    SumOf<T> largest = x[best * stride];
    for (const int32_t position : windows[window].subspan(1)) {
      const SumOf<T> value = x[position * stride];
      best += (position - best) * (value > largest);  // Arithmetic, because a branch here is unpredictable.
      largest = std::max(largest, value);
      if (std::isnan(value)) [[unlikely]]
        std::tie(best, largest) = std::pair(position, value);
    }
    y[window * stride] = x[best * stride];
    chosen[window * stride] = best;
  }
}

template <class T>
void ReducePlane(const Windows& windows, Channels<false> channels, const T* x, T* y, int32_t* chosen) {
  const int64_t count = channels.count(), stride = channels.stride;
  std::array<SumOf<T>, kChannelsAtOnce> results;
  std::array<int32_t, kChannelsAtOnce> places;
  for (int64_t window = 0; window < windows.output_plane; ++window) {
    const std::span<const int32_t> positions = windows[window];
    for (int64_t c = 0; c < count; ++c) results[c] = chosen == nullptr ? 0 : -std::numeric_limits<SumOf<T>>::infinity();
    for (int64_t c = 0; chosen != nullptr && c < count; ++c) places[c] = positions[0];
    for (const int32_t position : positions) {
      const T* values = x + position * stride;
      if (chosen == nullptr) {
        for (int64_t c = 0; c < count; ++c) results[c] += values[c];
        continue;
      }
#pragma omp simd
      for (int64_t c = 0; c < count; ++c) {
        const SumOf<T> value = values[c];
        const int32_t wins = -(static_cast<int32_t>(value > results[c]) | static_cast<int32_t>(std::isnan(value)));
        places[c] ^= (places[c] ^ position) & wins;  // Without a branch, which would be unpredictable.
        results[c] = std::isnan(value) ? value : std::max(results[c], value);
      }
    }
    for (int64_t c = 0; c < count; ++c) y[window * stride + c] = static_cast<T>(results[c]);
    for (int64_t c = 0; chosen != nullptr && c < count; ++c) chosen[window * stride + c] = places[c];
  }
}

template <class T, bool kIsOne>
void ScatterPlane(const Windows& windows, Channels<kIsOne> channels, const T* dy, T* dx, const int32_t* chosen) {
  const int64_t count = channels.count(), stride = channels.stride;
  if constexpr (std::is_same_v<T, ir::BFloat16>) {
    const std::vector<float> signals(dy, dy + windows.output_plane);
    std::vector<float> sums(windows.input_plane);
    ScatterPlane(windows, channels, signals.data(), sums.data(), chosen);
    std::ranges::transform(sums, dx, [](float sum) { return T(sum); });
  } else {
    if (count == stride) std::fill_n(dx, windows.input_plane * count, 0);
    for (int64_t position = 0; count < stride && position < windows.input_plane; ++position) {
      for (int64_t c = 0; c < count; ++c) dx[position * stride + c] = 0;
    }
    for (int64_t window = 0; window < windows.output_plane; ++window) {
      const T* signals = dy + window * stride;
      if (chosen != nullptr) {
        for (int64_t c = 0; c < count; ++c) dx[chosen[window * stride + c] * stride + c] += signals[c];
        continue;
      }
      for (const int32_t position : windows[window]) {
        for (int64_t c = 0; c < count; ++c) dx[position * stride + c] += signals[c];
      }
    }
  }
}

template <class T, bool kIsOne>
void RunWindows(const Call& call, const Windows& windows, const Addresses& addresses, int64_t iteration) {
  const bool reduces = call.opcode == ir::Opcode::kWindowReduce;
  const auto* from = reinterpret_cast<const T*>(addresses(call.operands[0], iteration));
  auto* to = reinterpret_cast<T*>(addresses(call.results[0], iteration));
  const std::vector<compiler::View>& pooled = reduces ? call.results : call.operands;
  auto* chosen = pooled.size() > 1 ? reinterpret_cast<int32_t*>(addresses(pooled[1], iteration)) : nullptr;
  constexpr int64_t kAtOnce = kIsOne ? 1 : kChannelsAtOnce;
  const int64_t inner = call.channels_last ? call.results[0].dims[1] : 1, slices = CountOfParts(inner, kAtOnce);
  const int64_t pieces = windows.planes / inner * slices;
#pragma omp parallel for schedule(static) if (windows.planes * windows.input_plane >= kLeastParallelWork)
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const int64_t plane = piece / slices, first = piece % slices * kAtOnce;
    const Channels<kIsOne> channels = {std::min(kAtOnce, inner - first), inner};
    const int64_t input = plane * windows.input_plane * inner + first,
                  output = plane * windows.output_plane * inner + first;
    int32_t* chosen_in_plane = chosen == nullptr ? nullptr : chosen + output;
    if (reduces) {
      ReducePlane(windows, channels, from + input, to + output, chosen_in_plane);
    } else {
      ScatterPlane(windows, channels, from + output, to + input, chosen_in_plane);
    }
  }
}

template <class T>
auto WindowsOf(const Call& call) {
  return call.channels_last && call.results[0].dims[1] >= 8 ? RunWindows<T, false> : RunWindows<T, true>;
}

}  // namespace

CpuOperation PrepareWindowOperation(const Call& call, const Addresses& addresses) {
  const ir::DType dtype = call.results[0].dtype;
  Check(dtype != ir::DType::kBF16 || !call.channels_last, "the CPU pools bf16 only in row-major order");
  const auto run = dtype == ir::DType::kF64
                       ? WindowsOf<double>(call)
                       : (dtype == ir::DType::kF32 ? WindowsOf<float>(call) : RunWindows<ir::BFloat16, true>);
  return [&call, &addresses, run, windows = Windows(compiler::WindowGeometry::Of(call))](int64_t iteration) {
    run(call, windows, addresses, iteration);
  };
}

}  // namespace weft::runtime

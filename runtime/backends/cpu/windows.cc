#include "compiler/plan/windows.h"

#include <omp.h>

#include <algorithm>

#include "base/check.h"
#include "compiler/ir/elements.h"
#include "runtime/backends/cpu/kernels/channel_loops.h"
#include "runtime/backends/cpu/kernels/walk.h"
#include "runtime/backends/cpu/operations.h"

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

// `chosen` is null for a sum.
template <class T>
void ReducePlane(const Windows& windows, const T* x, T* y, int32_t* chosen) {
  for (int64_t window = 0; window < windows.output_plane; ++window) {
    if (chosen == nullptr) {
      SumOf<T> sum = 0;
      for (const int32_t position : windows[window]) sum += x[position];
      y[window] = static_cast<T>(sum);
      continue;
    }
    int32_t best = windows[window][0];
    SumOf<T> largest = x[best];
    for (const int32_t position : windows[window].subspan(1)) {
      const SumOf<T> value = x[position];
      best += (position - best) * (value > largest);  // Arithmetic, because a branch here is unpredictable.
      largest = std::max(largest, value);
      if (std::isnan(value)) [[unlikely]]
        std::tie(best, largest) = std::pair(position, value);
    }
    y[window] = x[best];
    chosen[window] = best;
  }
}

// For `count` of the `stride` channels that each position has.
template <class T, class Count>
void ScatterPlane(const Windows& windows, Count count, Count stride, const T* dy, T* dx, const int32_t* chosen) {
  if constexpr (std::is_same_v<T, ir::BFloat16>) {
    const std::vector<float> signals(dy, dy + windows.output_plane);
    std::vector<float> sums(windows.input_plane);
    ScatterPlane(windows, count, stride, signals.data(), sums.data(), chosen);
    std::ranges::transform(sums, dx, [](float sum) { return T(sum); });
  } else {
    if (count == stride) std::fill_n(dx, windows.input_plane * count, 0);
    for (int64_t position = 0; count < stride && position < windows.input_plane; ++position)
      std::fill_n(dx + position * stride, count, 0);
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

// A window operation's tensors, from some entry on.
template <class T>
struct WindowTensors {
  bool reduces;
  T *x, *y;
  int32_t* chosen;

  static WindowTensors Of(const Call& call, const Addresses& addresses, int64_t iteration) {
    const bool reduces = call.opcode == ir::Opcode::kWindowReduce;
    const auto& [whole, pooled] =
        reduces ? std::tie(call.operands, call.results) : std::tie(call.results, call.operands);
    return {reduces, reinterpret_cast<T*>(addresses(whole[0], iteration)),
            reinterpret_cast<T*>(addresses(pooled[0], iteration)),
            pooled.size() > 1 ? reinterpret_cast<int32_t*>(addresses(pooled[1], iteration)) : nullptr};
  }
  WindowTensors From(int64_t in_x, int64_t in_y) const {
    return {reduces, x + in_x, y + in_y, chosen == nullptr ? nullptr : chosen + in_y};
  }
};

template <class T>
void RunPlanes(const Call& call, const Windows& windows, const Addresses& addresses, int64_t iteration) {
  const auto tensors = WindowTensors<T>::Of(call, addresses, iteration);
  constexpr std::integral_constant<int64_t, 1> kOne;
#pragma omp parallel for schedule(static) if (windows.planes * windows.input_plane >= kLeastParallelWork)
  for (int64_t plane = 0; plane < windows.planes; ++plane) {
    const auto [reduces, x, y, chosen] = tensors.From(plane * windows.input_plane, plane * windows.output_plane);
    reduces ? ReducePlane(windows, x, y, chosen) : ScatterPlane(windows, kOne, kOne, y, x, chosen);
  }
}

// Where the samples are fewer than the threads, those share a sample's windows, or for a gradient its channels.
template <class T>
void RunChannelsLast(const Call& call, const Windows& windows, const Addresses& addresses, int64_t iteration) {
  constexpr int64_t kLine = CpuScratch::kLine / sizeof(T);
  const auto tensors = WindowTensors<T>::Of(call, addresses, iteration);
  const int64_t channels = call.results[0].dims[1], samples = windows.planes / channels,
                threads = omp_get_max_threads();
  const int64_t parts = samples % threads == 0 ? 1 : DivideUp(4 * threads, samples);
  const ChannelLoops<T> loops = ChannelLoopsFor(T());
#pragma omp parallel for schedule(static) if (windows.planes * windows.input_plane >= kLeastParallelWork)
  for (int64_t piece = 0; piece < samples * parts; ++piece) {
    const auto sample =
        tensors.From(piece / parts * windows.input_plane * channels, piece / parts * windows.output_plane * channels);
    if (tensors.reduces) {
      const auto [first, count] = Interval{0, windows.output_plane}.Share(piece % parts, parts);
      const auto own = sample.From(0, first * channels);
      loops.pool({own.x, windows.positions.data(), std::span(windows.starts).subspan(first, count + 1), channels, own.y,
                  own.chosen});
    } else if (const auto [first, count] = Interval{0, channels}.Share(piece % parts, parts, kLine); count > 0) {
      const auto own = sample.From(first, first);
      ScatterPlane(windows, count, channels, own.y, own.x, own.chosen);
    }
  }
}

}  // namespace

CpuOperation PrepareWindowOperation(const Call& call, const Addresses& addresses) {
  const ir::DType dtype = call.results[0].dtype;
  Check(dtype != ir::DType::kBF16 || !call.channels_last, "the CPU pools bf16 only in row-major order");
  const auto run =
      dtype == ir::DType::kBF16 ? RunPlanes<ir::BFloat16> : WithFloatType(dtype == ir::DType::kF64, [&]<class T>(T) {
        return call.channels_last && call.results[0].dims[1] > 1 ? &RunChannelsLast<T> : &RunPlanes<T>;
      });
  return [&call, &addresses, run, windows = Windows(compiler::WindowGeometry::Of(call))](int64_t iteration) {
    run(call, windows, addresses, iteration);
  };
}

}  // namespace weft::runtime

#include "compiler/plan/windows.h"

#include <algorithm>

#include "compiler/ir/elements.h"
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

template <class T>
void ScatterPlane(const Windows& windows, const T* dy, T* dx, const int32_t* chosen) {
  if constexpr (std::is_same_v<T, ir::BFloat16>) {
    const std::vector<float> signals(dy, dy + windows.output_plane);
    std::vector<float> sums(windows.input_plane);
    ScatterPlane(windows, signals.data(), sums.data(), chosen);
    std::ranges::transform(sums, dx, [](float sum) { return T(sum); });
  } else {
    std::fill_n(dx, windows.input_plane, 0);
    for (int64_t window = 0; window < windows.output_plane; ++window) {
      for (const int32_t position : chosen == nullptr ? windows[window] : std::span(chosen + window, 1))
        dx[position] += dy[window];
    }
  }
}

template <class T>
void RunWindows(const Call& call, const Windows& windows, const Addresses& addresses, int64_t iteration) {
  const bool reduces = call.opcode == ir::Opcode::kWindowReduce;
  const auto* from = reinterpret_cast<const T*>(addresses(call.operands[0], iteration));
  auto* to = reinterpret_cast<T*>(addresses(call.results[0], iteration));
  const std::vector<compiler::View>& pooled = reduces ? call.results : call.operands;
  auto* chosen = pooled.size() > 1 ? reinterpret_cast<int32_t*>(addresses(pooled[1], iteration)) : nullptr;
#pragma omp parallel for schedule(static) if (windows.planes * windows.input_plane >= kLeastParallelWork)
  for (int64_t plane = 0; plane < windows.planes; ++plane) {
    const int64_t input = plane * windows.input_plane, output = plane * windows.output_plane;
    int32_t* chosen_in_plane = chosen == nullptr ? nullptr : chosen + output;
    if (reduces) {
      ReducePlane(windows, from + input, to + output, chosen_in_plane);
    } else {
      ScatterPlane(windows, from + output, to + input, chosen_in_plane);
    }
  }
}

}  // namespace

CpuOperation PrepareWindowOperation(const Call& call, const Addresses& addresses) {
  const ir::DType dtype = call.results[0].dtype;
  const auto run = dtype == ir::DType::kF64 ? RunWindows<double>
                                            : (dtype == ir::DType::kF32 ? RunWindows<float> : RunWindows<ir::BFloat16>);
  return [&call, &addresses, run, windows = Windows(compiler::WindowGeometry::Of(call))](int64_t iteration) {
    run(call, windows, addresses, iteration);
  };
}

}  // namespace weft::runtime

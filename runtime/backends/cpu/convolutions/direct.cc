// A convolution and its two transposes as contractions.

#include <numeric>

#include "runtime/backends/cpu/convolutions/bordered.h"
#include "runtime/backends/cpu/convolutions/methods.h"

namespace weft::runtime {
namespace {

using compiler::View;
using ir::Dims;

// Axes on their way to becoming a `Walk`.
struct StridedAxes {
  Dims dims{}, strides{};

  void Add(int64_t size, int64_t stride) { dims.push_back(size), strides.push_back(stride); }
  StridedAxes operator+(const StridedAxes& inner) const {
    return {ir::Joined(dims, inner.dims), ir::Joined(strides, inner.strides)};
  }
  operator Walk() const { return {dims, strides}; }
};

StridedAxes OneAxis(int64_t size, int64_t stride) { return {{size}, {stride}}; }

// One contraction, with the element at which each of its tensors starts.
struct Phase {
  Contraction contraction;
  int64_t lhs_start = 0, rhs_start = 0, result_start = 0;
};

class ConvolutionPlanner {
 public:
  // With `groups_samples`, the same pixel of all samples comes in a row, so that strips meet the border as a whole.
  explicit ConvolutionPlanner(const ConvolutionProblem& problem, bool groups_samples = false)
      : groups_samples_(groups_samples),
        attr_(problem.attr),
        x_(problem.x),
        kernel_(problem.kernel),
        y_(problem.y),
        spatial_(x_.rank() - 2),
        inputs_(problem.inputs()),
        outputs_(problem.outputs()) {}

  Bordered BorderedInput() const {
    Dims after;
    for (int i = 0, axis = 2; i < spatial_; ++i, ++axis) {
      const int64_t reach = (y_.dims[axis] - 1) * attr_.strides[i] + (kernel_.dims[axis] - 1) * attr_.dilation[i] + 1;
      after.push_back(std::max<int64_t>(0, reach - attr_.padding[i] - x_.dims[axis]));
    }
    return {x_, attr_.padding, after};
  }

  Bordered BorderedOutput() const {
    Dims before, after;
    for (int i = 0; i < spatial_; ++i) {
      before.push_back(BorderBeforeOutput(i));
      after.push_back(
          std::max<int64_t>(0, (x_.dims[i + 2] - 1 + attr_.padding[i]) / attr_.strides[i] + 1 - y_.dims[i + 2]));
    }
    return {y_, before, after};
  }

  Contraction Forward() const {
    return {{Groups(x_.strides[1] * inputs_), WindowStarts(), Depth(TapsInX(), inputs_, x_.strides[1])},
            {Groups(kernel_.strides[0] * outputs_), Depth(Spatial(kernel_), inputs_, kernel_.strides[1]),
             OneAxis(outputs_, kernel_.strides[0])},
            OutputMatrices()};
  }

  Contraction ToKernel() const {
    return {{Groups(x_.strides[1] * inputs_), TapsInX() + OneAxis(inputs_, x_.strides[1]), WindowStarts()},
            OutputMatrices(),
            {Groups(kernel_.strides[0] * outputs_), Spatial(kernel_) + OneAxis(inputs_, kernel_.strides[1]),
             OneAxis(outputs_, kernel_.strides[0])}};
  }

  // Input positions with the same remainders by the strides are reached by the same taps, so each set of remainders is
  // an unstrided convolution of its own. Those that no tap reaches are left out. `y` has its border.
  std::vector<Phase> ToInput(const View& y) const {
    Dims remainders;
    for (int i = 0; i < spatial_; ++i) remainders.push_back(std::min(attr_.strides[i], x_.dims[i + 2]));
    std::vector<Phase> phases;
    for (int64_t index = 0; index < ir::ElementCount(remainders); ++index) {
      Phase phase;
      StridedAxes of_x, of_y, taps, taps_in_y;
      int64_t rest = index;
      for (int i = 0, axis = 2; i < spatial_; rest /= remainders[i++], ++axis) {
        const int64_t first = rest % remainders[i], stride = attr_.strides[i], dilation = attr_.dilation[i];
        const int64_t reach = first + attr_.padding[i], tap_step = stride / std::gcd(stride, dilation);
        int64_t tap = 0;
        while (tap < kernel_.dims[axis] && (reach - tap * dilation) % stride != 0) ++tap;
        const int64_t tap_count = DivideUp(kernel_.dims[axis] - tap, tap_step),
                      positions = DivideUp(x_.dims[axis] - first, stride);
        of_x.Add(positions, stride * x_.strides[axis]);
        of_y.Add(positions, y.strides[axis]);
        // From the last tap to the first, which walks forwards through y.
        const int64_t last_tap = tap + (tap_count - 1) * tap_step;
        taps.Add(tap_count, -tap_step * kernel_.strides[axis]);
        taps_in_y.Add(tap_count, tap_step * dilation / stride * y.strides[axis]);
        phase.lhs_start += ((reach - last_tap * dilation) / stride + BorderBeforeOutput(i)) * y.strides[axis];
        phase.rhs_start += last_tap * kernel_.strides[axis];
        phase.result_start += first * x_.strides[axis];
      }
      if (ir::ElementCount(taps.dims) == 0) continue;
      phase.contraction = {
          {Groups(y.strides[1] * outputs_), WithSamples(y, of_y), Depth(taps_in_y, outputs_, y.strides[1])},
          {Groups(kernel_.strides[0] * outputs_), Depth(taps, outputs_, kernel_.strides[0]),
           OneAxis(inputs_, kernel_.strides[1])},
          {Groups(x_.strides[1] * inputs_), WithSamples(x_, of_x), OneAxis(inputs_, x_.strides[1])}};
      phases.push_back(std::move(phase));
    }
    return phases;
  }

 private:
  int64_t BorderBeforeOutput(int i) const {
    return std::max<int64_t>(0, ((kernel_.dims[i + 2] - 1) * attr_.dilation[i] - attr_.padding[i]) / attr_.strides[i]);
  }

  Walk Groups(int64_t stride) const { return OneAxis(attr_.groups, stride); }
  Matrices OutputMatrices() const {
    return {Groups(y_.strides[1] * outputs_), Pixels(y_), OneAxis(outputs_, y_.strides[1])};
  }

  // Many channels are taken in slices, each with all taps, where the kernel has a channel's taps in one cache line.
  Walk Depth(const StridedAxes& taps, int64_t channels, int64_t stride) const {
    constexpr int64_t kSlice = 64;
    const int64_t slice = channels % kSlice == 0 && kernel_.strides.back() == 1 ? kSlice : channels;
    return OneAxis(channels / slice, slice * stride) + taps + OneAxis(slice, stride);
  }

  static StridedAxes Spatial(const View& view) {
    return {{view.dims.begin() + 2, view.dims.end()}, {view.strides.begin() + 2, view.strides.end()}};
  }
  StridedAxes WithSamples(const View& view, const StridedAxes& pixels) const {
    const StridedAxes samples = OneAxis(view.dims[0], view.strides[0]);
    return groups_samples_ ? pixels + samples : samples + pixels;
  }
  StridedAxes Pixels(const View& view) const { return WithSamples(view, Spatial(view)); }

  StridedAxes WindowStarts() const {
    StridedAxes starts;
    for (int i = 0; i < spatial_; ++i) starts.Add(y_.dims[i + 2], attr_.strides[i] * x_.strides[i + 2]);
    return WithSamples(x_, starts);
  }

  StridedAxes TapsInX() const {
    StridedAxes taps;
    for (int i = 0; i < spatial_; ++i) taps.Add(kernel_.dims[i + 2], attr_.dilation[i] * x_.strides[i + 2]);
    return taps;
  }

  bool groups_samples_;
  const ir::ConvolutionAttr& attr_;
  const View &x_, &kernel_, &y_;
  int spatial_;
  int64_t inputs_, outputs_;  // The channels of one group.
};

// On a small grid, many of a window's taps fall on the border: 18% of those of 3 x 3 on 7 x 7.
bool IsWorthSkippingBorder(const ConvolutionProblem& problem) {
  constexpr int64_t kWidestGrid = 28, kLeastSamples = 8, kLeastChannels = 128;
  return problem.y.dims.back() <= kWidestGrid && problem.y.dims[0] >= kLeastSamples &&
         std::min(problem.inputs(), problem.outputs()) >= kLeastChannels;
}

template <class T>
class Direct {
 public:
  Direct(ConvolutionProblem problem, ScratchSpace scratch)
      : opcode_(problem.opcode),
        bordered_(problem.IsToInput() ? ConvolutionPlanner(problem).BorderedOutput()
                                      : ConvolutionPlanner(problem).BorderedInput()),
        copy_(scratch.Take(bordered_.HasBorder() ? bordered_.view().size() * sizeof(T) : 0)) {
    const View source = bordered_.HasBorder() ? bordered_.view() : (problem.IsToInput() ? problem.y : problem.x);
    if (!problem.IsToInput()) problem.x = source;
    const bool skips_border = bordered_.HasBorder() && IsWorthSkippingBorder(problem);
    phases_ = problem.IsToInput() ? ConvolutionPlanner(problem, skips_border).ToInput(source)
                                  : std::vector{Phase{AsContraction(problem, skips_border)}};
    for (Phase& phase : phases_) {
      const Walk& depth = phase.contraction.lhs.columns;
      // A run must lie in one pixel, or in the same one of several samples.
      if (skips_border &&
          (problem.IsToKernel() || (depth.stride() == 1 && depth.RunFrom(0) <= source.dims[1] / problem.attr.groups)))
        phase.contraction.zeros = {bordered_.MapOfBorder(), source.dims[1], phase.lhs_start};
    }
    int64_t entries = 0;
    for (const Phase& phase : phases_) {
      const auto& [batch, rows, columns] = phase.contraction.result;
      entries += batch.size() * rows.size() * columns.size();
      multipliers_.push_back(PrepareContraction(phase.contraction, source.dtype, scratch));
    }
    if (problem.IsToInput() && entries < problem.x.size()) to_clear_ = Walk(problem.x, problem.x.MemoryOrder());
  }

  void operator()(const ConvolutionTensors<T>& at) const {
    if (to_clear_) Clear(*to_clear_, at.x);
    const bool is_to_input = opcode_ == ir::Opcode::kConvolutionToInput,
               is_to_kernel = opcode_ == ir::Opcode::kConvolutionToKernel;
    T *lhs = is_to_input ? at.y : at.x, *rhs = is_to_kernel ? at.y : at.kernel;
    T* result = is_to_input ? at.x : (is_to_kernel ? at.kernel : at.y);
    if (bordered_.HasBorder()) {
      bordered_.ReadAll(lhs, copy_.data<T>());
      lhs = copy_.data<T>();
    }
    const auto bytes = [](T* address) { return reinterpret_cast<std::byte*>(address); };
    for (size_t i = 0; i < phases_.size(); ++i) {
      multipliers_[i](bytes(lhs + phases_[i].lhs_start), bytes(rhs + phases_[i].rhs_start),
                      bytes(result + phases_[i].result_start), /*is_unchanged=*/false);
    }
  }

 private:
  static void Clear(const Walk& walk, T* memory) {
#pragma omp parallel for schedule(static) if (walk.size() > kLeastParallelWork)
    for (int64_t first = 0; first < walk.size(); first += kLeastParallelWork) {
      walk.ForEachRun(first, std::min(kLeastParallelWork, walk.size() - first),
                      [&](int64_t offset, int64_t, int64_t length) {
                        if (walk.stride() == 1) return void(std::fill_n(memory + offset, length, 0));
                        for (int64_t i = 0; i < length; ++i) memory[offset + i * walk.stride()] = 0;
                      });
    }
  }

  ir::Opcode opcode_;
  Bordered bordered_;
  ScratchSpace copy_;
  std::vector<Phase> phases_;
  std::vector<Multiplier> multipliers_;
  std::optional<Walk> to_clear_;  // x, if the phases leave some of it out.
};

}  // namespace

Contraction AsContraction(const ConvolutionProblem& problem, bool groups_samples) {
  const ConvolutionPlanner planner(problem, groups_samples);
  return problem.IsToKernel() ? planner.ToKernel() : planner.Forward();
}

Convolver PrepareDirectAtOnce(const ConvolutionProblem& problem, ScratchSpace scratch) {
  return MakeConvolver<Direct>(problem, scratch);
}

}  // namespace weft::runtime

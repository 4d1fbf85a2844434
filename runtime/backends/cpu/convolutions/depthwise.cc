// Each channel is convolved by itself, so a vector of channels does the work of one number. Taps that fall on the
// padding are skipped, and nothing but the kernel is copied.

#include <omp.h>

#include <numeric>

#include "runtime/backends/cpu/convolutions/bordered.h"
#include "runtime/backends/cpu/convolutions/methods.h"
#include "runtime/backends/cpu/kernels/channel_loops.h"

namespace weft::runtime {
namespace {

// For each position of the wanted tensor along one axis, the places in the other two whose products add up there.
struct AxisPairs {
  std::vector<EvenPairs> of_target;
  OffsetPair step{};

  AxisPairs(const ConvolutionProblem& problem, ir::Opcode wanted, int axis) {
    const int64_t stride = problem.attr.strides[axis - 2], dilation = problem.attr.dilation[axis - 2];
    const int64_t in_x = problem.x.strides[axis], in_kernel = problem.kernel.strides[axis],
                  in_y = problem.y.strides[axis];
    const auto choose = [&](auto for_y, auto for_x, auto for_kernel) {
      return wanted == ir::Opcode::kConvolution ? for_y
                                                : (wanted == ir::Opcode::kConvolutionToInput ? for_x : for_kernel);
    };
    const int64_t common = std::gcd(stride, dilation);
    step = choose(OffsetPair{dilation * in_x, in_kernel},
                  OffsetPair{-dilation / common * in_y, stride / common * in_kernel}, OffsetPair{stride * in_x, in_y});
    of_target.resize(choose(&problem.y, &problem.x, &problem.kernel)->dims[axis]);
    for (int64_t tap = 0; tap < problem.kernel.dims[axis]; ++tap) {
      for (int64_t y = 0; y < problem.y.dims[axis]; ++y) {
        const int64_t x = y * stride + tap * dilation - problem.attr.padding[axis - 2];
        if (x < 0 || x >= problem.x.dims[axis]) continue;
        EvenPairs& pairs = of_target[choose(y, x, tap)];
        if (pairs.count++ == 0)
          pairs.first = choose(OffsetPair{x * in_x, tap * in_kernel}, OffsetPair{y * in_y, tap * in_kernel},
                               OffsetPair{x * in_x, y * in_y});
      }
    }
  }
};

template <class T>
class Depthwise {
 public:
  Depthwise(ConvolutionProblem problem, ScratchSpace scratch)
      : kernel_(problem.kernel.Transpose(ir::Joined({1, 0}, ir::AxisRange(2, problem.kernel.rank())))),
        parts_(problem.y.size() * problem.taps() < kLeastParallelWork ? 1 : omp_get_max_threads()),
        kernel_stride_(RoundedUp(problem.kernel.size(), CpuScratch::kLine)),
        kernels_(scratch.Take(parts_ * kernel_stride_ * sizeof(T))),
        opcode_(problem.opcode),
        source_(problem.IsToInput() ? problem.y : problem.x),
        lined_(problem.IsToInput() ? problem.x : problem.y),
        line_starts_(lined_, ir::Joined({0}, ir::AxisRange(2, problem.last_axis()))) {
    problem.kernel = kernel_.view();
    for (int axis = 2; axis <= problem.last_axis(); ++axis)
      axes_.emplace_back(problem,
                         problem.IsToKernel() && axis < problem.last_axis() ? ir::Opcode::kConvolution : opcode_, axis);
  }

  void operator()(const ConvolutionTensors<T>& at) const {
    T* kernels = kernels_.data<T>();
    const bool is_to_kernel = opcode_ == ir::Opcode::kConvolutionToKernel;
    if (!is_to_kernel) kernel_.ReadAll(at.kernel, kernels);
#pragma omp parallel for schedule(static) if (parts_ > 1)
    for (int64_t part = 0; part < parts_; ++part) {
      T* kernel = kernels + (is_to_kernel ? part * kernel_stride_ : 0);
      if (is_to_kernel) std::fill_n(kernel, kernel_stride_, 0);
      RunLines(Interval{0, line_starts_.size()}.Share(part, parts_), {at.x, kernel, at.y});
    }
    for (int64_t part = 0; is_to_kernel && part < parts_; ++part) {
      for (int64_t line = 0; line < kernel_.lines(); ++line)
        kernel_.WriteLine(kernels + part * kernel_stride_ + line * kernel_.line_length(), line, at.kernel,
                          /*accumulates=*/part > 0);
    }
  }

 private:
  void RunLines(Interval lines, const ConvolutionTensors<T>& at) const {
    const auto [source, lined] =
        opcode_ == ir::Opcode::kConvolutionToInput ? std::pair(at.y, at.x) : std::pair(at.x, at.y);
    const AxisPairs& inner = axes_.back();
    const int64_t channels = lined_.dims[1];
    std::vector<OffsetPair> outer, spare;
    for (int64_t index = lines.first; index < lines.end(); ++index) {
      ListOuterPairs(index, outer, spare);
      T* line = lined + line_starts_.OffsetOf(index);
      if (opcode_ != ir::Opcode::kConvolutionToKernel) {
        loops_.multiply({source, at.kernel, outer, inner.of_target, inner.step, line, lined_.strides.back(), channels,
                         /*accumulates=*/false});
        continue;
      }
      for (const auto [in_x, in_kernel] : outer) {
        const OffsetPair lines_alone = {in_x, 0};
        loops_.multiply({source,
                         line,
                         {&lines_alone, 1},
                         inner.of_target,
                         inner.step,
                         at.kernel + in_kernel,
                         channels,
                         channels,
                         /*accumulates=*/true});
      }
    }
  }

  // The lines of the source and of the kernel that meet in this line.
  void ListOuterPairs(int64_t line, std::vector<OffsetPair>& pairs, std::vector<OffsetPair>& spare) const {
    pairs.assign(1, {});
    for (auto axis = axes_.rbegin() + 1; axis != axes_.rend(); line /= std::ssize(axis++->of_target)) {
      const auto [first, count] = axis->of_target[line % std::ssize(axis->of_target)];
      spare.clear();
      for (int64_t i = 0; i < count; ++i) {
        for (const auto [a, b] : pairs)
          spare.push_back({a + first.a + i * axis->step.a, b + first.b + i * axis->step.b});
      }
      pairs.swap(spare);
    }
    for (OffsetPair& pair : pairs) pair.a += line * source_.strides[0];
  }

  Bordered kernel_;  // As one sample, whose channels are the groups.
  int64_t parts_, kernel_stride_;
  ScratchSpace kernels_;  // Its copy, or each part's sums.
  ir::Opcode opcode_;
  compiler::View source_, lined_;  // The threads share the lines of the second.
  Walk line_starts_;
  std::vector<AxisPairs> axes_;
  ChannelLoops<T> loops_ = ChannelLoopsFor(T());
};

// With several outputs in a group: depthwise on a copy of x that repeats each channel so many times.
template <class T>
class Repeated {
 public:
  Repeated(ConvolutionProblem problem, ScratchSpace scratch)
      : is_to_input_(problem.IsToInput()),
        channels_(problem.x.dims[1]),
        repeats_(problem.outputs()),
        pixels_(problem.x, ir::Joined({0}, ir::AxisRange(2, problem.x.rank()))),
        copy_(scratch.Take(problem.x.size() * repeats_ * sizeof(T))),
        depthwise_(WithRepeatedChannels(std::move(problem)), scratch) {}

  void operator()(const ConvolutionTensors<T>& at) const {
    T* copy = copy_.data<T>();
    if (!is_to_input_) {
      ForEachPixel(at.x, copy, [&](const T* once, T* repeated) {
        for (int64_t i = 0; i < repeats_; ++i) {
          for (int64_t c = 0; c < channels_; ++c) repeated[c * repeats_ + i] = once[c];
        }
      });
    }
    depthwise_({copy, at.kernel, at.y});
    if (is_to_input_) {
      ForEachPixel(at.x, copy, [&](T* once, const T* repeated) {
        for (int64_t c = 0; c < channels_; ++c)
          once[c] = std::accumulate(repeated + c * repeats_, repeated + (c + 1) * repeats_, T{0});
      });
    }
  }

 private:
  static ConvolutionProblem WithRepeatedChannels(ConvolutionProblem problem) {
    problem.attr.groups = problem.x.dims[1] = problem.y.dims[1];
    problem.x = ChannelsLast(problem.x.dtype, problem.x.dims);
    return problem;
  }

  template <class Visit>
  void ForEachPixel(T* x, T* copy, Visit visit) const {
    const int64_t pixels = pixels_.size(), width = channels_ * repeats_;
#pragma omp parallel for schedule(static) if (pixels * width >= kLeastParallelWork)
    for (int64_t pixel = 0; pixel < pixels; ++pixel) visit(x + pixels_.OffsetOf(pixel), copy + pixel * width);
  }

  bool is_to_input_;
  int64_t channels_, repeats_;
  Walk pixels_;
  ScratchSpace copy_;
  Depthwise<T> depthwise_;
};

}  // namespace

Convolver PrepareDepthwise(const ConvolutionProblem& problem, ScratchSpace scratch) {
  if (problem.attr.groups == 1 || problem.inputs() > 1 || problem.x.strides[1] != 1 || problem.y.strides[1] != 1)
    return nullptr;
  return problem.outputs() == 1 ? MakeConvolver<Depthwise>(problem, scratch)
                                : MakeConvolver<Repeated>(problem, scratch);
}

}  // namespace weft::runtime

// The microkernel's vectors lie along the channels of its result. Two ways to fill them where those are few.

#include <omp.h>

#include "runtime/backends/cpu/convolutions/bordered.h"
#include "runtime/backends/cpu/convolutions/methods.h"
#include "runtime/backends/cpu/kernels/channel_loops.h"
#include "runtime/backends/cpu/kernels/vector_math.h"

namespace weft::runtime {
namespace {

using compiler::View;

int64_t LanesFor(const View& view) {
  return WithFloatType(view.dtype == ir::DType::kF64, [](auto zero) { return MicrokernelFor(zero).lanes; });
}

std::vector<int64_t> OffsetsOf(const Walk& walk) {
  std::vector<int64_t> offsets(walk.size());
  walk.ListOffsets(0, walk.size(), offsets.data());
  return offsets;
}

// Each pixel of y gives a whole window of x's gradient, and the windows are added up. A thread takes whole samples.
template <class T>
class Scattered {
 public:
  Scattered(const ConvolutionProblem& problem, ScratchSpace scratch)
      : x_(problem.x),
        y_(problem.y),
        sample_(x_.Slice(0, 0, 1), problem.attr.padding, problem.attr.padding),
        kernel_(problem.kernel),
        kernel_copy_(scratch.Take(problem.kernel.size() * sizeof(T))) {
    const Contraction forward =
        AsContraction({ir::Opcode::kConvolution, problem.attr, sample_.view(), kernel_.view(), y_.Slice(0, 0, 1)});
    window_starts_ = forward.lhs.rows;
    const int64_t window = forward.lhs.columns.size();
    forward.lhs.columns.ForEachRun(0, window, [&](int64_t offset, int64_t done, int64_t length) {
      const int64_t stride = forward.lhs.columns.stride(), adjacent = stride == 1 ? length : 1;
      for (int64_t i = 0; i < length; i += adjacent) runs_.push_back({offset + i * stride, adjacent, done + i});
    });
    // Each stretch of pixels has the same place for its windows.
    const Walk stretches({DivideUp(window_starts_.size(), kPixelsAtOnce), kPixelsAtOnce}, {0, window});
    to_windows_ = {forward.result, forward.rhs.Transposed(), {{}, stretches, {{window}, {1}}}};
  }

  void operator()(const ConvolutionTensors<T>& at) const {
    kernel_.ReadAll(at.kernel, kernel_copy_.data<T>());
    const int64_t samples = x_.dims[0];
#pragma omp parallel for schedule(static) if (y_.size() * kernel_.view().size() >= kLeastParallelWork * y_.dims[1])
    for (int64_t sample = 0; sample < samples; ++sample)
      RunSample(at.y + sample * y_.strides[0], at.x + sample * x_.strides[0]);
  }

 private:
  static constexpr int64_t kPixelsAtOnce = 96;

  void RunSample(const T* y, T* x) const {
    thread_local CpuScratch memory;
    const int64_t window = to_windows_.result.columns.size(), size = sample_.view().size(),
                  pixels = window_starts_.size();
    T *windows = memory.Holding<T>(kPixelsAtOnce * window + size), *sums = windows + kPixelsAtOnce * window;
    std::fill_n(sums, size, 0);
    std::array<int64_t, kPixelsAtOnce> starts;
    for (int64_t first = 0; first < pixels; first += kPixelsAtOnce) {
      const int64_t count = std::min(kPixelsAtOnce, pixels - first);
      MultiplyPart(to_windows_, {{first, count}, {0, window}, {0, y_.dims[1]}}, y, kernel_copy_.data<T>(), windows);
      window_starts_.ListOffsets(first, count, starts.data());
      loops_.add_to_runs(windows, sums, std::span(starts).first(count), runs_);
    }
    for (int64_t line = 0; line < sample_.lines(); ++line)
      sample_.WriteLine(sums + line * sample_.line_length(), line, x);
  }

  View x_, y_;
  Bordered sample_, kernel_;
  ScratchSpace kernel_copy_;
  Contraction to_windows_;
  Walk window_starts_;
  std::vector<DepthRun> runs_;
  ChannelLoops<T> loops_ = ChannelLoopsFor(T());
};

int64_t FoldedWidth(const ConvolutionProblem& problem, int64_t pixels) {
  return (problem.kernel.dims.back() - 1) * problem.attr.dilation.back() + (pixels - 1) * problem.attr.strides.back() +
         1;
}

// Some neighbouring pixels of y count as the channels of one. The kernel for that holds a shifted copy for each.
template <class T>
class Folded {
 public:
  Folded(const ConvolutionProblem& problem, int64_t pixels, ScratchSpace scratch)
      : is_to_kernel_(problem.IsToKernel()), in_kernel_(OffsetsOf({problem.kernel.dims, problem.kernel.strides})) {
    ConvolutionProblem folded = problem;
    folded.attr.strides.back() *= pixels;
    folded.attr.dilation.back() = 1;
    folded.y.dims[1] *= pixels, folded.y.strides[1] = 1;
    folded.y.dims.back() /= pixels, folded.y.strides.back() *= pixels;
    ir::Dims dims = problem.kernel.dims;
    dims[0] *= pixels, dims.back() = FoldedWidth(problem, pixels);
    folded.kernel =
        View::Dense(0, {problem.kernel.dtype, dims}, ir::Joined(ir::AxisRange(2, problem.x.rank()), {1, 0}));

    ir::Dims strides = folded.kernel.strides;
    const int64_t shift = problem.outputs() * strides[0] + problem.attr.strides.back() * strides.back();
    strides.back() *= problem.attr.dilation.back();
    in_copies_ = OffsetsOf({ir::Joined({pixels}, problem.kernel.dims), ir::Joined({shift}, strides)});
    size_ = folded.kernel.size();
    kernel_ = scratch.Take(size_ * sizeof(T));
    convolve_ = PrepareDirect(folded, scratch);
    if (is_to_kernel_) return;
    unfolded_ = PrepareDirect(problem, scratch);
    in_y_ = Walk(problem.y, compiler::AxisOrder(problem.y.rank(), /*channels_last=*/true));
  }

  void operator()(const ConvolutionTensors<T>& at) const {
    T* copies = kernel_.data<T>();
    if (!is_to_kernel_) {
      std::fill_n(copies, size_, 0);
      ForEachCopy([&](int64_t original, int64_t copy) { copies[copy] = at.kernel[original]; });
    }
    convolve_({reinterpret_cast<std::byte*>(at.x), kernel_.data(), reinterpret_cast<std::byte*>(at.y)});
    if (is_to_kernel_) {
      for (const int64_t offset : in_kernel_) at.kernel[offset] = 0;
      ForEachCopy([&](int64_t original, int64_t copy) { at.kernel[original] += copies[copy]; });
    } else if (!IsFinite(at.y)) {
      // The zeros of the copies may have spread a NaN to pixels that do not read it.
      unfolded_({reinterpret_cast<std::byte*>(at.x), reinterpret_cast<std::byte*>(at.kernel),
                 reinterpret_cast<std::byte*>(at.y)});
    }
  }

 private:
  bool IsFinite(const T* y) const {
    bool is_finite = true;
#pragma omp parallel for schedule(static) reduction(&& : is_finite) if (in_y_.size() > kLeastParallelWork)
    for (int64_t first = 0; first < in_y_.size(); first += kLeastParallelWork) {
      in_y_.ForEachRun(first, std::min(kLeastParallelWork, in_y_.size() - first),
                       [&](int64_t offset, int64_t, int64_t length) {
                         is_finite = is_finite && std::isfinite(Fold(ir::Reduction::kSum, y + offset, length));
                       });
    }
    return is_finite;
  }

  template <class Visit>
  void ForEachCopy(Visit visit) const {
    for (auto copy = in_copies_.begin(); copy != in_copies_.end();) {
      for (const int64_t original : in_kernel_) visit(original, *copy++);
    }
  }

  bool is_to_kernel_;
  std::vector<int64_t> in_kernel_, in_copies_;
  int64_t size_;
  ScratchSpace kernel_;
  Convolver convolve_, unfolded_;
  Walk in_y_;
};

// By a rough count of cycles. The microkernel takes as long for one vector as for two.
int64_t PixelsToFold(const ConvolutionProblem& problem) {
  constexpr int64_t kMostPixels = 32, kToStartRow = 30, kToCopyWeight = 4;
  const int64_t lanes = LanesFor(problem.y),
                others = problem.kernel.size() / problem.outputs() / problem.kernel.dims.back();
  const auto cycles = [&](int64_t pixels) {
    const int64_t depth = others * (pixels == 1 ? problem.kernel.dims.back() : FoldedWidth(problem, pixels));
    const int64_t vectors = RoundedUp(DivideUp(pixels * problem.outputs(), lanes), 2),
                  rows = problem.y.size() / problem.outputs() / pixels;
    return rows * (vectors * depth / 2 + kToStartRow) + (pixels == 1 ? 0 : kToCopyWeight * depth * vectors * lanes);
  };
  int64_t best = 1;
  for (int64_t pixels = 2; pixels <= kMostPixels; ++pixels) {
    if (problem.y.dims.back() % pixels == 0 && cycles(pixels) < cycles(best)) best = pixels;
  }
  return best;
}

}  // namespace

Convolver PrepareScattered(const ConvolutionProblem& problem, ScratchSpace scratch) {
  const bool applies = problem.IsToInput() && problem.attr.groups == 1 && problem.inputs() <= LanesFor(problem.x) &&
                       problem.taps() > 1 && problem.x.dims[0] >= omp_get_max_threads();
  return applies ? MakeConvolver<Scattered>(problem, scratch) : nullptr;
}

Convolver PrepareFolded(const ConvolutionProblem& problem, ScratchSpace scratch) {
  const Walk line(problem.y, {problem.last_axis(), 1});
  if (problem.IsToInput() || problem.attr.groups > 1 || problem.outputs() > LanesFor(problem.y) || line.stride() != 1 ||
      line.RunFrom(0) < line.size())
    return nullptr;
  const int64_t pixels = PixelsToFold(problem);
  return pixels > 1 ? MakeConvolver<Folded>(problem, pixels, scratch) : nullptr;
}

}  // namespace weft::runtime

// A large convolution slab by slab along its first spatial axis, so that the copy with a border stays small.

#include "base/division.h"
#include "runtime/backends/cpu/convolutions/methods.h"
#include "runtime/backends/cpu/kernels/walk.h"

namespace weft::runtime {
namespace {

using compiler::View;

constexpr int kAxis = 2;

// The part of the problem that gives these rows of x's gradient, or else that has these rows of y. Its views' offsets
// count from those of the problem. Nothing if it has only padding.
std::optional<ConvolutionProblem> SlabOf(ConvolutionProblem problem, int64_t begin, int64_t end) {
  const int64_t stride = problem.attr.strides[0],
                span = problem.attr.dilation[0] * (problem.kernel.dims[kAxis] - 1) + 1;
  int64_t& padding = problem.attr.padding[0];
  int64_t x_begin = begin, x_end = end, y_begin = begin, y_end = end;
  if (problem.IsToInput()) {
    y_begin = DivideUp(std::max<int64_t>(0, begin + padding - span + 1), stride);
    y_begin = std::min(y_begin, (begin + padding) / stride);
    y_end = std::min((end - 1 + padding) / stride + 1, problem.y.dims[kAxis]);
  } else {
    x_begin = std::max<int64_t>(0, begin * stride - padding);
    x_end = std::min((end - 1) * stride - padding + span, problem.x.dims[kAxis]);
  }
  if (x_end <= x_begin || y_end <= y_begin) return std::nullopt;
  padding += x_begin - y_begin * stride;
  problem.x.offset = problem.y.offset = 0;
  problem.x = problem.x.Slice(kAxis, x_begin, x_end - x_begin);
  problem.y = problem.y.Slice(kAxis, y_begin, y_end - y_begin);
  return problem;
}

template <class T>
class Slabs {
 public:
  Slabs(const ConvolutionProblem& problem, std::vector<ConvolutionProblem> slabs, ScratchSpace scratch)
      : sums_kernels_(problem.IsToKernel()),
        in_kernel_(problem.kernel, problem.kernel.MemoryOrder()),
        addend_(scratch.Take(sums_kernels_ ? problem.kernel.size() * sizeof(T) : 0)) {
    for (ConvolutionProblem& slab : slabs) {
      if (sums_kernels_ && !slabs_.empty())
        slab.kernel = View::Dense(0, {slab.kernel.dtype, slab.kernel.dims}, slab.kernel.MemoryOrder());
      slabs_.push_back({slab.x.offset, slab.y.offset, PrepareDirectAtOnce(slab, scratch)});
    }
  }

  void operator()(const ConvolutionTensors<T>& at) const {
    const auto bytes = [](T* address) { return reinterpret_cast<std::byte*>(address); };
    T* addend = addend_.data<T>();
    for (const auto& [x, y, convolve] : slabs_) {
      const bool adds = sums_kernels_ && &convolve != &slabs_[0].convolve;
      convolve({bytes(at.x + x), bytes(adds ? addend : at.kernel), bytes(at.y + y)});
      if (!adds) continue;
      in_kernel_.ForEachRun(0, in_kernel_.size(), [&](int64_t offset, int64_t done, int64_t length) {
        for (int64_t i = 0; i < length; ++i) at.kernel[offset + i * in_kernel_.stride()] += addend[done + i];
      });
    }
  }

 private:
  struct Slab {
    int64_t x, y;  // Where it starts.
    Convolver convolve;
  };

  bool sums_kernels_;
  Walk in_kernel_;
  ScratchSpace addend_;
  std::vector<Slab> slabs_;
};

}  // namespace

Convolver PrepareDirect(const ConvolutionProblem& problem, ScratchSpace scratch) {
  constexpr int64_t kSlabBytes = 8 << 20, kLeastRows = 8;
  const View& copied = problem.IsToInput() ? problem.y : problem.x;
  const int64_t rows = (problem.IsToInput() ? problem.x : problem.y).dims[kAxis];
  const int64_t count = std::min(copied.size() * ir::SizeOf(copied.dtype) / kSlabBytes, rows / kLeastRows);
  const bool copies = problem.IsToInput() ? problem.taps() > 1 : std::ranges::max(problem.attr.padding) > 0;
  if (count < 2 || !copies) return PrepareDirectAtOnce(problem, scratch);
  std::vector<ConvolutionProblem> slabs;
  for (int64_t slab = 0; slab < count; ++slab) {
    std::optional<ConvolutionProblem> own = SlabOf(problem, rows * slab / count, rows * (slab + 1) / count);
    if (!own) return PrepareDirectAtOnce(problem, scratch);
    slabs.push_back(std::move(*own));
  }
  return MakeConvolver<Slabs>(problem, slabs, scratch);
}

}  // namespace weft::runtime

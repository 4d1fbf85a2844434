// Winograd's minimal filtering along the last axis. Six products give a tile of 7 - k outputs of a kernel of k taps:
// half the multiplications for k = 3. The other axes stay as they are, which keeps the transformed tensors small and
// the rounding errors near those of the plain sum.
//
// With the matrices of Toom and Cook, y = A' ((G kernel) * (B' x)), and the kernel's gradient is G' ((A y) * (B' x)).

#include <omp.h>

#include "runtime/backends/cpu/convolutions/bordered.h"
#include "runtime/backends/cpu/convolutions/methods.h"
#include "runtime/backends/cpu/kernels/channel_loops.h"

namespace weft::runtime {
namespace {

using compiler::View;

// The polynomials are evaluated here and at infinity. Pairs such as 2 and -1/2 keep their values closest in size.
constexpr std::array kPoints = {0.0, 1.0, -1.0, 2.0, -0.5};
constexpr int64_t kPlanes = kPoints.size() + 1;

using PlaneMatrix = std::array<std::vector<double>, kPlanes>;

PlaneMatrix MatrixA(int64_t columns) {
  PlaneMatrix matrix;
  for (size_t i = 0; i < kPoints.size(); ++i) {
    for (int64_t power = 0; power < columns; ++power) matrix[i].push_back(std::pow(kPoints[i], power));
  }
  matrix.back().resize(columns);
  matrix.back().back() = 1;
  return matrix;
}

PlaneMatrix MatrixG(int64_t taps, bool is_flipped) {
  PlaneMatrix matrix = MatrixA(taps);
  for (size_t i = 0; i < kPoints.size(); ++i) {
    for (const double other : kPoints) {
      for (double& entry : matrix[i]) entry /= other == kPoints[i] ? 1 : kPoints[i] - other;
    }
  }
  if (is_flipped) std::ranges::for_each(matrix, std::ranges::reverse);
  return matrix;
}

// Row i has the coefficients of the polynomial whose roots are all points but the i-th.
PlaneMatrix MatrixBTransposed() {
  PlaneMatrix matrix;
  for (size_t i = 0; i < matrix.size(); ++i) {
    std::vector<double>& row = matrix[i] = std::vector<double>(kPlanes);
    row[0] = 1;
    for (size_t root = 0; root < kPoints.size(); ++root) {
      for (int64_t power = kPlanes - 1; root != i && power >= 0; --power)
        row[power] = (power > 0 ? row[power - 1] : 0) - kPoints[root] * row[power];
    }
  }
  return matrix;
}

// How the last axis is cut. Under a dilation, so many tiles are interleaved in a group.
struct Tiles {
  int64_t groups, outputs, dilation;

  int64_t Covered() const { return groups * outputs * dilation; }
};

// A tensor's six transformed planes in the scratch memory, each a tensor with one position for each tile.
template <class T>
class Planes {
 public:
  Planes(Bordered tensor, const Tiles& tiles, const PlaneMatrix& matrix, ScratchSpace& scratch)
      : tensor_(std::move(tensor)), tiles_(tiles), positions_(std::ssize(matrix[0])) {
    ir::Dims dims = tensor_.view().dims;
    dims.back() = tiles.groups * tiles.dilation;
    view_ = ChannelsLast(tensor_.view().dtype, dims);
    // The planes start in different sets of the cache.
    constexpr int64_t kPage = 4096 / sizeof(T), kShift = 9 * CpuScratch::kLine / sizeof(T);
    stride_ = RoundedUp(view_.size(), kPage) + kShift;
    memory_ = scratch.Take(kPlanes * stride_ * sizeof(T));
    for (int64_t i = 0; i < kPlanes * positions_; ++i) {
      matrix_.push_back(static_cast<T>(matrix[i / positions_][i % positions_]));
      transposed_.push_back(static_cast<T>(matrix[i % kPlanes][i / kPlanes]));
    }
  }

  const View& view() const { return view_; }
  Walk batch() const { return {{kPlanes}, {stride_}}; }
  std::byte* data() const { return memory_.data(); }

  void Transform(const T* tensor) const {
    ForEachLine([&](int64_t line, T* in_line, T* in_planes) {
      tensor_.ReadLine(tensor, line, in_line);
      loops_.mix({matrix_.data(),
                  {in_line, positions_, width(), tiles_.outputs * width()},
                  {in_planes, kPlanes, stride_, width()},
                  tiles_.groups,
                  width()});
    });
  }

  // By the transposed matrix.
  void TransformBack(T* tensor, bool accumulates) const {
    ForEachLine([&](int64_t line, T* in_line, T* in_planes) {
      loops_.mix({transposed_.data(),
                  {in_planes, kPlanes, stride_, width()},
                  {in_line, positions_, width(), tiles_.outputs * width()},
                  tiles_.groups,
                  width()});
      tensor_.WriteLine(in_line, line, tensor, accumulates);
    });
  }

 private:
  int64_t width() const { return tiles_.dilation * view_.dims[1]; }

  template <class Visit>
  void ForEachLine(Visit visit) const {
    const int64_t lines = tensor_.lines();
#pragma omp parallel if (view_.size() * kPlanes >= kLeastParallelWork)
    {
      thread_local CpuScratch memory;
      T* in_line = memory.Holding<T>(tensor_.line_length());
#pragma omp for schedule(static) nowait
      for (int64_t line = 0; line < lines; ++line)
        visit(line, in_line, memory_.data<T>() + line * tiles_.groups * width());
    }
  }

  Bordered tensor_;
  Tiles tiles_;
  int64_t positions_, stride_;
  View view_;
  ScratchSpace memory_;
  std::vector<T> matrix_, transposed_;
  ChannelLoops<T> loops_ = ChannelLoopsFor(T());
};

// The gradient of x is a convolution too: of y, with the kernel flipped. So a problem has a source and a target.
struct WinogradShape {
  View source, target;
  ir::Dims padding{};
  Tiles tiles{};

  explicit WinogradShape(const ConvolutionProblem& problem) : source(problem.x), target(problem.y) {
    if (problem.IsToInput()) std::swap(source, target);
    for (size_t i = 0; i < problem.attr.padding.size(); ++i) {
      const int64_t reach = (problem.kernel.dims[i + 2] - 1) * problem.attr.dilation[i];
      padding.push_back(problem.IsToInput() ? reach - problem.attr.padding[i] : problem.attr.padding[i]);
    }
    const int64_t outputs = kPlanes + 1 - problem.kernel.dims.back(), dilation = problem.attr.dilation.back();
    tiles = {DivideUp(target.dims.back(), outputs * dilation), outputs, dilation};
  }

  int64_t TilesOfSample() const {
    return ir::ElementCount(ir::Pick(target.dims, ir::AxisRange(2, target.rank() - 1))) * tiles.groups * tiles.dilation;
  }

  // Few enough samples for their planes to stay in a cache, but enough to be worth packing the kernel for.
  int64_t SamplesAtOnce() const {
    constexpr int64_t kTilesOfThread = 384;
    int64_t samples = 1;
    while (samples < source.dims[0] &&
           (source.dims[0] % samples != 0 || samples * TilesOfSample() < kTilesOfThread * omp_get_max_threads()))
      ++samples;
    return samples;
  }

  // With room for whole tiles.
  Bordered WithBorder(const View& tensor, const ir::Dims& border) const {
    ir::Dims after = border;
    after.back() += tiles.Covered() - target.dims.back();
    return {tensor.Slice(0, 0, SamplesAtOnce()), border, after};
  }
};

template <class T>
class Winograd {
 public:
  Winograd(const ConvolutionProblem& problem, const WinogradShape& shape, ScratchSpace scratch)
      : opcode_(problem.opcode),
        shape_(shape),
        source_(shape.WithBorder(shape.source, shape.padding), shape.tiles, MatrixBTransposed(), scratch),
        target_(shape.WithBorder(shape.target, ir::Dims(shape.padding.size())), shape.tiles,
                MatrixA(shape.tiles.outputs), scratch),
        kernel_(Bordered(problem.kernel), {1, 1, 1}, MatrixG(problem.kernel.dims.back(), problem.IsToInput()),
                scratch) {
    View kernel = kernel_.view();
    if (problem.IsToInput()) {
      std::swap(kernel.dims[0], kernel.dims[1]), std::swap(kernel.strides[0], kernel.strides[1]);
      for (int axis = 2; axis < kernel.rank(); ++axis) {
        kernel_start_ += (kernel.dims[axis] - 1) * kernel.strides[axis] * int64_t{sizeof(T)};
        kernel.strides[axis] *= -1;
      }
    }
    Contraction contraction = AsContraction({problem.opcode, problem.attr, source_.view(), kernel, target_.view()});
    contraction.lhs.batch = source_.batch();
    contraction.rhs.batch = (problem.IsToKernel() ? target_ : kernel_).batch();
    contraction.result.batch = (problem.IsToKernel() ? kernel_ : target_).batch();
    contraction.shares_each_matrix = source_.view().size() > kernel.size();
    multiply_ = PrepareContraction(contraction, kernel.dtype, scratch);
  }

  void operator()(const ConvolutionTensors<T>& at) const {
    const bool is_to_kernel = opcode_ == ir::Opcode::kConvolutionToKernel;
    const auto [source, target] =
        opcode_ == ir::Opcode::kConvolutionToInput ? std::pair(at.y, at.x) : std::pair(at.x, at.y);
    if (!is_to_kernel) kernel_.Transform(at.kernel);
    for (int64_t sample = 0; sample < shape_.source.dims[0]; sample += source_.view().dims[0]) {
      source_.Transform(source + sample * shape_.source.strides[0]);
      if (is_to_kernel) {
        target_.Transform(target + sample * shape_.target.strides[0]);
        multiply_(source_.data(), target_.data(), kernel_.data(), /*is_unchanged=*/false);
        kernel_.TransformBack(at.kernel, /*accumulates=*/sample > 0);
      } else {
        multiply_(source_.data(), kernel_.data() + kernel_start_, target_.data(), /*is_unchanged=*/false);
        target_.TransformBack(target + sample * shape_.target.strides[0], /*accumulates=*/false);
      }
    }
  }

 private:
  ir::Opcode opcode_;
  WinogradShape shape_;
  Planes<T> source_, target_, kernel_;
  int64_t kernel_start_ = 0;  // In bytes.
  Multiplier multiply_;
};

// Whether the multiplications that it saves outweigh the transforms, by a rough count in multiplications.
bool Pays(const ConvolutionProblem& problem, const WinogradShape& shape) {
  constexpr int64_t kToTransformEntry = 10, kToTransformWeight = 60;
  const int64_t width = problem.kernel.dims.back(), weights = problem.kernel.size() / width;
  const int64_t tiles = shape.target.dims[0] * shape.TilesOfSample(),
                pixels = shape.target.size() / shape.target.dims[1];
  const int64_t transforms =
      kToTransformEntry * tiles * (problem.inputs() + problem.outputs()) + kToTransformWeight * weights;
  return kPlanes * (tiles * weights + transforms) < pixels * width * weights;
}

}  // namespace

Convolver PrepareWinograd(const ConvolutionProblem& problem, ScratchSpace scratch) {
  constexpr int64_t kFewestChannels = 16;
  const int64_t width = problem.kernel.dims.back();
  if (problem.attr.groups > 1 || std::ranges::max(problem.attr.strides) > 1 || width < 3 || width >= kPlanes ||
      std::min(problem.inputs(), problem.outputs()) < kFewestChannels)
    return nullptr;
  const WinogradShape shape(problem);
  if (std::ranges::min(shape.padding) < 0 || !Pays(problem, shape)) return nullptr;
  return MakeConvolver<Winograd>(problem, shape, scratch);
}

}  // namespace weft::runtime

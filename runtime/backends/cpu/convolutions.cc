// A convolution and its two transposes as contractions. Any strides will do, but channels-last ones are fast.

#include <numeric>

#include "runtime/backends/cpu/contraction.h"
#include "runtime/backends/cpu/operations.h"

namespace weft::runtime {
namespace {

using compiler::Call;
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

// A tensor [N, C, spatial...] with a border of zeros, so that no window has to skip a tap.
class Bordered {
 public:
  // `before` and `after` are per spatial axis. It `needs_copy` even without a border if it will be read past its end.
  Bordered(const View& view, Dims before, const Dims& after, bool needs_copy)
      : source_(view), view_(view), before_(std::move(before)) {
    for (size_t i = 0; i < after.size(); ++i) view_.dims[i + 2] += before_[i] + after[i];
    is_copy_ = needs_copy || view_.dims != view.dims;
    if (is_copy_)
      view_ = View::Dense(0, {view.dtype, view_.dims}, compiler::AxisOrder(view.rank(), /*channels_last=*/true));
  }

  const View& view() const { return view_; }
  size_t scratch_bytes() const {
    return is_copy_ ? RoundedUp(view_.size() * ir::SizeOf(view_.dtype), CpuScratch::kLine) + CpuScratch::kLine : 0;
  }

  // Returns the address of the border's first element.
  const std::byte* Fill(const Addresses& addresses, int64_t iteration, CpuScratch& scratch) const {
    const std::byte* source = addresses(source_, iteration);
    if (!is_copy_) return source;
    if (source_.dtype == ir::DType::kF64) {
      CopyLines(reinterpret_cast<const double*>(source), scratch.At<double>());
    } else {
      CopyLines(reinterpret_cast<const float*>(source), scratch.At<float>());
    }
    return scratch.At();
  }

 private:
  template <class T>
  void CopyLines(const T* source, T* copy) const {
    const int last = view_.rank() - 1;
    const int64_t channels = view_.dims[1], length = view_.dims[last] * channels, lines = view_.size() / length;
    const int64_t front = before_.back() * channels, inside = source_.dims[last] * channels;
    const Walk along_line(source_, {last, 1});
#pragma omp parallel for schedule(static) if (view_.size() >= kLeastParallelWork)
    for (int64_t line = 0; line < lines; ++line) {
      int64_t rest = line, offset = 0;
      bool is_border = false;
      for (int axis = last - 1; axis >= 2; rest /= view_.dims[axis--]) {
        const int64_t at = rest % view_.dims[axis] - before_[axis - 2];
        is_border |= at < 0 || at >= source_.dims[axis];
        offset += at * source_.strides[axis];
      }
      T* to = copy + line * length;
      std::fill_n(to, is_border ? length : front, 0);
      if (is_border) continue;
      const T* from = source + rest * source_.strides[0] + offset;
      along_line.ForEachRun(0, inside, [&, stride = along_line.stride()](int64_t start, int64_t done, int64_t count) {
        if (stride == 1) std::copy_n(from + start, count, to + front + done);
        for (int64_t i = 0; stride != 1 && i < count; ++i) to[front + done + i] = from[start + i * stride];
      });
      std::fill(to + front + inside, to + length, 0);
    }
  }

  View source_, view_;
  Dims before_;
  bool is_copy_;
};

// One contraction, with the element at which each of its tensors starts.
struct Phase {
  Contraction contraction;
  int64_t lhs_start = 0, rhs_start = 0, result_start = 0;
};

class ConvolutionPlanner {
 public:
  explicit ConvolutionPlanner(const Call& call)
      : attr_(call.attributes.As<ir::ConvolutionAttr>()),
        x_(compiler::ConvolutionRoles(call).x),
        kernel_(compiler::ConvolutionRoles(call).kernel),
        y_(compiler::ConvolutionRoles(call).y),
        spatial_(x_.rank() - 2),
        inputs_(kernel_.dims[1]),
        outputs_(kernel_.dims[0] / attr_.groups),
        is_depthwise_(attr_.groups > 1 && inputs_ == 1 && outputs_ == 1) {}

  Bordered BorderedInput() const { return {x_, attr_.padding, attr_.padding, is_depthwise_}; }

  Bordered BorderedOutput() const {
    Dims before, after;
    for (int i = 0; i < spatial_; ++i) {
      before.push_back(BorderBeforeOutput(i));
      after.push_back(
          std::max<int64_t>(0, (x_.dims[i + 2] - 1 + attr_.padding[i]) / attr_.strides[i] + 1 - y_.dims[i + 2]));
    }
    return {y_, before, after, is_depthwise_};
  }

  // `x` has its border, here and below.
  Phase Forward(const View& x) const {
    return {{{Groups(x.strides[1] * inputs_), WindowStarts(x), Depth(TapsIn(x), inputs_, x.strides[1])},
             {Groups(kernel_.strides[0] * outputs_), Depth(Spatial(kernel_), inputs_, kernel_.strides[1]),
              Columns(outputs_, kernel_.strides[0])},
             {Groups(y_.strides[1] * outputs_), Pixels(y_), Columns(outputs_, y_.strides[1])},
             is_depthwise_}};
  }

  Phase ToKernel(const View& x) const {
    return {{{Groups(x.strides[1] * inputs_), TapsIn(x) + OneAxis(inputs_, x.strides[1]), WindowStarts(x)},
             {Groups(y_.strides[1] * outputs_), Pixels(y_), Columns(outputs_, y_.strides[1])},
             {Groups(kernel_.strides[0] * outputs_), Spatial(kernel_) + OneAxis(inputs_, kernel_.strides[1]),
              Columns(outputs_, kernel_.strides[0])},
             is_depthwise_}};
  }

  // Input positions with the same remainders by the strides are reached by the same taps, so each set of remainders is
  // an unstrided convolution of its own. Those that no tap reaches are left out.
  std::vector<Phase> ToInput(const View& y) const {
    Dims remainders;
    for (int i = 0; i < spatial_; ++i) remainders.push_back(std::min(attr_.strides[i], x_.dims[i + 2]));
    std::vector<Phase> phases;
    for (int64_t index = 0; index < ir::ElementCount(remainders); ++index) {
      Phase phase;
      StridedAxes of_x = OneAxis(x_.dims[0], x_.strides[0]), of_y = OneAxis(y.dims[0], y.strides[0]), taps, taps_in_y;
      int64_t rest = index;
      for (int i = 0, axis = 2; i < spatial_; rest /= remainders[i++], ++axis) {
        const int64_t first = rest % remainders[i], stride = attr_.strides[i], dilation = attr_.dilation[i];
        const int64_t reach = first + attr_.padding[i], tap_step = stride / std::gcd(stride, dilation);
        int64_t tap = 0;
        while (tap < kernel_.dims[axis] && (reach - tap * dilation) % stride != 0) ++tap;
        const int64_t tap_count = CountOfParts(kernel_.dims[axis] - tap, tap_step),
                      positions = CountOfParts(x_.dims[axis] - first, stride);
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
      phase.contraction = {{Groups(y.strides[1] * outputs_), of_y, Depth(taps_in_y, outputs_, y.strides[1])},
                           {Groups(kernel_.strides[0] * outputs_), Depth(taps, outputs_, kernel_.strides[0]),
                            Columns(inputs_, kernel_.strides[1])},
                           {Groups(x_.strides[1] * inputs_), of_x, Columns(inputs_, x_.strides[1])},
                           is_depthwise_};
      if (is_depthwise_) phase.contraction.rhs.columns = OneAxis(attr_.groups, kernel_.strides[0]);
      phases.push_back(std::move(phase));
    }
    return phases;
  }

 private:
  int64_t BorderBeforeOutput(int i) const {
    return std::max<int64_t>(0, ((kernel_.dims[i + 2] - 1) * attr_.dilation[i] - attr_.padding[i]) / attr_.strides[i]);
  }

  // A depthwise convolution has its groups as its columns.
  Walk Groups(int64_t stride) const { return OneAxis(is_depthwise_ ? 1 : attr_.groups, stride); }
  Walk Columns(int64_t channels, int64_t stride) const {
    return OneAxis(is_depthwise_ ? attr_.groups : channels, stride);
  }

  // Many channels are taken in slices, each with all taps, since a kernel has a channel's taps in one cache line.
  static Walk Depth(const StridedAxes& taps, int64_t channels, int64_t stride) {
    constexpr int64_t kSlice = 64;
    const int64_t slice = channels % kSlice == 0 ? kSlice : channels;
    return OneAxis(channels / slice, slice * stride) + taps + OneAxis(slice, stride);
  }

  static StridedAxes Spatial(const View& view) {
    return {{view.dims.begin() + 2, view.dims.end()}, {view.strides.begin() + 2, view.strides.end()}};
  }
  static StridedAxes Pixels(const View& view) { return OneAxis(view.dims[0], view.strides[0]) + Spatial(view); }

  StridedAxes WindowStarts(const View& x) const {
    StridedAxes starts = OneAxis(x.dims[0], x.strides[0]);
    for (int i = 0; i < spatial_; ++i) starts.Add(y_.dims[i + 2], attr_.strides[i] * x.strides[i + 2]);
    return starts;
  }

  StridedAxes TapsIn(const View& x) const {
    StridedAxes taps;
    for (int i = 0; i < spatial_; ++i) taps.Add(kernel_.dims[i + 2], attr_.dilation[i] * x.strides[i + 2]);
    return taps;
  }

  const ir::ConvolutionAttr& attr_;
  const View &x_, &kernel_, &y_;
  int spatial_;
  int64_t inputs_, outputs_;  // The channels of one group.
  bool is_depthwise_;
};

// A nest that fills the view with zeros.
compiler::Nest Zeroing(const View& result) {
  using Kind = compiler::Node::Kind;
  const View view = result.Transpose(result.MemoryOrder());
  const auto [dims, strides] = compiler::CollapseAxes(view.dims, ir::AxisRange(0, view.rank()), {view.strides});
  const View zeros = {
      .source = View::Source::kConstant, .dtype = view.dtype, .dims = dims, .strides = Dims(dims.size())};
  return {
      dims,
      {},
      {{.kind = Kind::kRead, .dtype = view.dtype, .view = zeros, .per_row = true},
       {.kind = Kind::kWrite, .dtype = view.dtype, .arguments = {0}, .view = *view.Reshape(dims), .per_row = true}}};
}

}  // namespace

CpuOperation PrepareConvolution(const Call& call, const Addresses& addresses, CpuScratch& scratch) {
  const View& result = call.results[0];
  const ConvolutionPlanner planner(call);
  const bool is_to_input = call.opcode == ir::Opcode::kConvolutionToInput;
  const Bordered bordered = is_to_input ? planner.BorderedOutput() : planner.BorderedInput();
  scratch.Reserve(bordered.scratch_bytes());
  const std::vector<Phase> phases =
      is_to_input ? planner.ToInput(bordered.view())
                  : std::vector{call.opcode == ir::Opcode::kConvolution ? planner.Forward(bordered.view())
                                                                        : planner.ToKernel(bordered.view())};

  int64_t entries = 0;
  for (const Phase& phase : phases) {
    const auto& [batch, rows, columns] = phase.contraction.result;
    entries += batch.size() * rows.size() * columns.size();
  }
  CpuOperation clear;
  if (entries < result.size()) {
    const auto nest = std::make_shared<const compiler::Nest>(Zeroing(result));
    clear = [nest, run = PrepareNest(*nest, addresses)](int64_t iteration) { run(iteration); };
  }
  std::vector<Multiplier> multipliers;
  multipliers.reserve(phases.size());
  for (const Phase& phase : phases)
    multipliers.push_back(PrepareContraction(phase.contraction, result.dtype, scratch, bordered.scratch_bytes()));
  return [=, &call, &addresses, &scratch](int64_t iteration) {
    if (clear) clear(iteration);
    const std::byte *lhs = bordered.Fill(addresses, iteration, scratch), *rhs = addresses(call.operands[1], iteration);
    std::byte* to = addresses(call.results[0], iteration);
    const int64_t size = ir::SizeOf(call.results[0].dtype);
    for (size_t i = 0; i < phases.size(); ++i)
      multipliers[i](lhs + phases[i].lhs_start * size, rhs + phases[i].rhs_start * size,
                     to + phases[i].result_start * size, /*is_unchanged=*/false);
  };
}

}  // namespace weft::runtime

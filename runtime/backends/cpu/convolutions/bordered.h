#pragma once

#include <optional>
#include <vector>

#include "runtime/backends/cpu/kernels/operation.h"
#include "runtime/backends/cpu/kernels/walk.h"

namespace weft::runtime {

inline compiler::View ChannelsLast(ir::DType dtype, const ir::Dims& dims) {
  return compiler::View::Dense(0, {dtype, dims},
                               compiler::AxisOrder(static_cast<int>(dims.size()), /*channels_last=*/true));
}

// A tensor [N, C, spatial...] as it would be with its channels last and a border of zeros, so that no window has to
// skip a tap. A line of it runs along the last axis, with all channels.
class Bordered {
 public:
  // `before` and `after` are per spatial axis.
  Bordered(const compiler::View& tensor, ir::Dims before, const ir::Dims& after)
      : tensor_(tensor), before_(std::move(before)), along_line_(tensor, {tensor.rank() - 1, 1}) {
    ir::Dims dims = tensor.dims;
    for (size_t i = 0; i < after.size(); ++i) dims[i + 2] += before_[i] + after[i];
    view_ = ChannelsLast(tensor.dtype, dims);
  }
  explicit Bordered(const compiler::View& tensor) : Bordered(tensor, ir::Dims(tensor.rank() - 2), {}) {}

  const compiler::View& view() const { return view_; }
  bool HasBorder() const { return view_.dims != tensor_.dims; }
  int64_t line_length() const { return view_.dims.back() * view_.dims[1]; }
  int64_t lines() const { return view_.size() / line_length(); }

  // For each pixel, whether it is of the border.
  std::vector<char> MapOfBorder() const {
    const int64_t width = view_.dims.back();
    std::vector<char> map(lines() * width, 1);
    for (int64_t line = 0; line < lines(); ++line) {
      if (StartOf(line)) std::fill_n(map.begin() + line * width + before_.back(), tensor_.dims.back(), 0);
    }
    return map;
  }

  // Leaves out the border.
  template <class T>
  void WriteLine(const T* from, int64_t line, T* tensor, bool accumulates = false) const {
    const std::optional<int64_t> start = StartOf(line);
    if (!start) return;
    ForEachRun(tensor + *start, from, [&, stride = along_line_.stride()](T* there, const T* here, int64_t count) {
      if (stride == 1 && !accumulates) return void(std::copy_n(here, count, there));
      for (int64_t i = 0; i < count; ++i) there[i * stride] = accumulates ? there[i * stride] + here[i] : here[i];
    });
  }

  // On all threads.
  template <class T>
  void ReadAll(const T* tensor, T* to) const {
    const int64_t count = lines(), length = line_length();
#pragma omp parallel for schedule(static) if (count * length >= kLeastParallelWork)
    for (int64_t line = 0; line < count; ++line) ReadLine(tensor, line, to + line * length);
  }

 private:
  template <class T>
  void ReadLine(const T* tensor, int64_t line, T* to) const {
    const std::optional<int64_t> start = StartOf(line);
    std::fill_n(to, start ? front() : line_length(), 0);
    if (!start) return;
    ForEachRun(tensor + *start, to, [stride = along_line_.stride()](const T* there, T* here, int64_t count) {
      if (stride == 1) std::copy_n(there, count, here);
      for (int64_t i = 0; stride != 1 && i < count; ++i) here[i] = there[i * stride];
    });
    std::fill(to + front() + along_line_.size(), to + line_length(), 0);
  }

  int64_t front() const { return before_.back() * view_.dims[1]; }

  // In the tensor. None for a line of the border.
  std::optional<int64_t> StartOf(int64_t line) const {
    int64_t offset = 0;
    for (int axis = view_.rank() - 2; axis >= 2; line /= view_.dims[axis--]) {
      const int64_t at = line % view_.dims[axis] - before_[axis - 2];
      if (at < 0 || at >= tensor_.dims[axis]) return std::nullopt;
      offset += at * tensor_.strides[axis];
    }
    return offset + line * tensor_.strides[0];
  }

  template <class There, class Here, class Visit>
  void ForEachRun(There* in_tensor, Here* in_line, Visit visit) const {
    along_line_.ForEachRun(0, along_line_.size(), [&](int64_t offset, int64_t done, int64_t count) {
      visit(in_tensor + offset, in_line + front() + done, count);
    });
  }

  compiler::View tensor_, view_;
  ir::Dims before_;
  Walk along_line_;
};

}  // namespace weft::runtime

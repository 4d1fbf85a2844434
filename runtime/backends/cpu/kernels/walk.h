#pragma once

#include <algorithm>

#include "base/division.h"
#include "compiler/ir/view.h"

namespace weft::runtime {

// Some strided axes, as one flat index. A run is a stretch of indices whose elements are evenly spaced.
class Walk {
 public:
  Walk() = default;
  Walk(const ir::Dims& dims, const ir::Dims& strides) : size_(ir::ElementCount(dims)) {
    const auto [merged, of_views] =
        compiler::CollapseAxes(dims, ir::AxisRange(0, static_cast<int>(dims.size())), {strides});
    if (merged.empty()) return;
    dims_ = merged;
    strides_ = of_views[0];
  }
  Walk(const compiler::View& view, const ir::Axes& axes)
      : Walk(ir::Pick(view.dims, axes), ir::Pick(view.strides, axes)) {}

  int64_t size() const { return size_; }
  // Within a run.
  int64_t stride() const { return strides_.back(); }
  bool IsAdjacent() const { return stride() == 1 || size_ == 1; }

  int64_t OffsetOf(int64_t index) const {
    int64_t offset = 0;
    for (size_t axis = dims_.size() - 1; axis > 0; index /= dims_[axis--])
      offset += index % dims_[axis] * strides_[axis];
    return offset + index * strides_[0];
  }
  // The length of the run that starts at this index.
  int64_t RunFrom(int64_t index) const {
    return dims_.size() == 1 ? dims_[0] - index : dims_.back() - index % dims_.back();
  }

  // Calls `visit(offset, indices before the run, length)` for the runs of `count` indices from `first` on.
  template <class Visit>
  void ForEachRun(int64_t first, int64_t count, Visit visit) const {
    for (int64_t done = 0; done < count;) {
      const int64_t length = std::min(RunFrom(first + done), count - done);
      visit(OffsetOf(first + done), done, length);
      done += length;
    }
  }

  void ListOffsets(int64_t first, int64_t count, int64_t* offsets) const {
    ForEachRun(first, count, [&, step = stride()](int64_t offset, int64_t done, int64_t length) {
      for (int64_t i = 0; i < length; ++i) offsets[done + i] = offset + i * step;
    });
  }

 private:
  ir::Dims dims_ = {1}, strides_ = {0};
  int64_t size_ = 1;
};

// The indices [first, first + count).
struct Interval {
  int64_t first = 0, count = 0;

  int64_t end() const { return first + count; }
  // One of `parts` even shares, cut at multiples of `unit`.
  Interval Share(int64_t part, int64_t parts, int64_t unit = 1) const {
    const auto cut = [&](int64_t i) { return std::min(count, DivideUp(count, unit) * i / parts * unit); };
    return {first + cut(part), cut(part + 1) - cut(part)};
  }
  // Calls `visit(piece)` for pieces of about equal length: at most `longest`, and but for the last a multiple of
  // `unit`.
  template <class Visit>
  void ForEachPiece(int64_t longest, int64_t unit, Visit visit) const {
    for (int64_t parts = DivideUp(count, longest), part = 0; part < parts; ++part) visit(Share(part, parts, unit));
  }
};

}  // namespace weft::runtime

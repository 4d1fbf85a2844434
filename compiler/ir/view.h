#pragma once

#include <optional>

#include "compiler/ir/type.h"

namespace weft::compiler {

// How a view moves as a loop runs: by `stride` per iteration, coming back every `period` iterations if that is not 0.
struct LoopMotion {
  int64_t stride = 0;
  int period = 0, phase = 0;
  bool operator==(const LoopMotion&) const = default;
};

// Where each element of a tensor comes from. Offsets and strides count elements; an axis of size 1 has stride 0.
struct View {
  enum class Source : uint8_t {
    kMemory,    // The buffer's element at the strided position.
    kPosition,  // The strided position itself.
    kConstant,
  };

  Source source = Source::kMemory;
  ir::DType dtype = ir::DType::kF32;
  int buffer = -1;
  double constant = 0;
  int64_t offset = 0;
  LoopMotion motion{};
  ir::Dims dims{}, strides{};

  static View RowMajor(int buffer, const ir::Type& type);
  // Without gaps, and with its axes in this order, outermost first.
  static View Dense(int buffer, const ir::Type& type, const ir::Axes& order);

  bool operator==(const View&) const = default;
  int rank() const { return static_cast<int>(dims.size()); }
  int64_t size() const { return ir::ElementCount(dims); }
  bool InMemory() const { return source == Source::kMemory; }
  bool IsContiguous() const;
  bool IsDense(const ir::Axes& order) const { return Transpose(order).IsContiguous(); }
  // Its axes from the longest stride to the shortest.
  ir::Axes MemoryOrder() const;
  // Whether it can be read `count` elements at a time along `axis`, from addresses that are aligned for that.
  bool HasVectors(int axis, int64_t count) const;
  int64_t ByteOffsetAt(int64_t iteration) const;
  // The largest power of two, up to 256, that divides the byte offset in every iteration.
  int Alignment() const;

  // These mirror the IR's operations.
  View Broadcast(const ir::Dims& result_dims, const ir::Axes& axes) const;
  View Transpose(const ir::Axes& permutation) const;
  View Slice(int axis, int64_t begin, int64_t length) const;
  // None if no strides can express it.
  std::optional<View> Reshape(const ir::Dims& result_dims) const;

  // As [batch, rows, columns], the way BLAS takes it: rows or columns are adjacent in memory, and every stride is
  // meaningful, even on an axis of size 1. None if it cannot be.
  std::optional<View> AsMatrices(const ir::Axes& batch, const ir::Axes& rows, const ir::Axes& columns) const;
};

// The order of the axes [N, C, spatial...] in memory.
ir::Axes AxisOrder(int rank, bool channels_last);

// Drops axes of size 1 from `axes` and merges neighbours that every view steps through evenly. Returns what is left:
// the dims, then each view's strides.
using StridesOfViews = absl::InlinedVector<ir::Dims, 8>;
std::pair<ir::Dims, StridesOfViews> CollapseAxes(const ir::Dims& dims, const ir::Axes& axes,
                                                 const StridesOfViews& strides);

}  // namespace weft::compiler

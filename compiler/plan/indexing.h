#pragma once

#include "compiler/plan/plan.h"

namespace weft::compiler {

// A gather or scatter-add as one between a table [outer, size, inner] and its picks [outer, picks, inner], with the
// indices [outer, picks].
struct IndexingGeometry {
  int64_t outer, size, picks, inner;

  IndexingGeometry(const ir::Dims& table, const ir::Dims& indices, int axis)
      : outer(Count(table, 0, axis)),
        size(table[axis]),
        picks(Count(indices, axis, static_cast<int>(indices.size()))),
        inner(Count(table, axis + 1, static_cast<int>(table.size()))) {}

  // Whether all outer positions have the same indices, in the same memory. Only a CPU is given such a view.
  static bool SharesIndices(const View& indices, int axis) {
    const ir::Axes outer = ir::AxisRange(0, axis);
    return indices.InMemory() && indices.Transpose(ir::OtherAxes(outer, indices.rank())).IsContiguous() &&
           std::ranges::all_of(outer, [&](int other) { return indices.strides[other] == 0; });
  }

  static IndexingGeometry Of(const Call& call) {
    const View& table = call.opcode == ir::Opcode::kGather ? call.operands[0] : call.results[0];
    return {table.dims, call.operands[1].dims, call.attributes.As<ir::AxesAttr>().axes[0]};
  }

 private:
  static int64_t Count(const ir::Dims& dims, int begin, int end) {
    return ir::ElementCount(ir::Pick(dims, ir::AxisRange(begin, end)));
  }
};

}  // namespace weft::compiler

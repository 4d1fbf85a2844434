#pragma once

#include "runtime/backends/cpu/kernels/operation.h"
#include "runtime/backends/cpu/kernels/vector_math.h"
#include "runtime/backends/cpu/kernels/walk.h"

namespace weft::runtime {

// A register holds floats for the types that fit one exactly, and doubles for the rest.
constexpr bool IsWide(ir::DType dtype) {
  return dtype == ir::DType::kF64 || dtype == ir::DType::kI32 || dtype == ir::DType::kI64;
}

BlockFunction BlockFunctionOf(ir::ScalarOp op, bool is_wide);
// Converts a register to one that holds `dtype`, rounding as storing would.
BlockFunction ConversionTo(ir::DType dtype, bool from_wide);

// The indices [first, first + count) of a walk that starts `offset` elements into a view.
struct Block {
  const Walk& walk;
  int64_t offset, first, count;
};

// Returns the block's values: in `spare`, or where they already lie if they can serve as a register there.
const void* ReadBlock(const compiler::View& view, const std::byte* memory, const Block& block, void* spare);
void WriteBlock(const compiler::View& view, std::byte* memory, const Block& block, const void* values);
// to[j, i] = from[i, j], for so many lines i of entries j, in f32 or f64. The strides are those between lines.
void TransposeBlock(ir::DType dtype, const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                    int64_t lines, int64_t entries);
// Leaves out the NaNs and infinities, and returns whether there were none.
bool WriteFiniteEntries(const compiler::View& view, std::byte* memory, const Block& block, const void* values);

}  // namespace weft::runtime

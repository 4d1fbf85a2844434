#pragma once

#include "compiler/ir/view.h"
#include "runtime/backends/cpu/vector_math.h"

namespace weft::runtime {

// A nest runs one operation at a time over a block of this many elements, in registers that stay in the L1 cache.
inline constexpr int64_t kBlockSize = 512;

// A register holds floats for the types that fit one exactly, and doubles for the rest.
constexpr bool IsWide(ir::DType dtype) {
  return dtype == ir::DType::kF64 || dtype == ir::DType::kI32 || dtype == ir::DType::kI64;
}

// Calls `use` with a value of the register's type.
template <class Use>
auto WithRegisterType(bool is_wide, Use use) {
  return is_wide ? use(double{}) : use(float{});
}

BlockFunction BlockFunctionOf(ir::ScalarOp op, bool is_wide);
// Converts a register to one that holds `dtype`, rounding as storing would.
BlockFunction ConversionTo(ir::DType dtype, bool from_wide);

// Some of a view's axes, as one flat index.
class Walk {
 public:
  Walk() = default;
  Walk(const compiler::View& view, const ir::Axes& axes);

  int64_t OffsetOf(int64_t index) const {
    int64_t offset = 0;
    for (size_t axis = dims_.size() - 1; axis > 0; index /= dims_[axis--])
      offset += index % dims_[axis] * strides_[axis];
    return offset + index * strides_[0];
  }
  int64_t stride() const { return strides_.back(); }
  // How many indices from this one on are `stride()` apart.
  int64_t RunFrom(int64_t index) const {
    return dims_.size() == 1 ? dims_[0] - index : dims_.back() - index % dims_.back();
  }

 private:
  ir::Dims dims_ = {1}, strides_ = {0};
};

// The indices [first, first + count) of a walk that starts `offset` elements into a view.
struct Block {
  const Walk& walk;
  int64_t offset, first, count;
};

// Returns the block's values: in `spare`, or where they already lie if they can serve as a register there.
const void* ReadBlock(const compiler::View& view, const std::byte* memory, const Block& block, void* spare);
void WriteBlock(const compiler::View& view, std::byte* memory, const Block& block, const void* values);
// Leaves out the NaNs and infinities, and returns whether there were none.
bool WriteFiniteEntries(const compiler::View& view, std::byte* memory, const Block& block, const void* values);

}  // namespace weft::runtime

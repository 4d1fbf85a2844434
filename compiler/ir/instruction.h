#pragma once

#include <span>

#include "compiler/ir/attributes.h"

namespace weft::ir {

using ValueId = int32_t;

enum class Opcode : uint8_t {
#define WEFT_OPCODE(opcode, ...) opcode,
#include "compiler/ir/opcodes.def"
#undef WEFT_OPCODE
};

struct OpcodeInfo {
  Opcode opcode;
  std::string_view name;
  int operands;  // -1 where it depends on the attributes.
  Attributes blank;
};

std::span<const OpcodeInfo> AllOpcodes();
inline const OpcodeInfo& InfoOf(Opcode opcode) { return AllOpcodes()[static_cast<int>(opcode)]; }
constexpr bool IsView(Opcode opcode) { return opcode >= Opcode::kBroadcast && opcode <= Opcode::kSplit; }
// These multiply matrices.
constexpr bool IsProduct(Opcode opcode) { return opcode >= Opcode::kDot && opcode <= Opcode::kAttentionGradient; }
constexpr bool IsConvolution(Opcode opcode) {
  return opcode >= Opcode::kConvolution && opcode <= Opcode::kConvolutionToKernel;
}
constexpr bool IsAttention(Opcode opcode) {
  return opcode == Opcode::kAttention || opcode == Opcode::kAttentionGradient;
}
constexpr bool IsWindow(Opcode opcode) { return opcode == Opcode::kWindowReduce || opcode == Opcode::kWindowScatter; }
constexpr bool IsIndexing(Opcode opcode) { return opcode >= Opcode::kGather && opcode <= Opcode::kSortOrder; }
constexpr bool IsParallelScan(Opcode opcode) {
  return opcode == Opcode::kParallelScan || opcode == Opcode::kParallelScanGradient;
}
constexpr bool HasBody(Opcode opcode) { return opcode == Opcode::kScan || IsParallelScan(opcode); }
constexpr bool IsCollective(Opcode opcode) { return opcode >= Opcode::kAllReduce && opcode <= Opcode::kExchange; }
constexpr bool ChangesLayout(Opcode opcode) { return opcode >= Opcode::kShard && opcode <= Opcode::kAsVarying; }
constexpr bool IsComposite(Opcode opcode) { return opcode >= Opcode::kSoftmax; }

inline constexpr int kNoOrigin = -1;

using ValueIds = absl::InlinedVector<ValueId, 4>;

struct Instruction {
  Opcode opcode{};
  ValueIds operands;
  Attributes attributes;
  ValueId first_result = 0;  // Its results have consecutive ids.
  int result_count = 0;
  int origin = kNoOrigin;  // The layer it came from, by its place in the file.

  ValueId result(int index = 0) const { return first_result + index; }
  template <class Attr>
  const Attr& attr() const {
    return attributes.As<Attr>();
  }
  const Axes& axes() const { return attr<AxesAttr>().axes; }
  bool Is(Opcode other) const { return opcode == other; }
  bool Is(ScalarOp op) const { return opcode == Opcode::kElementwise && attr<ScalarAttr>().op == op; }
};

// The operation that folds one more element into a reduction, and the value that it starts from.
ScalarOp CombinerOf(Reduction kind);
double IdentityOf(Reduction kind);

// Ascending, with NaN last.
inline bool SortsBefore(double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

// The number of places that a window of `size` takes along a padded axis.
constexpr int64_t WindowCount(int64_t extent, int64_t size, int64_t stride, int64_t padding, int64_t dilation = 1) {
  const int64_t room = extent + 2 * padding - dilation * (size - 1) - 1;
  return room < 0 ? 0 : room / stride + 1;
}

}  // namespace weft::ir

#include "compiler/ir/instruction.h"

#include <limits>

namespace weft::ir {

// Most instructions have one of these two kinds. They point at static values, and so need no allocation or count.
Attributes::Attributes(NoAttr) {
  static const Variant kNone;
  variant_ = {std::shared_ptr<void>(), &kNone};
}

Attributes::Attributes(ScalarAttr scalar) {
  static const auto kAll = [] {
    std::vector<Variant> all;
    for (const ScalarOpInfo& info : AllScalarOps()) all.emplace_back(ScalarAttr{info.op});
    return all;
  }();
  variant_ = {std::shared_ptr<void>(), &kAll[static_cast<size_t>(scalar.op)]};
}

std::span<const OpcodeInfo> AllOpcodes() {
  static const std::vector<OpcodeInfo> kOpcodes = {
#define WEFT_OPCODE(opcode, name, operands, Attr) {Opcode::opcode, name, operands, Attr()},
#include "compiler/ir/opcodes.def"
#undef WEFT_OPCODE
  };
  return kOpcodes;
}

ScalarOp CombinerOf(Reduction kind) {
  if (kind == Reduction::kSum) return ScalarOp::kAdd;
  if (kind == Reduction::kProduct) return ScalarOp::kMultiply;
  return kind == Reduction::kMax ? ScalarOp::kMax : ScalarOp::kMin;
}

double IdentityOf(Reduction kind) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (kind == Reduction::kSum) return 0;
  if (kind == Reduction::kProduct) return 1;
  return kind == Reduction::kMax ? -kInfinity : kInfinity;
}

}  // namespace weft::ir

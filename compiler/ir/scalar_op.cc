#include "compiler/ir/scalar_op.h"

#include <array>

namespace weft::ir {

std::span<const ScalarOpInfo> AllScalarOps() {
  static constexpr std::array kOps = {
#define WEFT_SCALAR_OP(op, name, arity, typing, formula, ...) \
  ScalarOpInfo{ScalarOp::op, name, arity, Typing::typing, #formula},
#include "compiler/ir/scalar_ops.def"
#undef WEFT_SCALAR_OP
  };
  return kOps;
}

double Evaluate(ScalarOp op, double a, double b, double c) {
  return WithFormula<double>(op, [&](auto formula) { return formula(a, b, c); });
}

}  // namespace weft::ir

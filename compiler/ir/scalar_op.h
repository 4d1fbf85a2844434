#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "base/counter_random.h"

namespace weft::ir {

enum class ScalarOp : uint8_t {
#define WEFT_SCALAR_OP(op, ...) op,
#include "compiler/ir/scalar_ops.def"
#undef WEFT_SCALAR_OP
};

enum class Typing : uint8_t {
  kNumeric,    // Operands and result of one type.
  kFloat,      // The same, in f32 or f64.
  kPredicate,  // Operands of one type; the result is bool.
  kSelect,     // A bool, then two operands of the result's type.
  kRandom,     // i64 operands; the result is f32.
  kDeclared,   // The instruction states the result's type.
};

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;
  int arity;
  Typing typing;
  std::string_view formula;
};

std::span<const ScalarOpInfo> AllScalarOps();
inline const ScalarOpInfo& InfoOf(ScalarOp op) { return AllScalarOps()[static_cast<int>(op)]; }

#define WEFT_SCALAR_FUNCTION(name, ...) __VA_ARGS__
#include "compiler/ir/scalar_functions.def"
#undef WEFT_SCALAR_FUNCTION

// Calls `use` with a function object (T a, T b, T c) -> T that computes `op`, so that a loop inside `use` is compiled
// once per operation.
template <class T, class Use>
auto WithFormula(ScalarOp op, Use use) {
  using std::clamp, std::erf, std::exp, std::expm1, std::fabs, std::floor, std::fmod, std::log, std::log1p, std::pow;
  using std::round, std::sqrt, std::sin, std::cos, std::tan, std::asin, std::acos, std::atan;
  using std::sinh, std::cosh, std::tanh, std::asinh, std::acosh, std::atanh;
  using weft::Mix;
  // NOLINTBEGIN(misc-redundant-expression, bugprone-narrowing-conversions, bugprone-branch-clone)
  switch (op) {
#define WEFT_SCALAR_OP(op, name, arity, typing, formula, ...) \
  case ScalarOp::op:                                          \
    return use([](T a, [[maybe_unused]] T b, [[maybe_unused]] T c) { return static_cast<T>(formula); });
#include "compiler/ir/scalar_ops.def"
#undef WEFT_SCALAR_OP
  }
  // NOLINTEND(misc-redundant-expression, bugprone-narrowing-conversions, bugprone-branch-clone)
  __builtin_unreachable();
}

double Evaluate(ScalarOp op, double a, double b = 0, double c = 0);

}  // namespace weft::ir

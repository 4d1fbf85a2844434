// Entry-wise operators that compare or choose.

#include "base/spelling.h"
#include "compiler/ir/elements.h"
#include "compiler/model/layers/registry.h"

namespace weft::compiler {
namespace {

using namespace ir;

// What is compared with must be rounded as the input was, or the reference backend would find 0.1f unequal to 0.1.
Value Threshold(double constant, const LayerScope& scope) {
  return Like(scope.Input(), RoundTo(scope.dtype(), constant));
}

// Each gives 0 or 1.
Value Less(Value a, Value b) { return Cast(a < b, a.dtype()); }
Value LessEqual(Value a, Value b) { return Cast(a <= b, a.dtype()); }
Value Greater(Value a, Value b) { return Less(b, a); }
Value GreaterEqual(Value a, Value b) { return LessEqual(b, a); }
Value Same(Value a, Value b) { return Cast(Equal(a, b), a.dtype()); }
Value Different(Value a, Value b) { return 1 - Same(a, b); }
Value Both(Value a, Value b) { return Min(a, b); }
Value Either(Value a, Value b) { return Max(a, b); }

// How an operand is read before it is compared.
Value AsItIs(Value x) { return x; }
Value Truth(Value x) { return Greater(Abs(x), Like(x, 0)); }
Value Verdict(Value x) { return GreaterEqual(x, Like(x, 0.5)); }

Value Compare(Value (*relation)(Value, Value), const LayerScope& scope, Value (*read)(Value) = AsItIs) {
  const Values operands = scope.Operands();
  return relation(read(operands[0]), read(operands[1]));
}

WEFT_OPERATOR(Equal)(const auto&, LayerScope& scope) { return Compare(Same, scope); }
WEFT_OPERATOR(NotEqual)(const auto&, LayerScope& scope) { return Compare(Different, scope); }
WEFT_OPERATOR(Less)(const auto&, LayerScope& scope) { return Compare(Less, scope); }
WEFT_OPERATOR(LessEqual)(const auto&, LayerScope& scope) { return Compare(LessEqual, scope); }
WEFT_OPERATOR(Greater)(const auto&, LayerScope& scope) { return Compare(Greater, scope); }
WEFT_OPERATOR(GreaterEqual)(const auto&, LayerScope& scope) { return Compare(GreaterEqual, scope); }

WEFT_OPERATOR(EqualConstant)(const auto& params, LayerScope& scope) {
  return Same(scope.Input(), Threshold(params.constant(), scope));
}
WEFT_OPERATOR(NotEqualConstant)(const auto& params, LayerScope& scope) {
  return Different(scope.Input(), Threshold(params.constant(), scope));
}
WEFT_OPERATOR(LessConstant)(const auto& params, LayerScope& scope) {
  return Less(scope.Input(), Threshold(params.constant(), scope));
}
WEFT_OPERATOR(LessEqualConstant)(const auto& params, LayerScope& scope) {
  return LessEqual(scope.Input(), Threshold(params.constant(), scope));
}
WEFT_OPERATOR(GreaterConstant)(const auto& params, LayerScope& scope) {
  return Greater(scope.Input(), Threshold(params.constant(), scope));
}
WEFT_OPERATOR(GreaterEqualConstant)(const auto& params, LayerScope& scope) {
  return GreaterEqual(scope.Input(), Threshold(params.constant(), scope));
}

WEFT_OPERATOR(LogicalNot)(const auto&, LayerScope& scope) { return 1 - Truth(scope.Input()); }
WEFT_OPERATOR(LogicalAnd)(const auto&, LayerScope& scope) { return Compare(Both, scope, Truth); }
WEFT_OPERATOR(LogicalOr)(const auto&, LayerScope& scope) { return Compare(Either, scope, Truth); }
WEFT_OPERATOR(LogicalXor)(const auto&, LayerScope& scope) { return Compare(Different, scope, Truth); }

WEFT_OPERATOR(BooleanAccuracy)(const auto&, LayerScope& scope) { return Compare(Same, scope, Verdict); }
WEFT_OPERATOR(BooleanFalseNegative)(const auto&, LayerScope& scope) { return Compare(Less, scope, Verdict); }
WEFT_OPERATOR(BooleanFalsePositive)(const auto&, LayerScope& scope) { return Compare(Greater, scope, Verdict); }

WEFT_OPERATOR(Sign)(const auto&, LayerScope& scope) {
  const Value x = scope.Input();
  return Greater(x, Like(x, 0)) - Less(x, Like(x, 0));
}

WEFT_OPERATOR(Clamp)(const auto& params, LayerScope& scope) {
  if (!(params.min() <= params.max())) {
    throw scope.Fail(absl::StrCat("needs a min of at most its max ", params.max(), ", but it is ", params.min()));
  }
  const Value x = scope.Input(), low = Threshold(params.min(), scope), high = Threshold(params.max(), scope);
  return Select(x <= low, low, Select(x >= high, high, x));
}

WEFT_OPERATOR(Select)(const auto& params, LayerScope& scope) {
  const int wanted = 1 + (params.constant_if_true() ? 0 : 1) + (params.constant_if_false() ? 0 : 1);
  if (scope.input_count() != wanted) {
    throw scope.Fail(absl::StrCat("takes the condition and each branch that is not constant, ",
                                  Counted(wanted, "parent"), " in all, but has ", scope.input_count()));
  }
  const Values x = scope.Operands();
  const Value yes = params.constant_if_true() ? Like(x[0], params.value_if_true()) : x[1];
  const Value no = params.constant_if_false() ? Like(x[0], params.value_if_false()) : x.back();
  return Select(Abs(x[0] - Threshold(params.value(), scope)) < params.epsilon(), yes, no);
}

}  // namespace
}  // namespace weft::compiler

// Arithmetic, comparisons and casts. All numbers are floats here, so integers must stay small enough to be exact.

#include <algorithm>
#include <cmath>

#include "base/dims.h"
#include "runtime/importer/arithmetic.h"
#include "runtime/importer/attention.h"
#include "runtime/importer/operators/operators.h"
#include "runtime/importer/views.h"

namespace weft::importer {
namespace {

namespace pb = lbann_data;

// The least and the most that an integer type holds.
std::pair<double, double> LimitsOf(Type type) {
  static const std::map<Type, std::pair<double, double>> kLimits = {{Type::kBool, {0, 1}},
                                                                    {Type::kUint8, {0, 255}},
                                                                    {Type::kInt8, {-128, 127}},
                                                                    {Type::kUint16, {0, 65535}},
                                                                    {Type::kInt16, {-32768, 32767}},
                                                                    {Type::kInt32, {-0x1p31, 0x1p31 - 1}},
                                                                    {Type::kUint32, {0, 0x1p32 - 1}},
                                                                    {Type::kInt64, {-0x1p63, 0x1p63}},
                                                                    {Type::kUint64, {0, 0x1p64}}};
  return kLimits.at(type);
}

bool LiesWithin(const Value& constant, double least, double most) {
  const std::shared_ptr<const Numbers> numbers =
      constant.node->IsStored() ? constant.node->numbers : NumbersOf(constant);
  return std::ranges::all_of(*numbers, [&](double number) { return number >= least && number <= most; });
}

// Refuses a result that ONNX would have wrapped around, or that a float may not hold.
Value Exact(const Call& call, const Value& y) {
  if (IsFloating(y.type)) return y;
  const auto [least, most] = LimitsOf(y.type);
  if (y.IsConstant()) {
    if (!LiesWithin(y, least, most)) throw Refusal("overflows its integers");
    return y;
  }
  if (least > -0x1p31) throw Refusal("computes with unsigned or narrow integers, which wrap around");
  constexpr auto kExact = static_cast<double>(kMostIntegerLabels);
  for (const Value& x : call.Tensors()) {
    if (x.IsConstant() && !LiesWithin(x, -kExact, kExact)) throw Refusal("computes with integers beyond 2^24");
  }
  return y;
}

template <class Operation>
Results Logical(Call& call) {
  return Apply<Operation>(call[0], call[1]);
}

template <class Operation>
Results Bitwise(Call& call) {
  if (call[0].type != Type::kBool) throw Refusal("works on the bits of integers, which weft holds as floats");
  return Logical<Operation>(call);
}

template <Value (*kCombine)(const Value&, const Value&)>
Results Variadic(Call& call) {
  Value y = call[0];
  for (int input = 1; input < call.size(); ++input) y = kCombine(y, call[input]);
  return y;
}

Results Quotient(Call& call) {
  const Value &a = call[0], &b = call[1];
  // Taking the remainder off first leaves a quotient that rounding cannot move past an integer.
  return IsFloating(a.type) ? a / b : Apply<pb::RoundOperator>((a - Apply<pb::ModOperator>(a, b)) / b);
}

Results Remainder(Call& call) {
  const Value rest = Apply<pb::ModOperator>(call.Modulo(0, call[1]), call[1]);
  if (call.Flag("fmod")) return rest;
  return Where(Less(rest * Apply<pb::SignOperator>(call[1]), 0), rest + call[1], rest);
}

Results Power(Call& call) {
  const Value y = Pow(call[0], call[1]);
  if (IsFloating(y.type)) return y;
  return Exact(call, IsFloating(call[1].type) ? Truncate(y) : Apply<pb::RoundOperator>(y));
}

Results RoundToEven(Call& call) {
  const Value &x = call[0], away = Apply<pb::RoundOperator>(x);
  return Where(Equal(Apply<pb::AbsOperator>(away - x), 0.5), Apply<pb::RoundOperator>(x * 0.5) * 2, away);
}

Results Clip(Call& call) {
  Value y = call[0];
  if (call.HasAttribute("min") || call.Has(1)) y = Max(y, call.Has(1) ? call[1] : Scalar(y, call.Float("min")));
  if (call.HasAttribute("max") || call.Has(2)) y = Min(y, call.Has(2) ? call[2] : Scalar(y, call.Float("max")));
  return y;
}

Results IsInfinite(Call& call) {
  const bool above = call.Flag("detect_positive", true), below = call.Flag("detect_negative", true);
  if (above && below) return Equal(Apply<pb::AbsOperator>(call[0]), HUGE_VAL);
  return above || below ? Equal(call[0], above ? HUGE_VAL : -HUGE_VAL) : Less(call[0], -HUGE_VAL);
}

Value IsNan(const Value& x) { return Apply<pb::NotEqualOperator>(x, x).As(Type::kBool); }

Results Select(Call& call) {
  const Value &condition = call[0], &yes = call[1], &no = call[2];
  const bool zeroes_nan = condition.node->parents == Nodes{no.node, no.node} &&
                          condition.node->As<pb::NotEqualOperator>() != nullptr && condition.dims == no.dims &&
                          yes.size() == 1 && yes.rank() <= no.rank() && yes.node->Splat() == 0;
  if (const std::optional<Value> shares = zeroes_nan ? WithoutDeadRows(no) : std::nullopt) return *shares;
  return Where(condition, yes, no);
}

Results Casting(Call& call) {
  call.Ignore({"saturate", "round_mode"});  // For floats of 8 bits.
  return CastTo(call[0], call.size() > 1 ? call[1].type : TypeNumbered(call.Int("to")));
}

// The scale or zero point of a quantization, ready to broadcast against `x`.
Value PerChannel(const Value& factor, const Value& x, int64_t axis, int64_t block) {
  if (factor.size() == 1) return Reshape(factor, {});
  const int along = x.Axis(axis);
  if (block <= 0) return Reshape(factor, Joined({factor.size()}, Dims(x.rank() - along - 1, 1)));
  if (factor.rank() != x.rank()) throw Refusal("needs a scale for each block");
  return Take(factor, Apply<pb::FloorOperator>(Iota(x.network(), x.dims[along]) / static_cast<double>(block)), along);
}

Results Dequantize(Call& call) {
  call.Ignore({"output_dtype"});
  const int64_t axis = call.Int("axis", 1), block = call.Int("block_size", 0);
  const Value x = call[0].As(call[1].type);
  return (call.Has(2) ? x - PerChannel(call[2], x, axis, block) : x) * PerChannel(call[1], x, axis, block);
}

}  // namespace

Value CastTo(const Value& x, Type type) {
  if (type == x.type) return x;
  if (type == Type::kBool) return ApplyWith<pb::NotEqualConstantOperator>(x, 0).As(type);
  if (type == Type::kFloat16 || type == Type::kBfloat16)
    x.network().Notice("what the model computes in 16 bits is not rounded to them");
  if (IsFloating(type)) return x.As(type);
  Value y = (IsFloating(x.type) ? Truncate(x) : x).As(type);
  const auto [least, most] = LimitsOf(type);
  // A float out of range has no defined result. Models compute such ones only to discard them.
  if (IsFloating(x.type)) return y.IsConstant() ? Min(Max(y, least), most) : y;
  const bool fits = y.IsConstant()
                        ? LiesWithin(y, least, most)
                        : least <= -0x1p31 || (LimitsOf(x.type).first >= least && LimitsOf(x.type).second <= most);
  if (!fits) throw Refusal("casts to integers that may wrap around");
  return y;
}

Operators ElementwiseOperators() {
  return {
      {"Abs", Unary<pb::AbsOperator>},
      {"Acos", Unary<pb::AcosOperator>},
      {"Acosh", Unary<pb::AcoshOperator>},
      {"Asin", Unary<pb::AsinOperator>},
      {"Asinh", Unary<pb::AsinhOperator>},
      {"Atan", Unary<pb::AtanOperator>},
      {"Atanh", Unary<pb::AtanhOperator>},
      {"Ceil", Unary<pb::CeilOperator>},
      {"Cos", Unary<pb::CosOperator>},
      {"Cosh", Unary<pb::CoshOperator>},
      {"Erf", Unary<pb::ErfOperator>},
      {"Exp", Unary<pb::ExpOperator>},
      {"Expm1", Unary<pb::Expm1Operator>},
      {"Log1p", Unary<pb::Log1pOperator>},
      {"Floor", Unary<pb::FloorOperator>},
      {"Log", Unary<pb::LogOperator>},
      {"Neg", Unary<pb::NegativeOperator>},
      {"Not", Unary<pb::LogicalNotOperator>},
      {"Reciprocal", Unary<pb::ReciprocalOperator>},
      {"Sign", Unary<pb::SignOperator>},
      {"Sin", Unary<pb::SinOperator>},
      {"Sinh", Unary<pb::SinhOperator>},
      {"Sqrt", Unary<pb::SqrtOperator>},
      {"Tan", Unary<pb::TanOperator>},
      {"Tanh", Unary<pb::TanhOperator>},
      {"And", Logical<pb::LogicalAndOperator>},
      {"Or", Logical<pb::LogicalOrOperator>},
      {"Xor", Logical<pb::LogicalXorOperator>},
      {"BitwiseAnd", Bitwise<pb::LogicalAndOperator>},
      {"BitwiseOr", Bitwise<pb::LogicalOrOperator>},
      {"BitwiseXor", Bitwise<pb::LogicalXorOperator>},
      {"Add", [](Call& call) -> Results { return Exact(call, call[0] + call[1]); }},
      {"Sub", [](Call& call) -> Results { return Exact(call, call[0] - call[1]); }},
      {"Mul", [](Call& call) -> Results { return Exact(call, call[0] * call[1]); }},
      {"Div", Quotient},
      {"Mod", Remainder},
      {"Pow", Power},
      {"Max", Variadic<Max>},
      {"Min", Variadic<Min>},
      {"Sum", Variadic<operator+ >},
      {"Mean", [](Call& call) -> Results { return Variadic<operator+ >(call).values[0] / call.size(); }},
      {"Equal", [](Call& call) -> Results { return Equal(call[0], call[1]); }},
      {"Less", [](Call& call) -> Results { return Less(call[0], call[1]); }},
      {"Greater", [](Call& call) -> Results { return Less(call[1], call[0]); }},
      {"LessOrEqual", [](Call& call) -> Results { return LessEqual(call[0], call[1]); }},
      {"GreaterOrEqual", [](Call& call) -> Results { return LessEqual(call[1], call[0]); }},
      {"IsNaN", [](Call& call) -> Results { return IsNan(call[0]); }},
      {"IsInf", IsInfinite},
      {"Round", RoundToEven},
      {"Clip", Clip},
      {"Where", Select},
      {"Cast", Casting},
      {"CastLike", Casting},
      {"DequantizeLinear", Dequantize},
  };
}

}  // namespace weft::importer

#pragma once

#include "proto/schema/operators.pb.h"
#include "runtime/importer/value.h"

// Entry-wise work with NumPy's broadcasting, and reductions. Results have the type of the first operand.
namespace weft::importer {

// `operation` is the message of an operator or an entry-wise layer.
Value Apply(const proto::Message& operation, const Values& operands);

template <class Operation>
Value Apply(const std::same_as<Value> auto&... operands) {
  return Apply(Operation(), {operands...});
}

// For the operators that have a field `constant`.
template <class Operation>
Value ApplyWith(const Value& x, double constant) {
  Operation operation;
  operation.set_constant(constant);
  return Apply(operation, {x});
}

Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
inline Value operator+(const Value& a, double b) { return a + Scalar(a, b); }
inline Value operator-(const Value& a, double b) { return a - Scalar(a, b); }
inline Value operator-(double a, const Value& b) { return Scalar(b, a) - b; }
inline Value operator*(const Value& a, double b) { return a * Scalar(a, b); }
inline Value operator/(const Value& a, double b) { return a / Scalar(a, b); }
Value Max(const Value& a, const Value& b);
Value Min(const Value& a, const Value& b);
inline Value Max(const Value& a, double b) { return Max(a, Scalar(a, b)); }
inline Value Min(const Value& a, double b) { return Min(a, Scalar(a, b)); }
Value Pow(const Value& a, const Value& b);
// Rounds towards zero.
Value Truncate(const Value& x);

// These give booleans.
Value Equal(const Value& a, const Value& b);
Value Less(const Value& a, const Value& b);
Value LessEqual(const Value& a, const Value& b);
inline Value Equal(const Value& a, double b) { return Equal(a, Scalar(a, b)); }
inline Value Less(const Value& a, double b) { return Less(a, Scalar(a, b)); }
inline Value Less(double a, const Value& b) { return Less(Scalar(b, a), b); }

Value Where(const Value& condition, const Value& yes, const Value& no);

// `mode` is that of the multidim_reduction layer. The axes stay, with size 1.
Value Reduce(const std::string& mode, Value x, const Dims& axes);
inline Value Sum(const Value& x, const Dims& axes) { return Reduce("sum", x, axes); }
Value Mean(const Value& x, const Dims& axes);

}  // namespace weft::importer

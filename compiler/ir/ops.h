#pragma once

#include "compiler/ir/builder.h"

// The primitives as functions of values. A view that would change nothing returns its operand.
namespace weft::ir {

// A constant of x's type.
Value Like(Value x, double value);
// A constant with these values in row-major order.
Value Table(Builder& builder, const Type& type, std::vector<double> values);
Value Iota(Builder& builder, const Type& type, int axis);
Value BatchSize(Builder& builder, DType dtype, int rank_group = kAllRanks);

// An operand of an element-wise operation: a value, or a number. Numbers and rank-0 values take the others' dims.
class Term {
 public:
  Term(Value value) : value_(value) {}
  Term(double number) : number_(number) {}

  Value value() const { return value_; }
  Value As(const Type& type, Builder& builder) const;

 private:
  Value value_;
  double number_ = 0;
};

Value Apply(ScalarOp op, std::initializer_list<Term> terms);
Value Cast(Value x, DType dtype);
// Unlike a view, a copy can be written straight into a larger buffer.
Value Copy(Value x);

inline Value operator-(Value x) { return Apply(ScalarOp::kNegate, {x}); }
inline Value operator+(Term a, Term b) { return Apply(ScalarOp::kAdd, {a, b}); }
inline Value operator-(Term a, Term b) { return Apply(ScalarOp::kSubtract, {a, b}); }
inline Value operator*(Term a, Term b) { return Apply(ScalarOp::kMultiply, {a, b}); }
inline Value operator/(Term a, Term b) { return Apply(ScalarOp::kDivide, {a, b}); }
inline Value operator<(Term a, Term b) { return Apply(ScalarOp::kLess, {a, b}); }
inline Value operator>(Term a, Term b) { return b < a; }
inline Value operator<=(Term a, Term b) { return Apply(ScalarOp::kLessEqual, {a, b}); }
inline Value operator>=(Term a, Term b) { return b <= a; }
inline Value Equal(Term a, Term b) { return Apply(ScalarOp::kEqual, {a, b}); }
inline Value Max(Term a, Term b) { return Apply(ScalarOp::kMax, {a, b}); }
inline Value Min(Term a, Term b) { return Apply(ScalarOp::kMin, {a, b}); }
inline Value Pow(Term a, Term b) { return Apply(ScalarOp::kPow, {a, b}); }
inline Value Scale(Term a, Term b) { return Apply(ScalarOp::kScale, {a, b}); }
inline Value Abs(Value x) { return Apply(ScalarOp::kAbs, {x}); }
inline Value Floor(Value x) { return Apply(ScalarOp::kFloor, {x}); }
inline Value Sin(Value x) { return Apply(ScalarOp::kSin, {x}); }
inline Value Cos(Value x) { return Apply(ScalarOp::kCos, {x}); }
inline Value Tanh(Value x) { return Apply(ScalarOp::kTanh, {x}); }
inline Value IsFinite(Value x) { return Apply(ScalarOp::kIsFinite, {x}); }
inline Value Sqrt(Value x) { return Apply(ScalarOp::kSqrt, {x}); }
inline Value Exp(Value x) { return Apply(ScalarOp::kExp, {x}); }
inline Value Log(Value x) { return Apply(ScalarOp::kLog, {x}); }
// x, computed where it stands. Fusion would otherwise move a running sum to its end, and keep all terms until then.
inline Value Settled(Value x) { return Apply(ScalarOp::kMark, {x, 0}); }
inline Value StopGradient(Value x) { return Apply(ScalarOp::kStopGradient, {x}); }
inline Value Select(Value condition, Term yes, Term no) { return Apply(ScalarOp::kSelect, {condition, yes, no}); }
inline Value Where(Value condition, Value x) { return Select(condition, x, 0); }
// a + b, where an absent value is zero.
Value AddPresent(Value a, Value b);

Value Broadcast(Value x, const Dims& dims, const Axes& axes);
// Undoes a reduction over `reduced`: repeats x along those axes of `dims`.
Value Spread(Value x, const Dims& dims, const Axes& reduced);
Value Reshape(Value x, const Dims& dims);
// Adds an axis of size 1 in front.
Value Unsqueeze(Value x);
Value Transpose(Value x, const Axes& permutation);
Values Split(Value x, int axis, const Dims& sizes);
Value Slice(Value x, int axis, int64_t begin, int64_t end);
Value Concatenate(const Values& pieces, int axis);

Value Reduce(Reduction kind, Value x, const Axes& axes, int rank_group = kAllRanks);
inline Value Sum(Value x, const Axes& axes, int rank_group = kAllRanks) {
  return Reduce(Reduction::kSum, x, axes, rank_group);
}
inline Value SumAll(Value x) { return Sum(x, AxisRange(0, x.rank())); }

Value Dot(Value lhs, Value rhs, const DotAttr& axes);
Value Convolution(Value x, Value kernel, const ConvolutionAttr& attr);
Value ConvolutionToInput(Value dy, Value kernel, const ConvolutionAttr& attr, const Dims& input_dims);
Value ConvolutionToKernel(Value x, Value dy, const ConvolutionAttr& attr, const Dims& kernel_dims);
Value WindowReduce(Value x, const WindowAttr& window);
// table [outer..., size, inner...] and i32 indices [outer..., picks...] give [outer..., picks..., inner...]. `axis` is
// that of `size`. An index out of range gives zeros.
Value Gather(Value table, Value indices, int axis);
// The transpose: picks that collide add up, and those out of range are dropped.
Value ScatterAdd(Value picked, Value indices, int axis, int64_t size);
Value SortOrder(Value x);
Value Softmax(Value x, const Axes& axes);

// Assembles a scan whose operands are found while its body is written, in any order.
class ScanBuilder {
 public:
  ScanBuilder(Builder& outer, int64_t length, bool reverse, bool stops_early = false);

  Builder& body() { return body_; }
  // Each returns the operand as the body sees it.
  Value Carry(Value initial);
  Value Scanned(Value stack);
  Value Invariant(Value value);
  // One of the three, by the role of operand `index` in another scan.
  Value OperandLike(const ScanAttr& scan, int index, Value operand);

  // Takes the next value of each carry, in the order they were made, and the values to stack. Returns the scan's
  // results.
  Values Finish(const Values& next, const Values& stacked);

 private:
  struct Operands {
    Values outer, inner;
    absl::flat_hash_map<ValueId, Value> inner_of;
    Value Add(Value operand, Value parameter);
  };

  Builder& outer_;
  Builder body_;
  int64_t length_;
  bool reverse_, stops_early_;
  Operands carried_, scanned_, invariant_;
};

}  // namespace weft::ir

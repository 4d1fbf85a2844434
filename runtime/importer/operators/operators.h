#pragma once

#include "runtime/importer/arithmetic.h"
#include "runtime/importer/call.h"

// ONNX's operators, in layers.
namespace weft::importer {

// Null if weft lacks it.
Operator FindOperator(const std::string& type);

Operators ElementwiseOperators();
Operators ActivationOperators();
Operators ShapeOperators();
Operators IndexingOperators();
Operators ReductionOperators();
Operators ProductOperators();
Operators WindowOperators();
Operators NormalizationOperators();
Operators RecurrentOperators();
Operators ControlOperators();
Operators ResizingOperators();
Operators SignalOperators();
Operators TransformerOperators();
Operators RandomOperators();

// What several families share.

template <class Operation>
Results Unary(Call& call) {
  return Apply<Operation>(call[0]);
}

Value CastTo(const Value& x, Type type);
// Counts negative indices from the end.
Value Wrapped(const Value& indices, int64_t size);
// Entry i along the axis is entry `indices[i]` of `x`, for each place along the other axes.
Value TakeAlong(const Value& x, const Value& indices, int axis);
Value LogSoftmax(const Value& x, int axis);
// For layers that take one image or series: applies `layer` to each that a sample has along axis 0, in the dims of
// the other axes.
Value ForEachItem(const Value& x, absl::FunctionRef<const Node*(const Node*)> layer);

}  // namespace weft::importer

#pragma once

#include "runtime/importer/value.h"

// Moving entries about. Axes are in range.
namespace weft::importer {

Value Reshape(const Value& x, const Dims& dims);
Value Unsqueeze(const Value& x, int axis);
Value Squeeze(const Value& x, int axis);
// Adds axes of size 1 in front.
Value WithRank(const Value& x, int rank);
Value Transpose(const Value& x, const Dims& order);
Value MoveAxis(const Value& x, int from, int to);

// The dims that both broadcast to, as in NumPy.
Dims Broadcast(const Dims& a, const Dims& b);
// Repeats `x` to fill the dims, which have its rank, for samples that lie as `batch` says.
Value Tile(const Value& x, const Dims& dims, const std::optional<Batch>& batch);
// Broadcasts, and takes a new axis of the batch's size for the batch.
Value Expand(const Value& x, const Dims& dims);

Values Split(const Value& x, int axis, const Dims& sizes);
Value Slice(const Value& x, int axis, int64_t begin, int64_t end);
Value Concatenate(const Values& pieces, int axis);
// Along a new axis.
Value Stack(const Values& pieces, int axis);
Values Unstack(const Value& x, int axis);

// Replaces the axis by those of the indices. An index out of range gives zeros, or in an embedding NaN.
Value Take(const Value& x, const Value& indices, int axis);
Value Reverse(const Value& x, int axis);
// Each entry is the one at that position in the flattened batch, or 0 for -1. Each must stay within its sample.
Value Pick(const Value& x, const Dims& positions, const Dims& dims);

// `mode` is that of the pad layer. A negative count removes entries.
Value Pad(Value x, const Dims& before, const Dims& after, const std::string& mode = "constant", double value = 0);

}  // namespace weft::importer

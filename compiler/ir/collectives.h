#pragma once

#include <absl/functional/function_ref.h>

#include "compiler/ir/ops.h"

// The collectives and the changes of layout, as functions of values. `Opcode` says what each gives.
namespace weft::ir {

Value AllReduce(Value x, const AllReduceAttr& attr = {});
// `length` is that of the result's axis 0. `sizes` has each rank's, unless the shorter side's dim is symbolic.
Value AllGather(Value x, int64_t length, const Dims& sizes = {});
Value ReduceScatter(Value x, int64_t length, const Dims& sizes = {});
Value BroadcastFrom(Value x, int root);
Value ReduceTo(Value x, int root);
Value Mix(Value x, const MixAttr& matrix);
Value AllToAll(Value x, const Dims& dims, const AllToAllAttr& counts = {});
// Applies a collective that works entry by entry to several values of one element type, laid end to end.
Values InOneMessage(const Values& values, absl::FunctionRef<Value(Value)> collective);

Value Shard(Value x, const ShardAttr& attr);
// `part` is `kBatch`, for the rows of a gathered mini-batch that came from this rank, or the axis's `BlockOf`.
Value OwnPart(Value x, int axis, int64_t part);
Value AsPartial(Value x);
Value AsVarying(Value x);

// Marks, by value, what has no batch axis and is each rank's own: the given parameters, the results of collectives,
// statistics over a group of ranks, and what follows from those without passing through the samples.
std::vector<bool> FindVarying(const ir::Function& function, const std::vector<bool>& varying_parameters);

}  // namespace weft::ir

#pragma once

#include <absl/functional/function_ref.h>

#include "compiler/ir/ops.h"

// The collectives and the changes of layout, as functions of values. `Opcode` says what each gives.
namespace weft::ir {

Value AllReduce(Value x, const AllReduceAttr& attr = {});
// `length` is that of the result's axis 0.
Value AllGather(Value x, int64_t length, const BlocksAttr& blocks = {});
Value ReduceScatter(Value x, int64_t length, const BlocksAttr& blocks = {});
Value BroadcastFrom(Value x, int root);
Value ReduceTo(Value x, int root);
Value Mix(Value x, const MixAttr& matrix);

// What goes to another rank, or comes from it.
struct Parcel {
  int rank;
  Value value;
};
// One all-to-all among so many ranks, unless this one neither sends nor receives. Both lists are in the order of the
// ranks. Each of `incoming` gives the type of what is awaited, and is replaced by that.
void Swap(const std::vector<Parcel>& outgoing, std::vector<Parcel>& incoming, int ranks);
// Applies a collective that works entry by entry to several values of one element type, laid end to end.
Values InOneMessage(const Values& values, absl::FunctionRef<Value(Value)> collective);

Value Shard(Value x, const ShardAttr& attr);
Value OwnRows(Value x);
Value AsPartial(Value x);
Value AsVarying(Value x);

// Marks, by value, what has no batch axis and is each rank's own: the given parameters, the results of collectives,
// statistics over a group of ranks, and what follows from those without passing through the samples.
std::vector<bool> FindVarying(const ir::Function& function, const std::vector<bool>& varying_parameters);

}  // namespace weft::ir

#include "compiler/ir/collectives.h"

#include <numeric>

namespace weft::ir {
namespace {

Value Keeping(Opcode opcode, Value x, Attributes attributes = {}) {
  return x.builder().Emit(opcode, {x}, std::move(attributes))[0];
}

Value Resizing(Opcode opcode, Value x, int64_t length, Attributes attributes) {
  Type type = x.type();
  type.dims.at(0) = length;
  return x.builder().Emit(opcode, {x}, std::move(attributes), type)[0];
}

}  // namespace

Value AllReduce(Value x, const AllReduceAttr& attr) { return Keeping(Opcode::kAllReduce, x, attr); }

Value AllGather(Value x, int64_t length, const BlocksAttr& blocks) {
  return Resizing(Opcode::kAllGather, x, length, blocks);
}

Value ReduceScatter(Value x, int64_t length, const BlocksAttr& blocks) {
  return Resizing(Opcode::kReduceScatter, x, length, blocks);
}

Value BroadcastFrom(Value x, int root) { return Keeping(Opcode::kBroadcastFrom, x, RootAttr{root}); }
Value ReduceTo(Value x, int root) { return Keeping(Opcode::kReduceTo, x, RootAttr{root}); }
Value Mix(Value x, const MixAttr& matrix) { return Keeping(Opcode::kMix, x, matrix); }

void Swap(const std::vector<Parcel>& outgoing, std::vector<Parcel>& incoming, int ranks) {
  AllToAllAttr counts = {Dims(ranks), Dims(ranks)};
  Values message;
  for (const auto& [rank, value] : outgoing) {
    const int64_t count = ElementCount(value.dims());
    if (count > 0) message.push_back(Reshape(Copy(value), {count}));
    counts.sent[rank] += count;
  }
  std::vector<Value*> awaited;
  Dims sizes;
  for (auto& [rank, value] : incoming) {
    const int64_t count = ElementCount(value.dims());
    if (count > 0) awaited.push_back(&value), sizes.push_back(count);
    counts.received[rank] += count;
  }
  if (message.empty() && awaited.empty()) return;
  if (message.empty()) message = {awaited[0]->builder().Constant({awaited[0]->dtype(), {0}}, 0)};
  const Value arrived =
      Resizing(Opcode::kAllToAll, Concatenate(message, 0), std::reduce(sizes.begin(), sizes.end()), counts);
  const Values pieces = awaited.empty() ? Values() : Split(arrived, 0, sizes);
  for (size_t i = 0; i < awaited.size(); ++i) *awaited[i] = Reshape(pieces[i], awaited[i]->dims());
}

Values InOneMessage(const Values& values, absl::FunctionRef<Value(Value)> collective) {
  Values flat;
  Dims sizes;
  for (const Value value : values) {
    sizes.push_back(ElementCount(value.dims()));
    flat.push_back(Reshape(value, {sizes.back()}));
  }
  Values pieces = Split(collective(Concatenate(flat, 0)), 0, sizes);
  for (size_t i = 0; i < values.size(); ++i) pieces[i] = Reshape(pieces[i], values[i].dims());
  return pieces;
}

Value Shard(Value x, const ShardAttr& attr) { return Keeping(Opcode::kShard, x, attr); }
Value OwnRows(Value x) { return Keeping(Opcode::kOwnRows, x); }
Value AsPartial(Value x) { return Keeping(Opcode::kAsPartial, x); }
Value AsVarying(Value x) { return Keeping(Opcode::kAsVarying, x); }

}  // namespace weft::ir

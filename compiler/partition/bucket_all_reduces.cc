#include <algorithm>
#include <map>

#include "compiler/ir/collectives.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;
using Bucket = std::vector<const Instruction*>;

bool IsPlainSum(const Function& function, const Instruction& instruction) {
  return instruction.Is(Opcode::kAllReduce) && instruction.attr<AllReduceAttr>() == AllReduceAttr{} &&
         !ShardedAxis(function.type(instruction.result()).dims);
}

// In the order in which their operands are computed.
Bucket FinalAllReduces(const Function& function) {
  std::vector<bool> feeds_collective(function.size());
  Bucket found;
  for (int position = function.size() - 1; position >= 0; --position) {
    const Instruction& instruction = function[position];
    if (IsPlainSum(function, instruction) && !feeds_collective[position]) found.push_back(&instruction);
    if (!feeds_collective[position] && !IsCollective(instruction.opcode) && !HasBody(instruction.opcode)) continue;
    for (const ValueId operand : instruction.operands) feeds_collective[function.position(operand)] = true;
  }
  std::ranges::sort(found, {}, [](const Instruction* all_reduce) { return all_reduce->operands[0]; });
  return found;
}

void EmitBucket(const Bucket& bucket, Rewriter& rewriter) {
  Values addends;
  for (const Instruction* member : bucket) addends.push_back(rewriter[member->operands[0]]);
  const Values sums = InOneMessage(addends, [](Value all) { return AllReduce(all); });
  for (size_t i = 0; i < bucket.size(); ++i) rewriter.Map(*bucket[i], {sums[i]});
}

}  // namespace

Function BucketAllReduces(const Function& function, int64_t bucket_bytes) {
  if (!function.Has(Opcode::kAllReduce)) return function;
  std::vector<Bucket> buckets;
  std::map<DType, std::pair<size_t /*bucket*/, int64_t /*bytes*/>> open;
  std::vector<ValueId> sums;
  for (const Instruction* all_reduce : FinalAllReduces(function)) {
    const Type& type = function.type(all_reduce->result());
    const auto [entry, is_new] = open.try_emplace(type.dtype, buckets.size(), 0);
    if (is_new) buckets.emplace_back();
    buckets[entry->second.first].push_back(all_reduce);
    entry->second.second += type.bytes();
    if (entry->second.second >= bucket_bytes) open.erase(entry);
    sums.push_back(all_reduce->result());
  }
  const auto ready_at = [&](const Bucket& bucket) { return function.position(bucket.back()->operands[0]); };
  std::ranges::sort(buckets, {}, ready_at);

  const std::vector<bool> waits = Dependents(function, sums);
  Builder builder;
  Rewriter rewriter(function, builder);
  auto next = buckets.begin();
  for (int position = 0; position < function.size(); ++position) {
    if (!waits[position]) rewriter.Copy(function[position]);
    for (; next != buckets.end() && ready_at(*next) == position; ++next) EmitBucket(*next, rewriter);
  }
  for (int position = 0; position < function.size(); ++position) {
    if (waits[position] && !function[position].Is(Opcode::kAllReduce)) rewriter.Copy(function[position]);
  }
  return builder.Finish(rewriter.Results());
}

}  // namespace weft::compiler

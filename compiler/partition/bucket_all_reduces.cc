#include <algorithm>
#include <map>

#include "compiler/partition/layout_writer.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;
using Bucket = std::vector<const Instruction*>;

// The mesh axes over which the instruction sums a value without samples, if that is all that it does.
Axes SummedAxes(const Function& function, const Instruction& instruction, const Mesh& mesh) {
  if (!instruction.Is(Opcode::kReshard) || BatchAxis(function.type(instruction.result()).dims)) return {};
  const Layout &from = function.layout(instruction.operands[0]), &to = function.layout(instruction.result());
  Axes summed;
  for (int axis = 0; axis < mesh.AxisCount(); ++axis) {
    if (from[axis] == to[axis]) continue;
    if (!from[axis].Is(Distribution::kPartial) || to[axis].IsSharded()) return {};
    summed.push_back(axis);
  }
  return summed;
}

// In the order in which their operands are computed.
Bucket FinalAllReduces(const Function& function, const Mesh& mesh) {
  std::vector<bool> feeds_collective(function.size());
  Bucket found;
  for (int position = function.size() - 1; position >= 0; --position) {
    const Instruction& instruction = function[position];
    if (!feeds_collective[position] && !SummedAxes(function, instruction, mesh).empty()) found.push_back(&instruction);
    const bool communicates = IsCollective(instruction.opcode) || instruction.Is(Opcode::kReshard);
    if (!feeds_collective[position] && !communicates && !HasBody(instruction.opcode)) continue;
    for (const ValueId operand : instruction.operands) feeds_collective[function.position(operand)] = true;
  }
  std::ranges::sort(found, {}, [](const Instruction* all_reduce) { return all_reduce->operands[0]; });
  return found;
}

}  // namespace

Function BucketAllReduces(const Function& function, const Mesh& mesh, int64_t bucket_bytes) {
  if (!function.Has(Opcode::kReshard)) return function;
  std::vector<Bucket> buckets;
  std::map<std::pair<DType, Axes>, std::pair<size_t /*bucket*/, int64_t /*bytes*/>> open;
  std::vector<ValueId> sums;
  for (const Instruction* all_reduce : FinalAllReduces(function, mesh)) {
    const Type& type = function.type(all_reduce->result());
    const auto [entry, is_new] =
        open.try_emplace({type.dtype, SummedAxes(function, *all_reduce, mesh)}, buckets.size(), 0);
    if (is_new) buckets.emplace_back();
    buckets[entry->second.first].push_back(all_reduce);
    entry->second.second += type.bytes();
    if (entry->second.second >= bucket_bytes) open.erase(entry);
    sums.push_back(all_reduce->result());
  }
  const auto ready_at = [&](const Bucket& bucket) { return function.position(bucket.back()->operands[0]); };
  std::ranges::sort(buckets, {}, ready_at);

  const std::vector<bool> waits = Dependents(function, sums);
  LayoutWriter writer(function);
  auto next = buckets.begin();
  for (int position = 0; position < function.size(); ++position) {
    if (!waits[position]) writer.Copy(function[position]);
    for (; next != buckets.end() && ready_at(*next) == position; ++next) writer.CopyAsOne(*next);
  }
  for (int position = 0; position < function.size(); ++position) {
    if (waits[position] && writer[function[position].result()] < 0) writer.Copy(function[position]);
  }
  return writer.Finish();
}

}  // namespace weft::compiler

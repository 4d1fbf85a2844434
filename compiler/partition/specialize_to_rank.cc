#include <algorithm>

#include "compiler/ir/collectives.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;

class Specializer {
 public:
  Specializer(const Mesh& mesh, int64_t batch_size) : mesh_(mesh), batch_size_(batch_size) {}

  Values Specialize(const Instruction& instruction, Rewriter& rewriter) const {
    const Function& function = rewriter.source();
    Builder& builder = rewriter.target();
    Values operands = rewriter.Operands(instruction);
    if (instruction.Is(Opcode::kScan)) {
      ScanAttr scan = instruction.attr<ScanAttr>();
      scan.body = std::make_shared<const Function>(SpecializeToRank(*scan.body, mesh_, batch_size_));
      return builder.Emit(Opcode::kScan, operands, scan);
    }
    if (IsCollective(instruction.opcode)) return {OwnRole(function, instruction, operands[0])};
    Type type = function.type(instruction.result());
    if (instruction.Is(Opcode::kBatchSize))
      return {builder.Constant(type, static_cast<double>(SamplesInGroup(instruction.attr<GroupAttr>().rank_group)))};
    const std::optional<int> axis = ShardedAxis(type.dims);
    const bool is_samples = axis && type.dims[*axis] == kBatch;
    const int64_t count = axis ? CountOf(type.dims[*axis]) : 0, start = mesh_.BlockStart(count);
    if (axis) type.dims[*axis] = mesh_.ShareOf(count);
    if (instruction.Is(Opcode::kOwnPart)) return {Slice(operands[0], *axis, start, start + type.dims[*axis])};
    if (ChangesLayout(instruction.opcode)) return operands;
    Values results = builder.Emit(instruction.opcode, operands, instruction.attributes, type);
    if (instruction.Is(Opcode::kIota) && instruction.axes()[0] == axis)
      results[0] = is_samples ? results[0] * mesh_.ranks + mesh_.rank : results[0] + static_cast<double>(start);
    return results;
  }

 private:
  int64_t CountOf(int64_t symbolic) const { return symbolic == kBatch ? batch_size_ : WholeOf(symbolic); }

  int64_t SamplesInGroup(int rank_group) const {
    const int size = GroupSize(mesh_, rank_group), first = mesh_.rank / size * size;
    return mesh_.BlockStart(batch_size_, std::min(first + size, mesh_.ranks)) - mesh_.BlockStart(batch_size_, first);
  }

  Value OwnRole(const Function& function, const Instruction& collective, Value x) const {
    if (collective.Is(Opcode::kMix)) return OwnRow(collective.attr<MixAttr>(), x);
    if (mesh_.ranks == 1) return x;
    if (collective.Is(Opcode::kAllToAll))
      return Reshard(x, function.type(collective.operands[0]).dims, function.type(collective.result()).dims);
    if (const auto* blocks = collective.attributes.Find<BlocksAttr>()) {
      const bool gathers = collective.Is(Opcode::kAllGather);
      const int64_t whole = function.type(gathers ? collective.result() : collective.operands[0]).dims[0];
      const Dims sizes = blocks->sizes.empty() ? BlockSizes(whole, mesh_.ranks) : blocks->sizes;
      return gathers ? AllGather(x, whole, sizes) : ReduceScatter(x, sizes[mesh_.rank], sizes);
    }
    const Value result = x.builder().Emit(collective.opcode, {x}, collective.attributes)[0];
    // The libraries leave the result alone on the other ranks.
    const bool is_left_out = collective.Is(Opcode::kReduceTo) && collective.attr<RootAttr>().root != mesh_.rank;
    return is_left_out ? Like(result, 0) : result;
  }

  // Each piece travels with the axis that becomes whole in front, so that the pieces arrive in their places.
  Value Reshard(Value x, const Dims& from, Dims to) const {
    const int joined = *ShardedAxis(from), cut = *ShardedAxis(to);
    const Axes order = AxisFirst(joined, x.rank());
    to[cut] = mesh_.ShareOf(from[cut]);
    AllToAllAttr counts;
    Values flat;
    for (const Value piece : Split(x, cut, BlockSizes(from[cut], mesh_.ranks))) {
      counts.sent.push_back(ElementCount(piece.dims()));
      flat.push_back(Reshape(Copy(Transpose(piece, order)), {counts.sent.back()}));
    }
    for (const int64_t size : BlockSizes(to[joined], mesh_.ranks))
      counts.received.push_back(ElementCount(to) / to[joined] * size);
    return Transpose(Reshape(AllToAll(Concatenate(flat, 0), {ElementCount(to)}, counts), Pick(to, order)),
                     InversePermutation(order));
  }

  // The sum is ordinary arithmetic, so that it fuses with what follows, and has the same order in every run.
  Value OwnRow(const MixAttr& matrix, Value x) const {
    const auto& [receivers, senders, weights] = matrix;
    ExchangeAttr exchange;
    for (size_t i = 0; i < weights.size(); ++i) {
      if (receivers[i] == senders[i]) continue;
      if (receivers[i] == mesh_.rank) exchange.sources.push_back(senders[i]);
      if (senders[i] == mesh_.rank) exchange.destinations.push_back(receivers[i]);
    }
    const bool communicates = !exchange.sources.empty() || !exchange.destinations.empty();
    const Value received = communicates ? x.builder().Emit(Opcode::kExchange, {x}, exchange)[0] : Value();
    const Values pieces = exchange.sources.empty() ? Values() : Split(received, 0, Dims(exchange.sources.size(), 1));
    Value sum;
    for (size_t i = 0, piece = 0; i < weights.size(); ++i) {
      if (receivers[i] != mesh_.rank) continue;
      sum = AddPresent(sum, weights[i] * (senders[i] == mesh_.rank ? x : Reshape(pieces[piece++], x.dims())));
    }
    return sum ? sum : Like(x, 0);
  }

  const Mesh& mesh_;
  int64_t batch_size_;
};

}  // namespace

Values SpecializeInstruction(const Instruction& instruction, Rewriter& rewriter, const Mesh& mesh, int64_t batch_size) {
  return Specializer(mesh, batch_size).Specialize(instruction, rewriter);
}

Function SpecializeToRank(const Function& function, const Mesh& mesh, int64_t batch_size) {
  return Rewrite(function, [&](const Instruction& instruction, Rewriter& rewriter) -> std::optional<Values> {
    return SpecializeInstruction(instruction, rewriter, mesh, batch_size);
  });
}

}  // namespace weft::compiler

#include <algorithm>

#include "compiler/ir/collectives.h"
#include "compiler/partition/layout_writer.h"
#include "compiler/partition/passes.h"
#include "compiler/partition/reshard.h"
#include "compiler/partition/specializer.h"

namespace weft::compiler {
namespace {

using namespace ir;

// For each entry of a block, its place in the whole in row-major order.
Value PlacesInWhole(Builder& builder, DType dtype, const Block& block) {
  const Type type = {dtype, {block.size.begin(), block.size.end()}};
  Value places;
  int64_t stride = 1;
  for (int axis = type.rank() - 1; axis >= 0; stride *= block.whole[axis--]) {
    const Value along = Iota(builder, type, axis) + static_cast<double>(block.start[axis]);
    places = AddPresent(places, along * static_cast<double>(stride));
  }
  return places;
}

}  // namespace

Tiling Specializer::TilingOf(ValueId value) const { return {mesh_, WholeDims(value), LayoutOf(function_, value)}; }

Type Specializer::LocalType(ValueId value) const {
  return {function_.type(value).dtype, mesh_.ranks == 1 ? WholeDims(value) : TilingOf(value).LocalDims()};
}

CutTensor Specializer::CutTensorOf(ValueId value) const {
  return {rewriter_[value], LocalType(value), WholeDims(value), LayoutOf(function_, value)};
}

Values Specializer::Specialize(const Instruction& instruction) {
  Builder& builder = rewriter_.target();
  Values operands = rewriter_.Operands(instruction);
  if (instruction.Is(Opcode::kScan)) {
    ScanAttr scan = instruction.attr<ScanAttr>();
    scan.body = std::make_shared<const Function>(SpecializeToRank(*scan.body, mesh_, batch_size_));
    return builder.Emit(Opcode::kScan, operands, scan);
  }
  if (IsCollective(instruction.opcode)) return {OwnRole(instruction, operands[0])};
  if (instruction.Is(Opcode::kReshard)) return OwnReshard(instruction, operands);
  if (instruction.Is(Opcode::kOwnRows)) {
    const Interval rows = TilingOf(instruction.result()).own()[0];
    return {Slice(operands[0], 0, rows.begin, rows.end)};
  }
  if (ChangesLayout(instruction.opcode)) return operands;
  if (instruction.Is(Opcode::kBatchSize)) {
    const int64_t samples = mesh_.ShareOfGroup(batch_size_, GroupSize(mesh_, instruction.attr<GroupAttr>().rank_group));
    return {builder.Constant(function_.type(instruction.result()), static_cast<double>(samples))};
  }
  if (mesh_.ranks > 1) return OwnWork(instruction, std::move(operands));
  return builder.Emit(instruction.opcode, operands, instruction.attributes, LocalType(instruction.result()));
}

Values Specializer::OwnWork(const Instruction& instruction, Values operands) {
  Builder& builder = rewriter_.target();
  const ValueId result = instruction.result();
  const Type type = LocalType(result);
  if (instruction.Is(Opcode::kIota)) return {Positions(instruction)};
  if (IsParallelScan(instruction.opcode)) return OwnParallelScan(instruction, std::move(operands));
  const auto is_cut = [&](ValueId value) { return function_.layout(value).CutsSamples(function_.type(value).dims); };
  if (is_cut(result) || std::ranges::any_of(instruction.operands, is_cut)) {
    // In this shape they fuse with the random numbers that they are for.
    if (instruction.Is(Opcode::kReshape) && function_.type(instruction.operands[0]).rank() == 1 &&
        function_.definition(instruction.operands[0]).Is(Opcode::kIota) && !BatchAxis(function_.type(result).dims))
      return {Reshape(PlacesInWhole(builder, type.dtype, TilingOf(result).BlockOf(mesh_.rank)), type.dims)};
    if (!halos_) halos_.emplace(function_, users_, builder, mesh_);
    if (auto results = halos_->Specialize(instruction, [&](ValueId value) { return CutTensorOf(value); }))
      return std::move(*results);
    // Each block of heads draws a dropout mask of its own.
    if (const auto* attention = instruction.attributes.Find<AttentionAttr>();
        attention != nullptr && attention->keep < 1) {
      Value& seed = operands[attention->OperandCount() - 2];
      seed = seed + 0x1p24 * mesh_.rank;
    }
  }
  Values results = builder.Emit(instruction.opcode, operands, instruction.attributes, type);
  if (instruction.Is(Opcode::kReduce)) results[0] = Completed(instruction, results[0]);
  return results;
}

// Its messages depend on which operands are zero and which results are read. The ranks must agree on that, even where
// one's blocks are empty, so idle copies keep both as they are in the whole function.
Values Specializer::OwnParallelScan(const Instruction& scan, Values operands) const {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].splat() && !function_.splat(scan.operands[i])) operands[i] = Copy(operands[i]);
  }
  const Values results = rewriter_.target().Emit(scan.opcode, operands, scan.attributes);
  for (int i = 0; i < scan.result_count; ++i) {
    if (!users_[scan.result(i)].empty()) Copy(results[i]);
  }
  return results;
}

Values Specializer::OwnReshard(const Instruction& reshard, const Values& operands) const {
  const Layout from = LayoutOf(function_, reshard.operands[0]), to = LayoutOf(function_, reshard.result());
  if (operands.size() == 1) return {Reshard(operands[0], WholeDims(reshard.result()), from, to, mesh_)};
  const AllReduceAttr sum = {.groups = mesh_.GroupsAlong(AxesToSum(from, to, mesh_))};
  return InOneMessage(operands, [&](Value all) { return AllReduce(all, sum); });
}

// Along one axis only, so that adding a block's start to them is little work.
Value Specializer::Positions(const Instruction& iota) const {
  Builder& builder = rewriter_.target();
  const int axis = iota.axes()[0];
  const Type type = LocalType(iota.result()), line = {type.dtype, {type.dims[axis]}};
  Placements cuts = LayoutOf(function_, iota.result()).For(mesh_.AxisCount());
  for (Placement& cut : cuts) cut = cut.Cuts(axis) ? Placement{cut.kind, 0, cut.extent, cut.inner} : Placement();
  const Block block = Tiling(mesh_, {WholeDims(iota.result())[axis]}, Layout(cuts)).BlockOf(mesh_.rank);
  if (function_.type(iota.result()).dims[axis] != kBatch) {
    if (!Layout(cuts).IsSharded()) return Iota(builder, type, axis);
    return Broadcast(Reshape(PlacesInWhole(builder, type.dtype, block), line.dims), type.dims, {axis});
  }
  if (Layout(cuts) == Placement::Cut(0))
    return Iota(builder, type, axis) * mesh_.ranks + mesh_.FirstSampleOf(mesh_.rank);
  const std::vector<int64_t> positions = mesh_.PositionsOfRows(batch_size_);
  const auto first = positions.begin() + block.start[0];
  return Broadcast(Table(builder, line, {first, first + block.size[0]}), type.dims, {axis});
}

// A sum over all ranks stays partial until it is needed. Any other reduction meets those of its group at once.
Value Specializer::Completed(const Instruction& reduce, Value local) const {
  const auto& attr = reduce.attr<ReduceAttr>();
  const int group_size = GroupSize(mesh_, attr.rank_group);
  const Layout from = LayoutOf(function_, reduce.operands[0]), to = LayoutOf(function_, reduce.result());
  Axes along = AxisRange(0, mesh_.AxisCount());
  EraseIf(along, [&](int axis) {
    return !from[axis].IsSharded() || to[axis].IsSharded() || to[axis].Is(Distribution::kPartial);
  });
  if (along.empty() || group_size == 1) return local;
  Dims groups = mesh_.GroupsAlong(along);
  if (group_size < mesh_.ranks) groups.resize(mesh_.ranks);
  for (int64_t rank = 0; rank < std::ssize(groups); ++rank) groups[rank] += rank / group_size * mesh_.ranks;
  return AllReduce(local, {attr.kind, groups});
}

Value Specializer::OwnRole(const Instruction& collective, Value x) const {
  if (collective.Is(Opcode::kMix)) return OwnRow(collective.attr<MixAttr>(), x);
  if (mesh_.ranks == 1) return x;
  if (const auto* given = collective.attributes.Find<BlocksAttr>()) {
    BlocksAttr blocks = *given;
    for (int rank = 0; given->sizes.empty() && rank < mesh_.ranks; ++rank)
      blocks.sizes.push_back(mesh_.ShareOf(batch_size_, rank));
    return x.builder().Emit(collective.opcode, {x}, blocks, LocalType(collective.result()))[0];
  }
  const Value result =
      x.builder().Emit(collective.opcode, {x}, collective.attributes, LocalType(collective.result()))[0];
  // The libraries leave the result alone on the other ranks.
  const bool is_left_out = collective.Is(Opcode::kReduceTo) && collective.attr<RootAttr>().root != mesh_.rank;
  return is_left_out ? Like(result, 0) : result;
}

// The sum is ordinary arithmetic, so that it fuses with what follows, and has the same order in every run.
Value Specializer::OwnRow(const MixAttr& matrix, Value x) const {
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

Function SpecializeToRank(const Function& function, const Mesh& mesh, int64_t batch_size) {
  std::optional<Specializer> specializer;
  return Rewrite(function, [&](const Instruction& instruction, Rewriter& rewriter) -> std::optional<Values> {
    if (!specializer) specializer.emplace(rewriter, mesh, batch_size);
    return specializer->Specialize(instruction);
  });
}

}  // namespace weft::compiler

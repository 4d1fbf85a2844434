#include <algorithm>
#include <numeric>

#include "compiler/partition/choose_layouts.h"
#include "compiler/partition/layout_writer.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;
using Supply = LayoutChoices::Supply;

// Writes the function anew, with a reshard wherever an operand has another layout than its user needs.
class ShardingWriter {
 public:
  ShardingWriter(const Function& function, const LayoutChoices& choices, int mesh_axes)
      : function_(function), choices_(choices), mesh_axes_(mesh_axes), writer_(function) {
    for (const Instruction& instruction : function.instructions()) {
      if (instruction.Is(Opcode::kShard))
        largest_weights_ = std::max(largest_weights_, function.type(instruction.result()).bytes());
    }
  }

  Function Write(const std::vector<Layout>& of_results) {
    for (int position = 0; position < function_.size(); ++position) {
      origin_ = function_[position].origin;
      Translate(position);
    }
    origin_ = kNoOrigin;
    std::vector<ValueId> results = function_.results();
    for (size_t i = 0; i < results.size(); ++i) results[i] = In(of_results[i], results[i]);
    return writer_.Finish(std::move(results));
  }

 private:
  struct Gathered {
    ValueId written = -1;
    int64_t gathered_before = 0;  // The bytes of all gathers up to its last use.
  };

  void Translate(int position) {
    const Instruction& instruction = function_[position];
    if (instruction.Is(Opcode::kScan)) return TranslateScan(position);
    const ValueId result = instruction.result();
    if (choices_.SupplyOf(result) != Supply::kStored) return;
    if (instruction.Is(Opcode::kParameter)) {
      writer_[result] = writer_.Emit(instruction, {}, choices_[result]);
    } else if (instruction.Is(Opcode::kShard)) {
      writer_[result] = In(choices_[result], instruction.operands[0]);
    } else {
      const ValueId first = Emit(instruction, choices_.DivisionsAt(position));
      for (int i = 0; i < instruction.result_count; ++i)
        writer_[result + i] = writer_.Reshard(first + i, choices_[result + i], origin_);
    }
  }

  void TranslateScan(int position) {
    Instruction instruction = function_[position];
    ScanAttr scan = instruction.attr<ScanAttr>();
    const LayoutChoices& inner = choices_.OfBody(position);
    ValueIds operands;
    for (int i = 0; i < std::ssize(instruction.operands); ++i) {
      const Layout& inside = inner[scan.body->parameters()[i]];
      operands.push_back(
          In(LayoutChoices::Stacked(inside, mesh_axes_, scan.IsScanned(i) ? 1 : 0), instruction.operands[i]));
    }
    std::vector<Layout> outside, inside;
    for (int i = 0; i < instruction.result_count; ++i) {
      outside.push_back(choices_[instruction.result(i)]);
      inside.push_back(LayoutChoices::Stacked(outside[i], mesh_axes_, i < scan.carried ? 0 : -1));
    }
    scan.body = std::make_shared<const Function>(ShardingWriter(*scan.body, inner, mesh_axes_).Write(inside));
    instruction.attributes = scan;
    const ValueId first = writer_.Emit(instruction, operands, outside);
    for (int i = 0; i < instruction.result_count; ++i) writer_[instruction.result(i)] = first + i;
  }

  ValueId Emit(const Instruction& instruction, const Placements& divisions) {
    const AxisLabels labels(function_, instruction);
    ValueIds operands;
    for (int i = 0; i < std::ssize(instruction.operands); ++i)
      operands.push_back(In(labels.LayoutOf(i, divisions), instruction.operands[i]));
    absl::InlinedVector<Layout, 1> layouts = {labels.LayoutOf(AxisLabels::kResults, divisions)};
    for (int i = 1; i < instruction.result_count; ++i) layouts.push_back(choices_[instruction.result(i)]);
    return writer_.Emit(instruction, operands, layouts);
  }

  ValueId In(const Layout& layout, ValueId value) {
    const Instruction& source = function_.definition(value);
    const auto remade = [&] { return Emit(source, choices_.DivisionsToGive(source, layout)); };
    if (choices_.SupplyOf(value) == Supply::kGathered)
      return Resharded(source.Is(Opcode::kShard) ? Gather(source) : remade(), layout);
    if (choices_.SupplyOf(value) == Supply::kStored && choices_[value] == layout) return writer_[value];
    std::optional<ValueId> holder;  // A copy that has all that is needed.
    for (const ValueId copy : copies_[value]) {
      const Layout& held = writer_.written().layout(copy);
      if (held == layout) return copy;
      const auto holds = [&](int axis) { return held[axis] == layout[axis] || !held[axis].IsSharded(); };
      if (std::ranges::all_of(AxisRange(0, mesh_axes_), holds)) holder = copy;
    }
    const ValueId from = choices_.SupplyOf(value) == Supply::kRemade ? remade() : holder.value_or(writer_[value]);
    const ValueId copy = Resharded(from, layout);
    return copies_[value].emplace_back(copy);
  }

  // Cuts that have no common boxes are exchanged by way of whole samples.
  ValueId Resharded(ValueId written, const Layout& layout) {
    const Dims& dims = writer_.written().type(written).dims;
    if (!Tiling::Exists(dims, Joined(writer_.written().layout(written).For(mesh_axes_), layout.For(mesh_axes_))))
      written = writer_.Reshard(written, Layout::DataParallel(dims), origin_);
    return writer_.Reshard(written, layout, origin_);
  }

  // Gathered weights serve again only while less than the largest of them has been gathered since.
  ValueId Gather(const Instruction& shard) {
    const ValueId weights = shard.operands[0], result = shard.result();
    if (!gathered_.contains(result) || gathered_bytes_ - gathered_[result].gathered_before >= largest_weights_) {
      const ValueId whole = Resharded(In(choices_[weights], weights), choices_[result]);
      gathered_[result].written = whole;
      gathered_bytes_ += function_.type(result).bytes();
    }
    gathered_[result].gathered_before = gathered_bytes_;
    return gathered_[result].written;
  }

  const Function& function_;
  const LayoutChoices& choices_;
  int mesh_axes_;
  LayoutWriter writer_;
  int origin_ = kNoOrigin;
  absl::flat_hash_map<ValueId, ValueIds> copies_;  // In other layouts.
  absl::flat_hash_map<ValueId, Gathered> gathered_;
  int64_t gathered_bytes_ = 0, largest_weights_ = 0;
};

int RanksInStep(const Function& function, const Mesh& mesh) {
  int ranks = function.HasAny(IsCollective) || function.Has(Opcode::kAsVarying) ? 1 : mesh.ranks;
  for (const Instruction& instruction : function.instructions()) {
    if (const auto* reduce = instruction.attributes.Find<ReduceAttr>())
      ranks = std::gcd(ranks, GroupSize(mesh, reduce->rank_group));
    if (const auto* scan = instruction.attributes.Find<ScanAttr>())
      ranks = std::gcd(ranks, RanksInStep(*scan->body, mesh));
  }
  return ranks;
}

std::vector<Layout> CutsOf(const std::vector<Variable>& variables) {
  std::vector<Layout> layouts;
  layouts.reserve(variables.size());
  for (const Variable& variable : variables)
    layouts.push_back(variable.HasOwnCuts() ? variable.layout : Layout::DataParallel(variable.type.dims));
  return layouts;
}

}  // namespace

Function PropagateShards(const Program& program, const Mesh& mesh) {
  if (mesh.ranks == 1 || !program.IsSplit()) return program.function;
  std::vector<bool> varying;
  varying.reserve(program.reads.size());
  for (const Variable& read : program.reads) varying.push_back(read.layout.Has(Distribution::kVarying));
  const bool has_replicas = std::ranges::count(varying, true) > 0;
  LayoutContext context = {mesh, program.hints, has_replicas ? 1 : RanksInStep(program.function, mesh)};
  const LayoutChoices choices(program.function, CutsOf(program.reads), varying, context);
  return ShardingWriter(program.function, choices, mesh.AxisCount()).Write(CutsOf(program.writes));
}

}  // namespace weft::compiler

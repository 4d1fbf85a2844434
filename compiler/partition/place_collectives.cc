#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/check.h"
#include "compiler/partition/layout_writer.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;
using enum Distribution;

bool GivesAllRanksTheSame(const Instruction& collective) {
  if (collective.Is(Opcode::kAllReduce)) return collective.attr<AllReduceAttr>().groups.empty();
  return collective.Is(Opcode::kAllGather) || collective.Is(Opcode::kBroadcastFrom);
}

// Places the collectives of one function, or of one scan body. It keeps the cuts that values have, and decides what
// they are along the other mesh axes.
class Placer {
 public:
  Placer(const Function& function, const std::vector<Layout>& parameters, const Mesh& mesh)
      : function_(function), mesh_(mesh), users_(UsersOf(function)), writer_(function) {
    size_t parameter = 0;
    for (const Instruction& instruction : function.instructions()) {
      origin_ = instruction.origin;
      if (instruction.Is(Opcode::kParameter)) {
        Define(instruction, {}, {Filled(instruction.result(), parameters[parameter++])});
      } else if (instruction.Is(Opcode::kScan)) {
        PlaceScan(instruction);
      } else if (instruction.Is(Opcode::kAsVarying)) {
        const ValueId x = instruction.operands[0];
        Check(Held(x).Has(kPartial) || addends_.contains(x) || function_.splat(x) == 0,
              "only a sum over samples has an addend on each rank");
        Define(instruction, {addends_.contains(x) ? addends_[x] : writer_[x]}, {kVarying});
      } else {
        Place(instruction);
      }
    }
  }

  const Layout& OfResult(size_t index) { return Held(function_.results()[index]); }

  // Makes the first results partial sums where they are wanted as such, and only there. The others stay as they are.
  Function Finish(const std::vector<Layout>& wanted) {
    std::vector<ValueId> results = function_.results();
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i].Has(kPartial)) Resolve(results[i]);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      Placements placements = Held(results[i]).For(mesh_.AxisCount());
      for (int axis = 0; i < wanted.size() && axis < mesh_.AxisCount(); ++axis) {
        Check(!placements[axis].Is(kVarying) || wanted[i][axis].Is(kVarying), "a result differs between ranks");
        if (wanted[i][axis].Is(kPartial) != placements[axis].Is(kPartial))
          placements[axis] = {placements[axis].Is(kPartial) ? kReplicated : kPartial};
      }
      results[i] = writer_.Reshard(writer_[results[i]], Layout(placements), origin_);
    }
    return writer_.Finish(std::move(results));
  }

 private:
  const Layout& Held(ValueId value) { return writer_.written().layout(writer_[value]); }

  // The value's own cuts, and along the other mesh axes what `kind_along` says.
  Layout Filled(ValueId value, absl::FunctionRef<Distribution(int)> kind_along) const {
    Placements placements = LayoutOf(function_, value).For(mesh_.AxisCount());
    for (int axis = 0; axis < mesh_.AxisCount(); ++axis) {
      if (!placements[axis].IsSharded()) placements[axis].kind = kind_along(axis);
    }
    return Layout(placements);
  }
  Layout Filled(ValueId value, const Layout& like) const {
    return Filled(value, [&](int axis) { return like[axis].IsSharded() ? kReplicated : like[axis].kind; });
  }

  // A partial value that some user needs whole is summed at once, so that it is summed only once.
  void Define(const Instruction& instruction, const ValueIds& operands, const std::vector<Layout>& layouts) {
    const ValueId first = writer_.Emit(instruction, operands, layouts);
    const auto is_linear = [&](int user) { return user == function_.size() || IsLinear(function_[user]); };
    for (int i = 0; i < instruction.result_count; ++i) {
      writer_[instruction.result(i)] = first + i;
      if (!std::ranges::all_of(users_[instruction.result(i)], is_linear)) Resolve(instruction.result(i));
    }
  }

  void Resolve(ValueId value) {
    if (!Held(value).Has(kPartial)) return;
    const Layout whole =
        Filled(value, [&](int axis) { return Held(value)[axis].Is(kVarying) ? kVarying : kReplicated; });
    addends_[value] = writer_[value];
    writer_[value] = writer_.Reshard(writer_[value], whole, origin_);
  }

  // Whether an instruction commutes with the sum over ranks, or has its own use for the addends.
  bool IsLinear(const Instruction& instruction) const {
    if (instruction.Is(Opcode::kReshard) || instruction.Is(Opcode::kAsVarying)) return true;
    if (instruction.Is(ScalarOp::kMultiply))
      return function_.splat(instruction.operands[0]) || function_.splat(instruction.operands[1]);
    if (const auto* reduce = instruction.attributes.Find<ReduceAttr>())
      return reduce->kind == Reduction::kSum && reduce->rank_group == kAllRanks;
    return (IsView(instruction.opcode) && !instruction.Is(Opcode::kBroadcast)) ||
           instruction.Is(Opcode::kConcatenate) || instruction.Is(ScalarOp::kAdd) ||
           instruction.Is(ScalarOp::kSubtract) || instruction.Is(ScalarOp::kNegate);
  }

  // Whether the operands, but for constants that do no harm, are partial sums along the same mesh axes.
  bool AreAddends(const Instruction& instruction) {
    std::optional<Layout> common;
    return std::ranges::all_of(instruction.operands, [&](ValueId operand) {
      const std::optional<double> number = function_.splat(operand);
      if (number == 0 || (number && instruction.Is(ScalarOp::kMultiply))) return true;
      if (!common) common = Held(operand);
      return Held(operand) == common;
    });
  }

  void Place(const Instruction& instruction) {
    if (!AreAddends(instruction)) {
      for (const ValueId operand : instruction.operands) Resolve(operand);
    }
    std::vector<Layout> layouts;
    layouts.reserve(instruction.result_count);
    for (int i = 0; i < instruction.result_count; ++i)
      layouts.push_back(Filled(instruction.result(i), [&](int axis) { return KindAlong(axis, instruction, i); }));
    Define(instruction, writer_.Operands(instruction), layouts);
  }

  // Of a result that the mesh axis does not cut.
  Distribution KindAlong(int axis, const Instruction& instruction, int result) {
    const auto any_operand_is = [&](Distribution kind) {
      return std::ranges::any_of(instruction.operands, [&](ValueId operand) { return Held(operand)[axis].Is(kind); });
    };
    const auto over_group = [&](int rank_group) {
      return mesh_.IsWithin(axis, GroupSize(mesh_, rank_group)) ? kReplicated : kVarying;
    };
    if (IsCollective(instruction.opcode)) return GivesAllRanksTheSame(instruction) ? kReplicated : kVarying;
    // Each rank pulls back its own steps, so the sum over time is part of the sum over samples.
    if (IsParallelScan(instruction.opcode)) return result + 1 == instruction.result_count ? kReplicated : kPartial;
    if (instruction.Is(Opcode::kAsPartial)) return kPartial;
    if (instruction.Is(Opcode::kBatchSize)) return over_group(instruction.attr<GroupAttr>().rank_group);
    if (any_operand_is(kSharded)) {
      const auto* reduce = instruction.attributes.Find<ReduceAttr>();
      // Such a reduction ends in an allreduce of its own.
      if (reduce != nullptr && (reduce->kind != Reduction::kSum || GroupSize(mesh_, reduce->rank_group) < mesh_.ranks))
        return over_group(reduce->rank_group);
      return instruction.Is(Opcode::kReshard) ? kReplicated : kPartial;
    }
    if (any_operand_is(kPartial)) return kPartial;
    return any_operand_is(kVarying) ? kVarying : kReplicated;
  }

  // A sum that starts at zero may stay partial through all steps. Assume so, and retract where the body disagrees.
  void PlaceScan(Instruction instruction) {
    ScanAttr scan = instruction.attr<ScanAttr>();
    std::vector<Layout> parameters;
    for (const ValueId operand : instruction.operands) {
      const bool may_accumulate = std::ssize(parameters) < scan.carried && function_.splat(operand) == 0;
      parameters.push_back(may_accumulate ? Filled(operand, Layout(kPartial)) : Held(operand));
    }
    std::optional<Placer> body;
    for (bool retracted = true; retracted;) {
      body.emplace(*scan.body, parameters, mesh_);
      retracted = false;
      for (int i = 0; i < scan.carried; ++i) {
        const Layout next = Filled(instruction.operands[i], [&](int axis) {
          const Placement assumed = parameters[i][axis], found = body->OfResult(i)[axis];
          return assumed.Is(kPartial) || found.Is(kVarying) ? found.kind : assumed.kind;
        });
        retracted = std::exchange(parameters[i], next) != next || retracted;
      }
    }
    parameters.resize(scan.carried);
    const auto placed = std::make_shared<const Function>(body->Finish(parameters));
    for (int i = scan.carried; i < instruction.result_count; ++i)
      parameters.push_back(Filled(instruction.result(i), placed->layout(placed->results()[i])));
    scan.body = placed;
    instruction.attributes = scan;
    Define(instruction, writer_.Operands(instruction), parameters);
  }

  const Function& function_;
  const Mesh& mesh_;
  Users users_;
  LayoutWriter writer_;
  int origin_ = kNoOrigin;
  absl::flat_hash_map<ValueId, ValueId> addends_;  // Of the values that have been summed.
};

std::vector<Layout> LayoutsOf(const std::vector<Variable>& variables) {
  std::vector<Layout> layouts;
  layouts.reserve(variables.size());
  for (const Variable& variable : variables) layouts.push_back(variable.layout);
  return layouts;
}

}  // namespace

Function PlaceCollectives(const Program& program, const Mesh& mesh) {
  if (mesh.ranks == 1) return program.function;
  return Placer(program.function, LayoutsOf(program.reads), mesh).Finish(LayoutsOf(program.writes));
}

}  // namespace weft::compiler

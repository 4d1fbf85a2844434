#include <algorithm>

#include "base/check.h"
#include "base/division.h"
#include "compiler/ir/collectives.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/passes.h"

namespace weft::compiler {
namespace {

using namespace ir;
using enum Distribution;
using Distributions = std::vector<Distribution>;

bool IsSharded(const Type& type) { return ShardedAxis(type.dims).has_value(); }
Distribution Whole(const Type& type) { return IsSharded(type) ? kSharded : kReplicated; }

bool GivesAllRanksTheSame(const Instruction& collective) {
  if (collective.Is(Opcode::kAllReduce)) return collective.attr<AllReduceAttr>().groups.empty();
  return collective.Is(Opcode::kAllGather) || collective.Is(Opcode::kBroadcastFrom);
}

// Places the collectives of one function, or of one scan body.
class Placer {
 public:
  Placer(const Function& function, const Distributions& parameters, const Mesh& mesh)
      : function_(function),
        mesh_(mesh),
        users_(UsersOf(function)),
        rewriter_(function, builder_),
        distribution_(function.value_count()) {
    size_t parameter = 0;
    for (const Instruction& instruction : function.instructions()) {
      builder_.set_origin(instruction.origin);
      if (instruction.Is(Opcode::kParameter)) {
        Define(instruction.result(), builder_.Parameter(function.type(instruction.result())), parameters[parameter++]);
      } else if (instruction.Is(Opcode::kScan)) {
        PlaceScan(instruction);
      } else if (IsParallelScan(instruction.opcode)) {
        PlaceParallelScan(instruction);
      } else if (IsCollective(instruction.opcode)) {
        PlaceCollective(instruction);
      } else if (ChangesLayout(instruction.opcode)) {
        ChangeLayout(instruction);
      } else {
        Place(instruction);
      }
    }
  }

  Distribution OfResult(size_t index) const { return distribution_[function_.results()[index]]; }

  // Brings the first results to the given distributions; the others stay as they are.
  Function Finish(const Distributions& wanted) {
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] != kPartial) Resolve(function_.results()[i]);
    }
    Values results = rewriter_.Results();
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (OfResult(i) == wanted[i] || (OfResult(i) == kReplicated && wanted[i] == kVarying)) continue;
      Check(OfResult(i) == kReplicated && wanted[i] == kPartial, "a result differs between ranks");
      results[i] = results[i] / mesh_.ranks;
    }
    return builder_.Finish(results);
  }

 private:
  void Assign(ValueId id, Value value, Distribution distribution) {
    rewriter_[id] = value;
    distribution_[id] = distribution;
    builder_.SetLayout(value, {distribution});
  }

  // A partial value that some user needs whole is summed at once, so that it is summed only once.
  void Define(ValueId id, Value value, Distribution distribution) {
    Assign(id, value, distribution);
    const auto is_linear = [&](int user) { return user == function_.size() || IsLinear(function_[user]); };
    if (!std::ranges::all_of(users_[id], is_linear)) Resolve(id);
  }

  void Resolve(ValueId id) {
    if (distribution_[id] != kPartial) return;
    addends_[id] = rewriter_[id];
    Assign(id, AllReduce(rewriter_[id]), kReplicated);
  }

  // Whether an instruction commutes with the sum over ranks, or has its own use for the addends.
  bool IsLinear(const Instruction& instruction) const {
    if (instruction.Is(Opcode::kOwnPart) || instruction.Is(Opcode::kAsVarying)) return true;
    if (instruction.Is(Opcode::kScan) || IsSharded(function_.type(instruction.result()))) return false;
    if (instruction.Is(ScalarOp::kMultiply)) {
      return function_.splat(instruction.operands[0]) || function_.splat(instruction.operands[1]);
    }
    return IsView(instruction.opcode) || instruction.Is(Opcode::kConcatenate) || instruction.Is(ScalarOp::kAdd) ||
           instruction.Is(ScalarOp::kSubtract) || instruction.Is(ScalarOp::kNegate) ||
           (instruction.Is(Opcode::kReduce) && instruction.attr<ReduceAttr>().kind == Reduction::kSum);
  }

  bool AnyOperandIs(Distribution distribution, const Instruction& instruction) const {
    return std::ranges::any_of(instruction.operands, [&](ValueId id) { return distribution_[id] == distribution; });
  }

  bool IsWithinGroup(int rank_group) const { return GroupSize(mesh_, rank_group) < mesh_.ranks; }

  void Place(const Instruction& instruction) {
    const auto is_addend = [&](ValueId id) {
      return distribution_[id] == kPartial || function_.splat(id) == 0 ||
             (instruction.Is(ScalarOp::kMultiply) && function_.splat(id));
    };
    if (!std::ranges::all_of(instruction.operands, is_addend)) {
      for (const ValueId operand : instruction.operands) Resolve(operand);
    }
    Values results = rewriter_.Clone(instruction, rewriter_.Operands(instruction));
    Distribution distribution = kReplicated;
    if (IsSharded(results[0].type())) {
      distribution = kSharded;
    } else if (AnyOperandIs(kSharded, instruction)) {  // The samples or the blocks were reduced.
      distribution = kPartial;
      if (const auto* reduce = instruction.attributes.Find<ReduceAttr>()) {
        if (reduce->kind != Reduction::kSum) {
          Check(!IsWithinGroup(reduce->rank_group), "only a sum can run over a group of ranks");
          results[0] = AllReduce(results[0], {reduce->kind});
          distribution = kReplicated;
        } else if (IsWithinGroup(reduce->rank_group)) {
          results[0] = SumWithinGroup(results[0], GroupSize(mesh_, reduce->rank_group));
          distribution = kVarying;
        }
      }
    } else if (AnyOperandIs(kPartial, instruction)) {
      distribution = kPartial;
    } else if (AnyOperandIs(kVarying, instruction) ||
               (instruction.Is(Opcode::kBatchSize) && IsWithinGroup(instruction.attr<GroupAttr>().rank_group))) {
      distribution = kVarying;
    }
    for (int i = 0; i < instruction.result_count; ++i) Define(instruction.result(i), results[i], distribution);
  }

  void PlaceCollective(const Instruction& instruction) {
    Resolve(instruction.operands[0]);
    const Value result = rewriter_.Clone(instruction, rewriter_.Operands(instruction))[0];
    const bool is_known_by_type = IsSharded(result.type()) || GivesAllRanksTheSame(instruction);
    Define(instruction.result(), result, is_known_by_type ? Whole(result.type()) : kVarying);
  }

  void ChangeLayout(const Instruction& instruction) {
    const ValueId x = instruction.operands[0], result = instruction.result();
    if (instruction.Is(Opcode::kAsPartial)) {
      Resolve(x);
      return Define(result, AsPartial(rewriter_[x]), kPartial);
    }
    if (instruction.Is(Opcode::kAsVarying)) {
      Check(distribution_[x] == kPartial || addends_.contains(x) || function_.splat(x) == 0,
            "only a sum over samples has an addend on each rank");
      return Define(result, AsVarying(addends_.contains(x) ? addends_[x] : rewriter_[x]), kVarying);
    }
    Check(instruction.Is(Opcode::kOwnPart), "shards were not propagated");
    const Dims& dims = function_.type(result).dims;
    const int axis = *ShardedAxis(dims);
    if (distribution_[x] != kPartial) return Define(result, OwnPart(rewriter_[x], axis, dims[axis]), kSharded);
    const Axes order = AxisFirst(axis, static_cast<int>(dims.size()));
    Define(result, Transpose(ReduceScatter(Transpose(rewriter_[x], order), dims[axis]), InversePermutation(order)),
           kSharded);
  }

  // Statistics are small, so all groups share one allreduce, each in a row of its own.
  Value SumWithinGroup(Value local, int group_size) const {
    if (group_size == 1) return local;
    const Value row = Unsqueeze(local);
    Values rows(DivideUp(mesh_.ranks, group_size), Like(row, 0));
    const int group = mesh_.rank / group_size;
    rows[group] = row;
    return Reshape(Slice(AllReduce(Concatenate(rows, 0)), 0, group, group + 1), local.dims());
  }

  void PlaceScan(const Instruction& instruction) {
    ScanAttr scan = instruction.attr<ScanAttr>();
    // A sum that starts at zero may stay partial through all steps. Assume so, and retract where the body disagrees.
    Distributions parameters;
    for (const ValueId operand : instruction.operands) {
      const bool may_accumulate = std::ssize(parameters) < scan.carried && function_.splat(operand) == 0;
      parameters.push_back(may_accumulate && distribution_[operand] == kReplicated ? kPartial : distribution_[operand]);
    }
    std::optional<Placer> body;
    for (bool retracted = true; retracted;) {
      body.emplace(*scan.body, parameters, mesh_);
      retracted = false;
      for (int i = 0; i < scan.carried; ++i) {
        const Distribution next = body->OfResult(i);
        if (next == parameters[i] || (parameters[i] != kPartial && next != kVarying)) continue;
        parameters[i] = next;
        retracted = true;
      }
    }
    scan.body = std::make_shared<const Function>(body->Finish({parameters.begin(), parameters.begin() + scan.carried}));
    const Values results = builder_.Emit(Opcode::kScan, rewriter_.Operands(instruction), scan);
    for (int i = 0; i < instruction.result_count; ++i) Define(instruction.result(i), results[i], body->OfResult(i));
  }

  // Each rank pulls back its own steps, so the sum over time is part of the sum over samples.
  void PlaceParallelScan(const Instruction& instruction) {
    const Values results = rewriter_.Clone(instruction, rewriter_.Operands(instruction));
    for (int i = 0; i < instruction.result_count; ++i) {
      const Distribution unsharded = i + 1 == instruction.result_count ? kReplicated : kPartial;
      Define(instruction.result(i), results[i], IsSharded(results[i].type()) ? kSharded : unsharded);
    }
  }

  const Function& function_;
  const Mesh& mesh_;
  Users users_;
  Builder builder_;
  Rewriter rewriter_;
  Distributions distribution_;
  absl::flat_hash_map<ValueId, Value> addends_;  // Of the values that have been summed.
};

Distributions DistributionsOf(const std::vector<Variable>& variables) {
  Distributions distributions;
  for (const Variable& variable : variables)
    distributions.push_back(variable.layout.data == kUnassigned ? Whole(variable.type) : variable.layout.data);
  return distributions;
}

}  // namespace

Function PlaceCollectives(const Program& program, const Mesh& mesh) {
  if (mesh.ranks == 1) return program.function;
  return Placer(program.function, DistributionsOf(program.reads), mesh).Finish(DistributionsOf(program.writes));
}

}  // namespace weft::compiler

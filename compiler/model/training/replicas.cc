#include "compiler/model/training/replicas.h"

#include <absl/container/flat_hash_set.h>

#include <map>

#include "compiler/ir/collectives.h"

namespace weft::compiler {

using namespace ir;

ReplicaStep::ReplicaStep(Averaging averaging, const Request& request, const LoweredModel& model,
                         ProgramBuilder& program)
    : averaging_(std::move(averaging)),
      phase_(request.averaging_phase.value_or(averaging_.Phases().back())),
      ranks_(request.mesh.ranks),
      program_(program) {
  if (phase_ == Averaging::kAlone) return;
  absl::flat_hash_set<std::string> tracked;  // Running statistics.
  for (const Variable& written : model.forward.writes) tracked.insert(written.name);
  Values old;
  for (const WeightsInfo& weights : model.summary.weights) {
    const bool follows_gradients = weights.FollowsGradients();
    if (!tracked.contains(weights.variable().name) && (!follows_gradients || phase_ == Averaging::kWarmUp)) continue;
    averaged_.push_back(weights.variable());
    old.push_back(program.Read(weights.variable()));
  }
  if (averaging_.adapts_with_combine()) old_averages_ = Average(old);
}

// Scaled by the number of ranks, the shares average to the whole gradient even if the ranks' batch sizes differ.
Value ReplicaStep::Gradient(Value share) const {
  return phase_ == Averaging::kWarmUp ? AllReduce(share) : share * ranks_;
}

void ReplicaStep::Combine() const {
  Values next;
  for (size_t i = 0; i < averaged_.size(); ++i) {
    const Value adapted = program_.Current(averaged_[i]);
    next.push_back(old_averages_.empty() ? adapted : old_averages_[i] + (adapted - program_.Read(averaged_[i])));
  }
  if (old_averages_.empty()) next = Average(next);
  for (size_t i = 0; i < averaged_.size(); ++i) program_.Write(averaged_[i], next[i]);
}

// One message for each element type.
Values ReplicaStep::Average(const Values& values) const {
  std::map<DType, std::vector<size_t>> buckets;
  for (size_t i = 0; i < values.size(); ++i) buckets[values[i].dtype()].push_back(i);
  Values averages(values.size());
  for (const auto& [dtype, members] : buckets) {
    Values own;
    for (const size_t i : members) own.push_back(values[i]);
    const Values pieces = InOneMessage(own, [&](Value all) { return averaging_.Average(all, phase_); });
    for (size_t piece = 0; piece < members.size(); ++piece) averages[members[piece]] = pieces[piece];
  }
  return averages;
}

// In f64, where the mean of equal f32 numbers is exact.
Program MeanOfReplicas(const std::vector<WeightsInfo>& weights, int ranks) {
  ProgramBuilder program;
  for (const WeightsInfo& each : weights)
    program.Write(each.variable(),
                  Cast(AllReduce(Cast(program.Read(each.replica()), DType::kF64)) / ranks, each.type.dtype));
  return program.Finish();
}

Program OnReplicas(Program program) {
  const std::string prefix = variable::Weights("");
  for (std::vector<Variable>* variables : {&program.reads, &program.writes}) {
    for (Variable& each : *variables) {
      if (each.name.starts_with(prefix))
        each = {variable::Replica(each.name.substr(prefix.size())), each.type, {Distribution::kVarying}};
    }
  }
  return program;
}

}  // namespace weft::compiler

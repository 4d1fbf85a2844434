#pragma once

#include "compiler/model/layers/lower_model.h"
#include "compiler/model/structure/averaging.h"

namespace weft::compiler {

// The part of a training step that averaging adds.
class ReplicaStep {
 public:
  // Comes before the forward pass, so that an exchange of the old weights can overlap with it.
  ReplicaStep(Averaging averaging, const Request& request, const LoweredModel& model, ProgramBuilder& program);

  // What the optimizer takes, given this rank's share of the mini-batch's gradient.
  ir::Value Gradient(ir::Value share) const;
  // After the optimizers have written the replicas.
  void Combine() const;

 private:
  ir::Values Average(const ir::Values& values) const;

  Averaging averaging_;
  int phase_, ranks_;
  ProgramBuilder& program_;
  std::vector<Variable> averaged_;
  ir::Values old_averages_;
};

// Writes each weights object as the mean of its replicas.
Program MeanOfReplicas(const std::vector<WeightsInfo>& weights, int ranks);

// Makes a program that edits weights edit each rank's replicas instead.
Program OnReplicas(Program program);

}  // namespace weft::compiler

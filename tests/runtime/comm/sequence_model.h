#pragma once

#include "tests/runtime/comm/teams.h"
#include "weft/weft.h"

namespace weft::testing {

// A recurrent layer on random sequences and initial states, under a random linear loss.
struct SequenceModel {
  enum class Cell { kLstm, kGru, kImplicitGru };

  Cell cell = Cell::kLstm;
  int64_t steps = 0, layers = 1, samples = 1, features = 28, size = 20;
  DataType datatype = DataType::kFloat;
  std::string output = "states";
  bool has_lengths = false;
  bool remembers_long = false;  // Adds 3 to the bias of the forget or update gate.
  int updates = 0;              // Gradient steps of rate 1 before the one that is looked at.
  Arrays weights{};             // In place of random ones.
};

struct SequenceOutcome {
  std::vector<double> output, input_gradient, initial_gradient;
  Arrays weights, weights_gradients;  // The weights are those that the step read.
  std::vector<Convergence> convergence;

  std::vector<double> AllWeightsGradients() const;
};

// One training step. Without settings the layer is serial.
SequenceOutcome RunSequenceModel(const SequenceModel& model, const std::optional<ParallelInTime>& settings,
                                 const Team& team);

// |got - want| / |want|, in the Euclidean norm.
double RelativeError(const std::vector<double>& got, const std::vector<double>& want);

}  // namespace weft::testing

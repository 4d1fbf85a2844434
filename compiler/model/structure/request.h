#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/mesh.h"
#include "weft/data.h"

namespace weft::compiler {

struct WeightsInfo;

// The field that serves an input layer's `data_field`. A class number for each point travels as a response.
inline std::string StoredField(const std::string& field) {
  return field == "label_reconstruction" ? "responses" : field;
}

// Of one sample, as the model sees it. Nothing for a field that the data lacks.
inline std::optional<std::vector<int64_t>> DimsOfField(const DataDims& data, const std::string& field) {
  if (field == "lengths" && data.has_lengths) return std::vector<int64_t>{1};
  return field == "samples"     ? data.samples
         : field == "labels"    ? data.labels
         : field == "responses" ? data.responses
                                : std::nullopt;
}

enum class Purpose {
  kTrain,       // Adds to the totals and updates the weights.
  kEvaluate,    // Adds to the totals.
  kObjective,   // Writes the mini-batch's objective, and changes nothing else.
  kGradients,   // Writes the objective and its gradients, and changes nothing else.
  kAccumulate,  // Adds to the totals and to the sums of gradients, for an objective over several mini-batches.
  kDefer,       // Trains, but only adds the gradients to the pending ones.
  kUpdate,      // Updates the weights by the mean of the pending gradients. It has no samples.
  kPredict,     // Only for lowering: skips the objective, the metrics and all that needs a field which the data lacks.
};

constexpr bool Trains(Purpose purpose) {
  return purpose == Purpose::kTrain || purpose == Purpose::kDefer || purpose == Purpose::kUpdate;
}

// Whether the step's objective and state are watched for NaNs and infinities. A tournament lets such a model lose.
constexpr bool IsGuarded(Purpose purpose, Mode mode) {
  return (Trains(purpose) || purpose == Purpose::kEvaluate) && mode != Mode::kTournament;
}

// What a training step does under K-FAC.
struct KfacPhase {
  bool updates_factors = true, preconditions = true;

  auto operator<=>(const KfacPhase&) const = default;
};

inline constexpr int64_t kNoMemoryLimit = INT64_MAX;

// Which step to compile.
struct Request {
  DataDims data{};
  Mode mode = Mode::kTraining;
  Purpose purpose = Purpose::kTrain;
  int64_t batch_size = 1;                  // Over all ranks.
  Mesh mesh{};                             // The model decides its axes.
  std::vector<std::string> kept_layers{};  // Their outputs are written to variables.
  std::vector<int> kept_gradients{};       // So are the gradients, as these callbacks find them.
  bool keeps_terms = false;                // And the objective's layer terms.
  // Keeps all outputs and error signals and the weights before the update, and counts what is not finite.
  bool checks_finite = false;
  bool follows_callbacks = true;  // Otherwise clipping is the only one that shapes the step.
  // The values of weights that no optimizer, layer or callback writes. It is asked only where they can change the plan.
  std::function<std::vector<double>(const WeightsInfo&)> constant_values{};
  bool knows_mesh = true;  // Otherwise the model is only examined, and no setting can have the wrong number of ranks.
  std::optional<int> averaging_phase{};  // See `Averaging`. By default the one that sends the most.
  KfacPhase kfac_phase{};
  int64_t memory_limit = kNoMemoryLimit;  // For the peak. If no plan is within it, the smallest is given.
};

}  // namespace weft::compiler

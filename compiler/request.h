#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "weft/data.h"
#include "weft/precision.h"

namespace weft::compiler {

struct WeightsInfo;

// The ranks of one trainer, and which of them the plan is for. Samples and blocks are shared out along its one axis.
struct Mesh {
  int ranks = 1;
  int rank = 0;
  int ranks_per_node = 1;  // On the fullest node.
  // For each rank, a number that those of its node share. Empty: they fill the nodes in order.
  std::vector<int> nodes{};

  // Rank r takes the positions r, r + ranks, ... of a mini-batch, which may leave it none.
  int64_t ShareOf(int64_t batch_size, int of_rank) const { return (batch_size - of_rank + ranks - 1) / ranks; }
  int64_t ShareOf(int64_t batch_size) const { return ShareOf(batch_size, rank); }
  // Any other axis is cut into consecutive blocks of those same sizes. So is a mini-batch that has been gathered.
  int64_t BlockStart(int64_t count, int of_rank) const {
    return of_rank * (count / ranks) + std::min<int64_t>(of_rank, count % ranks);
  }
  int64_t BlockStart(int64_t count) const { return BlockStart(count, rank); }
};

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
  kTrain,      // Adds to the totals and updates the weights.
  kEvaluate,   // Adds to the totals.
  kObjective,  // Writes the mini-batch's objective, and changes nothing else.
  kGradients,  // Writes the objective and its gradients, and changes nothing else.
  kPredict,    // Only for lowering: skips the objective, the metrics and all that needs a field which the data lacks.
};

// Whether the step's objective and state are watched for NaNs and infinities. A tournament lets such a model lose.
constexpr bool IsGuarded(Purpose purpose, Mode mode) {
  return (purpose == Purpose::kTrain || purpose == Purpose::kEvaluate) && mode != Mode::kTournament;
}

// Which step to compile.
struct Request {
  DataDims data{};
  Mode mode = Mode::kTraining;
  Purpose purpose = Purpose::kTrain;
  int64_t batch_size = 1;  // Over all ranks.
  Mesh mesh{};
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
};

enum class Backend { kReference, kCpu, kCuda };

// A described machine; compiling needs no real one.
struct Target {
  Backend backend = Backend::kCpu;
  int compute_capability = 90;  // sm_90.
  Precision precision = Precision::kFp32;
  int multiprocessors = 132;  // An H100's.
  bool has_fused_attention = true;

  bool IsCuda() const { return backend == Backend::kCuda; }
  bool UsesTensorCores() const { return IsCuda() && precision != Precision::kFp32 && compute_capability >= 80; }
  // cuBLAS's known issue 5807900: on these GPUs, products that run at the same time can give wrong results.
  bool MustSerializeProducts() const { return IsCuda() && compute_capability >= 100 && compute_capability < 120; }
  // Its known issue 6040940: on these it reads out of bounds where the matrices of a batch repeat or overlap.
  bool NeedsDisjointBatches() const { return IsCuda() && compute_capability / 10 == 12; }
};

}  // namespace weft::compiler

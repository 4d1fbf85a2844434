#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "proto/experiment_parts.h"
#include "weft/experiment.h"

namespace weft::runtime {

// When training ends.
struct TrainingLimits {
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

  int64_t epochs = kNone, steps = kNone;
  std::optional<double> seconds{};

  bool AllowsTraining() const { return epochs > 0 && steps > 0 && seconds != 0; }
};

// From the training algorithm, or else the model's `num_epochs`. Under LTFB they are those of each round. Throws
// `Error` for an algorithm other than SGD, KFAC and LTFB.
TrainingLimits ReadTrainingLimits(const proto::Document& document);

}  // namespace weft::runtime

#pragma once

#include <cstdint>
#include <optional>

#include "compiler/model/structure/model_summary.h"
#include "proto/experiment_parts.h"

namespace weft::compiler {

// The trainer's `lbfgs`, with its defaults filled in. A count that has no limit is INT64_MAX.
struct LbfgsSettings {
  int64_t max_iterations, max_evaluations, history_size, iterations_per_epoch, redraw_interval;
  double gradient_tolerance, change_tolerance;
  SourcePosition position;

  // Nothing if the trainer has none. Throws `Error` for bad values, and for what L-BFGS cannot be combined with.
  static std::optional<LbfgsSettings> Read(const proto::Document& document);
  // Throws `Error` if there is nothing to train, or the history would not fit in memory.
  void CheckWeights(const std::vector<WeightsInfo>& weights) const;
};

// The optimizer of weights that have none of their own. If L-BFGS runs alone, one with a rate of 0 marks them as
// trained.
const lbann_data::Optimizer& DefaultOptimizer(const proto::Document& document);

}  // namespace weft::compiler

#pragma once

#include <cstdint>

namespace weft {

/// Why L-BFGS stopped.
enum class LbfgsEnding {
  kUnfinished,  ///< The run was told to stop, or stopped early.
  kMaxIterations,
  kMaxEvaluations,
  kGradientTolerance,
  kChangeTolerance,
  kNoProgress,  ///< No lower point lies downhill: the objective is as low as rounding allows, or has a kink there.
};

/// Where L-BFGS stands. The counts include those before a restart.
struct LbfgsResult {
  LbfgsEnding ending = LbfgsEnding::kUnfinished;
  int64_t iterations = 0, evaluations = 0;
  double objective = 0;
  double largest_gradient = 0;  ///< The largest magnitude among the gradient's entries.
};

}  // namespace weft

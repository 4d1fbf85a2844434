#pragma once

#include "runtime/cli/commands.h"

namespace weft::runtime {

// The files that `weft train` writes itself. Each trainer after the first adds its number to their names. All methods
// are collective, and throw on all ranks or on none.
class RunOutputs {
 public:
  // Throws if an output cannot be written, or would overwrite an input.
  RunOutputs(Job& job, const TrainOptions& options);

  // Where the flag says; or in a fresh folder, if nothing else would keep what was trained.
  void SaveWeights() const;
  void SaveResults(const TrainingResult& result) const;

 private:
  std::string FreshWeightsFile() const;

  Job& job_;
  const TrainOptions& options_;
  std::string suffix_;
  bool needs_fresh_folder_ = false;
};

}  // namespace weft::runtime

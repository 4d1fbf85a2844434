#include "runtime/training/loop/train.h"

#include "runtime/cli/commands.h"
#include "runtime/cli/run_outputs.h"
#include "runtime/cli/signals.h"

namespace weft::runtime {

int TrainCommand(Job& job, const TrainOptions& options) {
  const RunOutputs outputs(job, options);
  const Stopping stopping = {[] { return HasStopSignal() || HasLostReader(); }, options.stop_file};
  const TrainingResult result = RunTraining(job, stopping, [&](const TrainingResult&) { outputs.SaveWeights(); });
  outputs.SaveResults(result);
  return result.ending == Ending::kRequest ? kStoppedStatus : 0;
}

}  // namespace weft::runtime

#pragma once

#include "runtime/training/job.h"

namespace weft::runtime {

// Does what `RunTraining` does before its first step.
void SetUpTraining(Job& job);

using KeepWeightsHook = std::function<void(const TrainingResult& so_far)>;

// Trains, validates and tests, with the experiment's callbacks. The result lacks the weights: `keep_weights`, which is
// collective, can save them before the test. If it fails, a checkpoint takes its place.
TrainingResult RunTraining(Job& job, const Stopping& stopping, const KeepWeightsHook& keep_weights = {});

}  // namespace weft::runtime

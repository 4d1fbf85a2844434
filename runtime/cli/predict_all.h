#pragma once

#include "runtime/cli/predictions_file.h"
#include "runtime/training/batch_queue.h"

namespace weft::runtime {

// Whether so many ranks would share each prediction. Otherwise the first makes them alone.
bool SplitsPredictions(const Experiment& experiment, const compiler::Mesh& ranks);

struct PredictionInputs {
  const Split& split;
  Batching batching;
  bool in_double;
  int reader_workers;
};

// Collective. Each rank reads its own block of every sample. Only the first has a file.
void PredictAll(Predictor& predictor, const PredictionInputs& inputs, const Communicator& ranks, PredictionsFile* file);

}  // namespace weft::runtime

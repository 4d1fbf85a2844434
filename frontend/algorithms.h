#pragma once

#include "proto/schema/trainer.pb.h"
#include "weft/error.h"
#include "weft/model.h"

namespace weft::internal {

// For a trainer that has `ltfb`, `kfac` or both. Throws `Error` at `position` for a value that a file cannot hold.
lbann_data::TrainingAlgorithm ExportAlgorithm(const Trainer& trainer, int64_t num_epochs,
                                              const SourcePosition& position);

}  // namespace weft::internal

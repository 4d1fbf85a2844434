#pragma once

#include "proto/document.h"

namespace weft::proto {

// Null if the experiment has none.
const lbann_data::TrainingAlgorithm* AlgorithmOf(const Document& document);

// The one that takes the steps: under LTFB, that of each round.
lbann_data::TrainingAlgorithm LocalAlgorithm(const lbann_data::TrainingAlgorithm& algorithm);

}  // namespace weft::proto

#pragma once

#include "compiler/model/structure/model_summary.h"

namespace weft::compiler {

enum class Use : uint8_t { kPrediction, kTraining };

// `then` and `now` are one model at two sizes of its samples. Throws `Error` for a layer that accepts both, but whose
// settings were written for the first, so that it would now compute something else.
void RefuseFixedSizes(const Experiment& experiment, const ModelSummary& then, const ModelSummary& now, Use use);

}  // namespace weft::compiler

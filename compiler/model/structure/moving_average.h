#pragma once

#include "compiler/model/structure/model_summary.h"
#include "proto/experiment_parts.h"

// With a moving average, training works on a copy of the weights, and their own variable holds the average. So whatever
// evaluates or saves the weights gets the average without knowing of it.
namespace weft::compiler {

// Sets `is_averaged`. Throws `Error` for a setting that cannot work.
void MarkAveragedWeights(const proto::Document& document, std::vector<WeightsInfo>& weights);

// For a step that has updated the weights. `OnTrainedCopies` must follow.
void EmitMovingAverages(double decay, const std::vector<WeightsInfo>& weights, ProgramBuilder& program);

// Has the program use the copies that training works on, in place of the averages.
Program OnTrainedCopies(Program program, const std::vector<WeightsInfo>& weights);

}  // namespace weft::compiler

#pragma once

#include "compiler/model/structure/model_summary.h"
#include "runtime/backends/backend.h"

// These throw `Error`, with the size needed and the largest tensors, for what the backend could not allocate.
namespace weft::runtime {

void CheckWeightsFit(const std::vector<compiler::WeightsInfo>& weights, const compiler::Mesh& mesh,
                     const Backend& backend);
void CheckPlanFits(const compiler::Plan& plan, const compiler::ModelSummary& summary, const Experiment& experiment,
                   const Backend& backend);

}  // namespace weft::runtime

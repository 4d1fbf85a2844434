#pragma once

#include "compiler/model/structure/model_summary.h"
#include "runtime/training/workload.h"

namespace weft::runtime {

// Throws `Error` for a run that could not learn, and for a flag that overrides a field to no effect.
void RefuseFutileRun(const proto::Document& document, const compiler::ModelSummary& summary, const Workload& workload);

// A warning that names the weights which get no gradient; empty if there are none.
std::string WarningOfUnreachedWeights(const std::vector<std::string>& names, const compiler::ModelSummary& summary);

}  // namespace weft::runtime

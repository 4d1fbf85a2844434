#pragma once

#include "compiler/model/structure/model_summary.h"
#include "runtime/backends/backend.h"

namespace weft::runtime {

struct MemoryLimit {
  int64_t bytes = INT64_MAX;
  bool is_given = false;  // Otherwise a plan may exceed it, as long as the device has the room.
};

// By default it follows from the device's size, not from what is free, so that a rerun gets the same plans.
MemoryLimit MemoryLimitOf(std::optional<int64_t> given, const Backend& backend, const compiler::Mesh& mesh);

// These throw `Error`, with the size needed and the largest tensors, for what the backend could not allocate.
void CheckWeightsFit(const std::vector<compiler::WeightsInfo>& weights, const compiler::Mesh& mesh,
                     const Backend& backend);
void CheckPlanFits(const compiler::Plan& plan, const compiler::ModelSummary& summary, const Experiment& experiment,
                   const Backend& backend);

}  // namespace weft::runtime

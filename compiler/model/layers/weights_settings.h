#pragma once

#include "compiler/model/structure/model_summary.h"
#include "proto/experiment_parts.h"

// The model's settings that act on many weights at once. They need to know which layers use each, so they follow
// lowering. Each throws `Error`.
namespace weft::compiler {

// Unless the summary `is_complete`, a group may have no members.
void ApplyWeightsGroups(const proto::Document& document, bool is_complete, ModelSummary& summary);
void ApplyPytorchInitialization(const proto::Document& document, ModelSummary& summary);

}  // namespace weft::compiler

#pragma once

#include "compiler/model/structure/model_summary.h"
#include "proto/source_map.h"

namespace weft::compiler {

// Emits one step of the weights' optimizer, and writes the weights and the optimizer's state. Returns the learning rate
// for the next step, which only hypergradient Adam changes.
ir::Value EmitUpdate(const std::vector<WeightsInfo>& all_weights, size_t index, ir::Value gradient,
                     ir::Value learning_rate, ProgramBuilder& program);

// The learning rate that the file gives, or 0 without an optimizer. Throws `Error` for an optimizer that cannot work.
double InitialLearningRate(const WeightsInfo& weights, const proto::SourceMap& sources);

}  // namespace weft::compiler

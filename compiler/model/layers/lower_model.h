#pragma once

#include "compiler/model/layers/probes.h"
#include "compiler/model/structure/model_summary.h"
#include "compiler/model/structure/request.h"
#include "proto/source_map.h"

namespace weft::compiler {

// The forward pass. Its first results are the sums over the mini-batch, in f64, of the objective's layer terms and of
// each metric. The rest are plain writes: kept outputs, and weights that layers update themselves. To keep error
// signals, it adds variables of their names to the layers' inputs: the gradients with respect to those are the signals.
struct LoweredModel {
  Program forward;
  ModelSummary summary;
  std::vector<LinearUse> linear_uses{};  // In a training step under K-FAC.
};

// The `scale_factor` of a term of the objective, where 0 means 1.
double ScaleOf(const proto::Message& term, const proto::SourceMap& sources);

LoweredModel LowerModel(const Experiment& experiment, const Request& request);

}  // namespace weft::compiler

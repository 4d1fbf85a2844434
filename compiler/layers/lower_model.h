#pragma once

#include "compiler/model_summary.h"
#include "proto/source_map.h"

namespace weft::compiler {

// The forward pass. Its first results are the sums over the mini-batch, in f64, of the objective's layer terms and of
// each metric. The rest are plain writes: kept outputs, and weights that layers update themselves.
struct LoweredModel {
  Program forward;
  ModelSummary summary;
};

// The `scale_factor` of a term of the objective, where 0 means 1.
double ScaleOf(const proto::Message& term, const proto::SourceMap& sources);

LoweredModel LowerModel(const Experiment& experiment, const DataDims& data, Mode mode,
                        const std::vector<std::string>& kept_layers = {});

}  // namespace weft::compiler

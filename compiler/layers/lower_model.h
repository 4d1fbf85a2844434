#pragma once

#include "compiler/model_summary.h"

namespace weft::compiler {

// The forward pass. Its first results are the sums over the mini-batch, in f64, of the objective's layer terms and of
// each metric. The rest are plain writes: kept outputs, and weights that layers update themselves.
struct LoweredModel {
  Program forward;
  ModelSummary summary;
};

LoweredModel LowerModel(const Experiment& experiment, const DataDims& data, Mode mode,
                        const std::vector<std::string>& kept_layers = {});

}  // namespace weft::compiler

#pragma once

#include "compiler/ir/preprocessing.h"
#include "compiler/model/structure/model_summary.h"

// Using weights on samples of other dims than they were trained on.
namespace weft::compiler {

// The model as it predicts `layers`, or without them as far as these dims allow. Nothing if it cannot take such data.
std::optional<ModelSummary> SummaryIfItFits(const Experiment& experiment, const DataDims& dims,
                                            const std::vector<std::string>& layers = {});

struct Resized {
  Preprocessing preprocessing;
  std::vector<std::string> layers;  // Those that were asked for, or else the default outputs.
};

// For a prediction on the samples of `asked`. The responses' dims follow them, unless `asked` has any. Throws `Error`
// for a layer or a statistic that cannot follow.
Resized Resize(const Experiment& experiment, const Preprocessing& trained, const DataDims& asked,
               std::vector<std::string> layers);

// For further training. `model` is the experiment on `data`. Throws `Error` for a layer that cannot follow.
void CheckResizedTraining(const Experiment& experiment, const DataDims& trained, const DataDims& data,
                          const ModelSummary& model);

// "the input has samples of dims ..., but the weights were trained on ...".
std::string DescribeResizing(const DataDims& trained, const DataDims& data);

}  // namespace weft::compiler

#pragma once

#include <absl/functional/function_ref.h>

#include "compiler/ir/preprocessing.h"
#include "compiler/model/structure/model_summary.h"
#include "weft/weights_set.h"

// Weights make sense only with the preprocessing that they were trained with, so a model that takes them inherits it:
// that of the samples with its first layer's weights, and that of the labels or responses with its last layer's.
namespace weft::runtime {

// Adds those parts of `trained` to `inherited`, which lacks the dims of a field until it has one of them.
void Inherit(const compiler::Preprocessing& trained, const std::vector<std::string>& loaded_weights,
             const compiler::ModelSummary& summary, compiler::Preprocessing& inherited);

// From the weights that the experiment's load_model callbacks name for this trainer. Nothing if they bring none.
// `dims_of_reader` gives those of the samples, and is called only if the model cannot take the trained ones.
std::optional<compiler::Preprocessing> PreprocessingToInherit(const Experiment& experiment, const std::string& trainer,
                                                              absl::FunctionRef<DataDims()> dims_of_reader);

}  // namespace weft::runtime

#pragma once

#include <absl/functional/function_ref.h>

#include <ostream>

#include "compiler/model/structure/model_summary.h"
#include "proto/experiment_parts.h"
#include "proto/input_paths.h"
#include "weft/weights_set.h"

namespace weft::runtime {

// Where a model's weights may lie: a safetensors file, what save_model wrote here or in LBANN, or checkpoints.
struct WeightsPlace {
  std::filesystem::path path;
  std::string trainer, model;  // Escaped for use in file names.
};

std::string ModelName(const proto::Document& document);

// Where, under `path`, this trainer of the experiment would have saved its model. An empty name is the first's.
WeightsPlace PlaceOfTrainer(const proto::Document& document, const std::string& trainer, const std::string& path);

// Empty for a directory that has none. Only LBANN's files need `weights`, to tell their layout. Throws `Error`.
WeightsSet ReadStoredWeights(const WeightsPlace& place, const std::vector<compiler::WeightsInfo>& weights,
                             std::ostream& warnings);

// Whether it is a load_model that names a file or a folder.
inline bool LoadsWeights(const lbann_data::Callback* callback) {
  return !proto::PathsOf(callback->load_model()).empty();
}
std::vector<RenameRule> RulesOf(const lbann_data::Callback::CallbackLoadModel& settings);

// Whether the weights are constants that their initializer defines, such as a mask.
bool IsFixed(const compiler::WeightsInfo& weights, const compiler::ModelSummary& summary);
// The experiment has their values, and nothing trains them, so no file needs to.
bool IsListedConstant(const compiler::WeightsInfo& weights);

// Throws `Error` for a tensor that could not be read, or that no sound training leaves. A mask may hold minus infinity.
void CheckUsable(const std::string& name, const Tensor& tensor, bool may_be_mask = true);

std::vector<std::string> NamesThatFit(const WeightsSet& set, const std::vector<compiler::WeightsInfo>& weights);

// Hands each weights object whose tensor fits to `write`, in the order in which it is stored, once all are usable.
LoadReport MatchWeights(const WeightsSet& set, const std::vector<compiler::WeightsInfo>& weights,
                        absl::FunctionRef<void(const compiler::WeightsInfo&, const std::vector<double>&)> write);

}  // namespace weft::runtime

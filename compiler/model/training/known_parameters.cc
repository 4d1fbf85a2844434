#include "compiler/model/training/known_parameters.h"

#include <algorithm>

#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"

namespace weft::compiler {
namespace {

bool WritesWeights(const lbann_data::Callback* callback) {
  return callback->has_set_weights_value() || callback->has_replace_weights() || callback->has_perturb_weights() ||
         callback->has_compute_model_size();
}

// Layers that update their own weights do so only in training, so no single step shows them all.
bool IsOnlyRead(size_t weights, const ModelSummary& summary) {
  return std::ranges::all_of(summary.layers, [&](const LayerInfo& layer) {
    return layer.message->has_weights_layer() || std::ranges::count(layer.weights, weights) == 0;
  });
}

}  // namespace

KnownParameters DescribeParameters(const Experiment& experiment, const LoweredModel& model, const Request& request) {
  const std::vector<WeightsInfo>& weights = model.summary.weights;
  absl::flat_hash_map<std::string, size_t> index_by_name;
  for (size_t i = 0; i < weights.size(); ++i) index_by_name[weights[i].variable().name] = i;
  KnownParameters known;
  absl::flat_hash_map<ir::ValueId, size_t> untrained;
  for (size_t i = 0; i < model.forward.reads.size(); ++i) {
    const std::string& name = model.forward.reads[i].name;
    const ir::ValueId parameter = model.forward.function.parameters()[i];
    const auto found = index_by_name.find(name);
    if (found != index_by_name.end() && !weights[found->second].IsTrained() && !weights[found->second].own_rate) {
      untrained[parameter] = found->second;
    } else if (found != index_by_name.end() || name.starts_with(variable::kErrorSignals)) {
      known.trained.push_back(parameter);
    }
  }
  if (!request.constant_values ||
      std::ranges::any_of(ListCallbacks(DocumentOf(experiment), request.follows_callbacks), WritesWeights))
    untrained.clear();
  known.values = [&model, &request, untrained](ir::ValueId parameter) -> std::optional<std::vector<double>> {
    const auto found = untrained.find(parameter);
    if (found == untrained.end() || !IsOnlyRead(found->second, model.summary)) return std::nullopt;
    return request.constant_values(model.summary.weights[found->second]);
  };
  return known;
}

}  // namespace weft::compiler

#include "runtime/training/with_lbfgs.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "compiler/model/structure/callback_effects.h"
#include "proto/algorithms.h"
#include "proto/reflection.h"

namespace weft::runtime {
namespace {

bool ChangesObjectiveOrWeights(const std::string& callback) {
  static const absl::flat_hash_set<std::string> kNames = {
      "alternate_updates", "compute_model_size", "ltfb", "mixup", "perturb_dropout", "perturb_weights",
      "replace_weights",   "set_weights_value"};
  return kNames.contains(callback);
}

bool NeedsOptimizerSteps(const std::string& callback) {
  static const absl::flat_hash_set<std::string> kNames = {"clip_gradient_norm", "dump_gradients", "minibatch_schedule",
                                                          "perturb_adam", "step_minibatch"};
  return callback.ends_with("_learning_rate") || kNames.contains(callback);
}

}  // namespace

void CheckFitsLbfgs(const proto::Document& document, const Workload& workload) {
  if (!workload.lbfgs()) return;
  const auto refusal = [&](const proto::Message& part, const std::string& complaint) {
    return Error(document.sources.Of(part), complaint).Note(workload.lbfgs()->position, "lbfgs is here");
  };
  constexpr const char* kRunApart = "run L-BFGS as a second experiment, which starts from the first one's weights";
  const lbann_data::TrainingAlgorithm* algorithm = AlgorithmOf(document);
  if (algorithm != nullptr && algorithm->parameters().Is<lbann_data::LTFB>())
    throw refusal(*algorithm, "LTFB cannot be combined with lbfgs").Hint(kRunApart);
  for (const lbann_data::Metric& metric : document.root.model().metric()) {
    if (metric.has_python_metric())
      throw refusal(metric, "a python_metric cannot be combined with lbfgs").Hint(kRunApart);
  }
  for (const lbann_data::Callback* callback : compiler::ListCallbacks(document)) {
    const proto::Field* type = proto::ChosenField(*callback);
    const std::string name(type == nullptr ? "" : type->name());
    if (ChangesObjectiveOrWeights(name))
      throw refusal(*callback, absl::StrCat("the callback ", name, " cannot be combined with lbfgs")).Hint(kRunApart);
    if (NeedsOptimizerSteps(name) && !workload.HasEpochs())
      throw refusal(*callback,
                    absl::StrCat("the callback ", name, " acts on the optimizer's steps, but lbfgs runs alone"));
  }
}

}  // namespace weft::runtime

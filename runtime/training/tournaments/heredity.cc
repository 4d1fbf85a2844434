#include "runtime/training/tournaments/heredity.h"

#include <algorithm>

#include "proto/reflection.h"

namespace weft::runtime {
namespace {

using Root = lbann_data::LbannPB;

void ClearRate(lbann_data::Optimizer& optimizer) {
  const proto::Field* type = proto::ChosenField(optimizer);
  if (type == nullptr) return;
  proto::Message& settings = *optimizer.GetReflection()->MutableMessage(&optimizer, type);
  for (const char* name : {"learn_rate", "init_learning_rate"}) {
    if (const proto::Field* rate = settings.GetDescriptor()->FindFieldByName(name))
      settings.GetReflection()->ClearField(&settings, rate);
  }
}

std::string WithoutRates(Root root) {
  ClearRate(*root.mutable_optimizer());
  for (lbann_data::Weights& weights : *root.mutable_model()->mutable_weights()) ClearRate(*weights.mutable_optimizer());
  return root.SerializeAsString();
}

}  // namespace

Experiment Edited(const Experiment& own, absl::FunctionRef<void(Root&)> edit, Rates rates) {
  const auto document = std::make_shared<proto::Document>();
  document->root = DocumentOf(own).root;
  edit(document->root);
  if (rates == Rates::kIgnore && WithoutRates(document->root) == WithoutRates(DocumentOf(own).root)) return own;
  document->sources.SetDefault({"<the model that a tournament gave>"});
  return MakeExperiment(document, ExternalsOf(own));
}

Experiment WithModelOf(const Experiment& own, const Experiment& other, Rates rates) {
  const lbann_data::Model& theirs = DocumentOf(other).root.model();
  return Edited(
      own,
      [&](Root& root) {
        lbann_data::Model& model = *root.mutable_model();
        *model.mutable_layer() = theirs.layer();
        *model.mutable_weights() = theirs.weights();
        *model.mutable_weights_group() = theirs.weights_group();
        *model.mutable_metric() = theirs.metric();
        if (model.has_objective_function() || theirs.has_objective_function())
          *model.mutable_objective_function() = theirs.objective_function();
        *root.mutable_optimizer() = DocumentOf(other).root.optimizer();
      },
      rates);
}

Experiment WithOptimizersOf(const Experiment& own, const Experiment& other, const std::vector<std::string>& weights) {
  const Root& theirs = DocumentOf(other).root;
  const auto optimizer_of = [](const Root& root, const lbann_data::Weights& declared) -> const lbann_data::Optimizer& {
    return proto::ChosenField(declared.optimizer()) != nullptr ? declared.optimizer() : root.optimizer();
  };
  return Edited(own, [&](Root& root) {
    if (weights.empty()) *root.mutable_optimizer() = theirs.optimizer();
    for (lbann_data::Weights& declared : *root.mutable_model()->mutable_weights()) {
      const auto match = std::ranges::find(theirs.model().weights(), declared.name(), &lbann_data::Weights::name);
      if (match == theirs.model().weights().end() ||
          (!weights.empty() && std::ranges::count(weights, declared.name()) == 0))
        continue;
      lbann_data::Optimizer wanted = optimizer_of(theirs, *match), present = optimizer_of(root, declared);
      ClearRate(wanted);
      ClearRate(present);
      if (wanted.SerializeAsString() != present.SerializeAsString())
        *declared.mutable_optimizer() = optimizer_of(theirs, *match);
    }
  });
}

}  // namespace weft::runtime

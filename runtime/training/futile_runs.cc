#include "runtime/training/futile_runs.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/listing.h"
#include "base/spelling.h"
#include "compiler/model/layers/registry.h"
#include "compiler/model/structure/callback_effects.h"
#include "compiler/model/training/optimizers.h"
#include "proto/algorithms.h"
#include "proto/reflection.h"

namespace weft::runtime {
namespace {

using compiler::ModelSummary;
using compiler::WeightsInfo;

void RefuseMissingOptimizer(const proto::Document& document, const ModelSummary& summary) {
  const auto has_own = [&](const WeightsInfo& weights) {
    return std::ranges::any_of(document.root.model().weights(), [&](const lbann_data::Weights& declared) {
      return declared.name() == weights.name && proto::ChosenField(declared.optimizer()) != nullptr;
    });
  };
  const auto learns = [&](const WeightsInfo& weights) {
    return (weights.optimizer != nullptr && weights.optimizer != &compiler::DefaultOptimizer(document)) ||
           weights.own_rate;
  };
  if (proto::ChosenField(document.root.optimizer()) != nullptr || std::ranges::any_of(summary.weights, learns) ||
      std::ranges::all_of(summary.weights, [&](const auto& weights) { return weights.frozen || has_own(weights); }))
    return;
  throw Error(document.sources.Of(document.root.model(), "num_epochs"),
              "the experiment has no optimizer, so training would change no weights")
      .Hint(document.root.trainer().has_lbfgs()
                ? "give it one, such as Adam; to run L-BFGS alone, choose 0 epochs"
                : "give it one, such as Adam; to only run the model, choose no_optimizer, or 0 epochs");
}

void RefuseNormalizingOneValue(const proto::Document& document, const ModelSummary& summary) {
  for (const compiler::LayerInfo& layer : summary.layers) {
    const lbann_data::Layer& message = *layer.message;
    const bool has_one_value =
        message.has_entrywise_batch_normalization() ||
        (message.has_batch_normalization() && ir::ElementCount(layer.outputs[0]) == layer.outputs[0][0]);
    if (!has_one_value || message.freeze()) continue;
    throw compiler::LayerError(document.sources.Of(message), message, layer.name,
                               "gets one value for each channel from a mini-batch of 1, so its output is constant")
        .Hint("use a larger mini-batch, or layer_norm");
  }
}

const proto::Message& ParametersOf(const lbann_data::Optimizer& optimizer) {
  return proto::Child(optimizer, *proto::ChosenField(optimizer));
}

// Allows a bare `sgd {}`, which LBANN's own tests use to keep weights fixed.
void RefuseRatesOfZero(const proto::Document& document, const ModelSummary& summary) {
  const auto may_raise_rates = [](const lbann_data::Callback* callback) {
    return callback->has_set_learning_rate() || callback->has_linear_growth_learning_rate() ||
           callback->has_poly_learning_rate() || callback->cosine_decay_learning_rate().lr_max() != 0 ||
           callback->has_minibatch_schedule() || callback->has_perturb_adam() || callback->has_perturb_learning_rate();
  };
  if (std::ranges::any_of(compiler::ListCallbacks(document), may_raise_rates)) return;
  for (const WeightsInfo& weights : summary.weights) {
    const lbann_data::Optimizer* optimizer = weights.optimizer;
    if (!weights.IsTrained() || compiler::InitialLearningRate(weights, document.sources) != 0 ||
        optimizer->has_hypergradient_adam() || (optimizer->has_sgd() && optimizer->sgd().ByteSizeLong() == 0))
      continue;
    throw Error(document.sources.Of(ParametersOf(*optimizer)),
                "the optimizer has no learn_rate, so it would not change the weights " + Quoted(weights.name))
        .Hint("give it one; to keep them as they are, choose no_optimizer");
  }
}

void RefuseSoftmaxOfOneEntry(const proto::Document& document, const ModelSummary& summary) {
  for (const compiler::LayerInfo& layer : summary.layers) {
    const lbann_data::Layer& message = *layer.message;
    const bool has_one =
        ((message.has_softmax() || message.has_log_softmax()) && ir::ElementCount(layer.outputs[0]) == 1) ||
        (message.has_channelwise_softmax() && !message.channelwise_softmax().single_dim_mode() &&
         layer.outputs[0].size() == 1);
    if (!has_one) continue;
    throw compiler::LayerError(document.sources.Of(message), message, layer.name,
                               "normalizes each entry by itself, so its output is constant")
        .Hint("use sigmoid for one probability, and softmax for a vector of them");
  }
}

void RefuseOverrideOfUnusedOptimizer(const proto::Document& document, const ModelSummary& summary) {
  const lbann_data::Optimizer& optimizer = document.root.optimizer();
  const auto uses_it = [&](const WeightsInfo& weights) {
    return weights.IsTrained() && weights.optimizer == &optimizer;
  };
  if (proto::ChosenField(optimizer) == nullptr || std::ranges::any_of(summary.weights, uses_it)) return;
  const proto::Message& parameters = ParametersOf(optimizer);
  for (const std::string& field : proto::FieldNames(*parameters.GetDescriptor())) {
    if (const SourcePosition at = document.sources.Of(parameters, field); document.sources.IsOverride(at)) {
      throw Error(at, "this has no effect, because no weights that are trained use the experiment's optimizer")
          .Hint("override the weights' own, as in model.weights[0].optimizer");
    }
  }
}

// A sweep over a rate that `lr_max` replaces would give the same run each time.
void RefuseOverrideOfReplacedRate(const lbann_data::Callback::CallbackCosineDecayLearningRate& schedule,
                                  const proto::Document& document, const ModelSummary& summary) {
  const proto::SourceMap& sources = document.sources;
  std::set<const lbann_data::Optimizer*> scaled;
  for (const WeightsInfo& weights : summary.weights) {
    if (!weights.IsTrained()) continue;
    if (compiler::Selects(schedule.weights(), weights.name)) {
      scaled.insert(weights.optimizer);
    } else if (weights.optimizer == &document.root.optimizer()) {
      return;
    }
  }
  // Only the leading optimizer's rate is replaced. The others scale in proportion, so overriding them has an effect.
  const auto* leader = scaled.size() == 1 ? *scaled.begin() : &document.root.optimizer();
  if (schedule.lr_max() == 0 || !scaled.contains(leader) || leader->has_hypergradient_adam()) return;
  const SourcePosition at = sources.Of(ParametersOf(*leader), "learn_rate");
  if (!sources.IsOverride(at) || at.file == sources.Of(ParametersOf(*leader)).file) return;
  throw Error(at, "this has no effect, because cosine_decay_learning_rate sets the rate")
      .Note(sources.Of(schedule, "lr_max"), "its lr_max is here")
      .Hint("override lr_max instead, or leave it unset, so that it follows the optimizer's rate");
}

}  // namespace

void RefuseFutileRun(const proto::Document& document, const ModelSummary& summary, const Workload& workload) {
  if (const SourcePosition at = document.sources.Of(document.root.model(), "num_epochs");
      AlgorithmOf(document) != nullptr && document.sources.IsOverride(at)) {
    throw Error(at, "this has no effect, because the training_algorithm decides when to stop")
        .Note(document.sources.Of(*AlgorithmOf(document)), "change its stopping_criteria");
  }
  if (!workload.Trains()) return;
  if (workload.lbfgs()) workload.lbfgs()->CheckWeights(summary.weights);
  RefuseSoftmaxOfOneEntry(document, summary);
  if (!workload.HasEpochs()) return;
  RefuseMissingOptimizer(document, summary);
  RefuseRatesOfZero(document, summary);
  if (workload.BatchingOf(Mode::kTraining)->batch_size == 1) RefuseNormalizingOneValue(document, summary);
  RefuseOverrideOfUnusedOptimizer(document, summary);
  for (const lbann_data::Callback* callback : compiler::ListCallbacks(document)) {
    if (callback->has_cosine_decay_learning_rate())
      RefuseOverrideOfReplacedRate(callback->cosine_decay_learning_rate(), document, summary);
  }
}

std::string WarningOfUnreachedWeights(const std::vector<std::string>& names, const ModelSummary& summary) {
  constexpr size_t kMostNamed = 8;
  if (names.empty()) return "";
  return absl::StrCat(std::ranges::find(summary.weights, names[0], &WeightsInfo::name)->position.ToString(),
                      ": warning: no gradient reaches the weights ", FirstFew(names, kMostNamed), "\n");
}

}  // namespace weft::runtime

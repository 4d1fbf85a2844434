#include "weft/model.h"

#include <absl/strings/str_cat.h>

#include "base/spelling.h"
#include "compiler/model/layers/check_model.h"
#include "compiler/model/structure/losses.h"
#include "frontend/algorithms.h"
#include "graph/build_layer.h"
#include "graph/export.h"
#include "graph/generated/writers.h"
#include "proto/document.h"

namespace weft {
namespace {

using proto::SourceMap;

std::vector<Layer> LayersOf(const Model& model, std::source_location at) {
  std::vector<Layer> roots = model.layers;
  for (const LayerTerm& term : model.objective) roots.push_back(term.layer);
  for (const Metric& metric : model.metrics) roots.push_back(metric.layer);
  if (roots.empty()) {
    throw Error(SourcePosition::Of(at), "the model has no layers").Hint("give it an objective, a metric or a layer");
  }
  return Traverse(roots, at);
}

std::vector<Weights> WeightsOf(const Model& model, const std::vector<Layer>& layers, std::source_location at) {
  const Graph graph = layers.front().graph();
  std::vector<Weights> named;
  const auto add = [&](const std::vector<Weights>& list, std::source_location listed_at) {
    for (const Weights& weights : list) internal::CheckInGraph(graph, named.emplace_back(weights), listed_at);
  };
  add(model.weights, at);
  for (const L2Term& term : model.regularization) add(term.weights, term.at);
  return internal::CollectWeights(layers, std::move(named));
}

void ExportChoice(const internal::Choice& choice, proto::Message& message, SourceMap& sources) {
  DraftOf(choice)->CopyTo(message);
  sources.RecordTree(message, SourcePosition::Of(DraftOf(choice)->at()));
}

// Omits terms whose scale is 0, because an experiment file reads a scale of 0 as 1.
void ExportObjective(const Model& model, lbann_data::ObjectiveFunction& objective, SourceMap& sources) {
  for (const LayerTerm& term : model.objective) {
    if (term.scale == 0) continue;
    auto& message = *objective.add_layer_term();
    message.set_scale_factor(term.scale);
    message.set_layer(term.layer.name());
    sources.RecordTree(message, SourcePosition::Of(term.at));
  }
  for (const L2Term& term : model.regularization) {
    if (term.scale == 0) continue;
    auto& message = *objective.add_l2_weight_regularization();
    message.set_scale_factor(term.scale);
    for (const Weights& weights : term.weights) message.add_weights(weights.name());
    sources.RecordTree(message, SourcePosition::Of(term.at));
  }
}

void ExportMetric(const Metric& metric, lbann_data::Metric& message, SourceMap& sources) {
  auto& layer_metric = *message.mutable_layer_metric();
  layer_metric.set_layer(metric.layer.name());
  layer_metric.set_name(metric.name.empty() ? metric.layer.name() : metric.name);
  layer_metric.set_unit(metric.unit);
  sources.RecordTree(message, SourcePosition::Of(metric.at));
}

void ExportMetric(const PythonMetric& metric, lbann_data::Metric& message, SourceMap& sources) {
  auto& python_metric = *message.mutable_python_metric();
  python_metric.set_name(metric.name);
  python_metric.set_module(metric.module);
  python_metric.set_module_dir(metric.module_dir);
  python_metric.set_function(metric.function);
  sources.RecordTree(message, SourcePosition::Of(metric.at));
}

void ExportTrainer(const Trainer& trainer, lbann_data::Trainer& message, SourceMap& sources, std::source_location at) {
  message.set_name(trainer.name);
  message.set_mini_batch_size(trainer.mini_batch_size);
  message.set_random_seed(trainer.random_seed);
  message.set_random_init_trainers_identically(trainer.random_init_trainers_identically);
  if (const auto* neighbors = std::get_if<NeighborAveraging>(&trainer.averaging))
    Write(*neighbors, internal::FieldWriter(*message.mutable_neighbor_averaging(), at));
  if (const auto* periods = std::get_if<PeriodicAveraging>(&trainer.averaging))
    Write(*periods, internal::FieldWriter(*message.mutable_periodic_averaging(), at));
  if (trainer.lbfgs) Write(*trainer.lbfgs, internal::FieldWriter(*message.mutable_lbfgs(), at));
  if (trainer.mesh) Write(*trainer.mesh, internal::FieldWriter(*message.mutable_mesh(), at));
  for (const Callback& callback : trainer.callbacks) ExportChoice(callback, *message.add_callback(), sources);
}

void ExportReader(const Reader& reader, lbann_data::Reader& message, SourceMap& sources) {
  Write(reader.options, internal::FieldWriter(message, reader.at));
  if (message.fraction_of_data_to_use() == 0 && message.absolute_sample_count() == 0) {
    message.set_fraction_of_data_to_use(1);
  }
  for (int i = 0; i < message.transforms_size(); ++i) {
    sources.RecordTree(message.transforms(i), SourcePosition::Of(DraftOf(reader.options.transforms[i])->at()));
  }
  sources.RecordTree(message, SourcePosition::Of(reader.at));
}

void ExportMetadata(const Reader& reader, lbann_data::LbannPB& root, SourceMap& sources) {
  if (!reader.metadata) return;
  lbann_data::DataSetMetaData own;
  Write(*reader.metadata, internal::FieldWriter(own, reader.at));
  if (!root.has_data_set_metadata()) {
    sources.RecordTree(*root.mutable_data_set_metadata() = own, SourcePosition::Of(reader.at));
  } else if (own.SerializeAsString() != root.data_set_metadata().SerializeAsString()) {
    throw Error(SourcePosition::Of(reader.at), "the readers of an experiment need the same metadata")
        .Note(sources.Of(root.data_set_metadata()), "this one has other metadata");
  }
}

// Sets ascending_ordering explicitly, because LBANN assumes that higher is better for every metric.
void SettleRanking(lbann_data::Callback& callback, const lbann_data::Model& model, const SourceMap& sources) {
  if (!callback.has_save_topk_models() || callback.save_topk_models().has_ascending_ordering()) return;
  const std::string& metric = callback.save_topk_models().metric();
  const auto is_named = [&](const lbann_data::Metric& each) {
    return (each.has_python_metric() ? each.python_metric().name() : each.layer_metric().name()) == metric;
  };
  if (std::ranges::none_of(model.metric(), is_named)) return;  // Training reports the unknown metric.
  if (!compiler::IsLoss(model, metric)) {
    throw Error(sources.Of(callback),
                absl::StrCat("save_topk_models cannot tell whether more or less of ", Quoted(metric), " is better"))
        .Hint("set ascending_ordering to false if the highest is best, and to true if the lowest is");
  }
  callback.mutable_save_topk_models()->set_ascending_ordering(true);
}

void CheckCounts(const Model& model, const Trainer& trainer, const SourcePosition& position) {
  if (model.num_epochs < 0) {
    throw Error(position, absl::StrCat("num_epochs must be at least 0, but is ", model.num_epochs));
  }
  if (trainer.mini_batch_size < 1) {
    throw Error(position, absl::StrCat("mini_batch_size must be at least 1, but is ", trainer.mini_batch_size));
  }
  if (trainer.random_seed == 0) {
    throw Error(position, "random_seed is 0, which an experiment file takes to mean 42").Hint("choose another seed");
  }
}

}  // namespace

Experiment Export(const Model& model, const Trainer& trainer, const Optimizer& optimizer,
                  const std::vector<Reader>& readers, std::source_location at) {
  CheckCounts(model, trainer, SourcePosition::Of(at));
  const std::vector<Layer> layers = LayersOf(model, at);

  const auto document = std::make_shared<proto::Document>();
  lbann_data::LbannPB& root = document->root;
  proto::SourceMap& sources = document->sources;
  sources.SetDefault(SourcePosition::Of(at));
  lbann_data::Model& message = *root.mutable_model();
  message.set_name(model.name);
  message.set_num_epochs(model.num_epochs);
  message.set_datatype(static_cast<lbann_data::DataType>(model.datatype));
  message.set_moving_average_decay(model.moving_average_decay);
  message.set_pytorch_initialization(model.pytorch_initialization);
  for (const WeightsGroup& group : model.weights_groups)
    Write(group, internal::FieldWriter(*message.add_weights_group(), at));
  if (!model.summary_directory.empty()) message.mutable_summarizer()->set_dir(model.summary_directory);
  internal::ExportGraph(layers, WeightsOf(model, layers, at), message, sources);
  ExportObjective(model, *message.mutable_objective_function(), sources);
  for (const Metric& metric : model.metrics) ExportMetric(metric, *message.add_metric(), sources);
  for (const PythonMetric& metric : model.python_metrics) ExportMetric(metric, *message.add_metric(), sources);
  for (const Callback& callback : model.callbacks) ExportChoice(callback, *message.add_callback(), sources);
  ExportTrainer(trainer, *root.mutable_trainer(), sources, at);
  for (auto* callbacks : {message.mutable_callback(), root.mutable_trainer()->mutable_callback()}) {
    for (lbann_data::Callback& callback : *callbacks) SettleRanking(callback, message, sources);
  }
  if (trainer.ltfb || trainer.kfac)
    *root.mutable_trainer()->mutable_training_algorithm() =
        internal::ExportAlgorithm(trainer, model.num_epochs, SourcePosition::Of(at));
  if (DraftOf(optimizer) != nullptr) ExportChoice(optimizer, *root.mutable_optimizer(), sources);
  for (const Reader& reader : readers) {
    ExportReader(reader, *root.mutable_data_reader()->add_reader(), sources);
    ExportMetadata(reader, root, sources);
  }

  Experiment experiment = MakeExperiment(document);
  compiler::CheckModel(experiment, internal::DeclaredDims(layers));
  return experiment;
}

}  // namespace weft

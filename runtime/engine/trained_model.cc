#include "runtime/engine/trained_model.h"

#include <absl/strings/str_cat.h>

#include "base/dims.h"
#include "base/spelling.h"
#include "compiler/model/inference/sensitivities.h"
#include "proto/document.h"
#include "proto/named_inputs.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/initializers.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/engine/weights_layout.h"
#include "runtime/formats/preprocessing_json.h"

namespace weft::runtime {
namespace {

compiler::Preprocessing PreprocessingFor(const Experiment& experiment, const WeightsSet& weights,
                                         const Prediction& prediction) {
  std::optional<compiler::Preprocessing> stored = ParsePreprocessing(weights.preprocessing);
  if (stored) return std::move(*stored);
  RefuseLostStatistics(experiment);
  if (prediction.data && prediction.data->samples) return {.dims = *prediction.data};
  const std::vector<NamedInput> inputs = proto::NamedInputsOf(DocumentOf(experiment));
  if (inputs.empty())
    throw Error({}, "the weights do not say what dims the samples have").Hint("give them in Prediction::data");
  return {.dims = {.samples = proto::SampleDimsOf(inputs)}};
}

compiler::Resized SizedFor(const Experiment& experiment, const compiler::Preprocessing& trained,
                           const Prediction& prediction) {
  if (!prediction.data || !prediction.data->samples || prediction.data->samples == trained.dims.samples)
    return {trained, prediction.layers};
  return compiler::Resize(experiment, trained, *prediction.data, prediction.layers);
}

// A layer that needs targets of unknown dims has not been lowered, so its weights are known only by their names.
bool HasWeightsNamed(const std::string& name, const compiler::ModelSummary& summary) {
  const auto may_own = [&](const compiler::LayerInfo& layer) {
    return layer.outputs.empty() &&
           (name.starts_with(layer.name + "_") || std::ranges::count(layer.message->weights(), name) > 0);
  };
  return std::ranges::count(summary.weights, name, &compiler::WeightsInfo::name) > 0 ||
         std::ranges::any_of(summary.layers, may_own);
}

}  // namespace

void RefuseLostStatistics(const Experiment& experiment) {
  for (const lbann_data::Reader& reader : DocumentOf(experiment).root.data_reader().reader()) {
    if (!reader.standardize_features() && !reader.standardize_responses()) continue;
    throw Error(DocumentOf(experiment).sources.Of(reader),
                "the reader standardizes its data, but no weights with those statistics are given")
        .Hint("pass the weights as training gave them: with --weights, or as a whole WeightsSet");
  }
}

TrainedModel::TrainedModel(Experiment experiment, const WeightsSet& weights, const Prediction& prediction,
                           const compiler::Mesh& ranks)
    : experiment_(std::move(experiment)),
      trained_(PreprocessingFor(experiment_, weights, prediction)),
      sized_(SizedFor(experiment_, trained_, prediction)),
      inference_(compiler::LowerForInference(experiment_, sized_.preprocessing, sized_.layers,
                                             prediction.in_double ? ir::DType::kF64 : ir::DType::kF32, ranks)) {
  inference_ = compiler::WithDerivatives(experiment_, std::move(inference_), prediction.derivatives);
}

std::map<std::string, std::vector<double>> TrainedModel::ValuesIn(const WeightsSet& weights) const {
  std::map<std::string, std::vector<double>> values;
  const LoadReport report = MatchWeights(weights, inference_.weights,
                                         [&](const compiler::WeightsInfo& info, const std::vector<double>& stored) {
                                           values[info.variable().name] = stored;
                                         });
  for (const compiler::WeightsInfo& info : inference_.weights) {
    if (values.contains(info.variable().name)) continue;
    const std::string subject = "the weights " + Quoted(info.name);
    if (weights.tensors.contains(info.name)) {
      Error error(info.position, absl::StrCat(subject, " have the shape ", DescribeDims(UserDims(info)),
                                              ", but were given ", DescribeDims(weights.tensors.at(info.name).dims)));
      if (preprocessing().dims.samples == trained_.dims.samples) throw Error(error);
      throw std::move(error)
          .Note({}, compiler::DescribeResizing(trained_.dims, preprocessing().dims))
          .Hint(
              IsFixed(info, inference_.summary)
                  ? "if their initializer defines them, as for a mask, leave the tensor out with --skip or a RenameRule"
                  : "");
    }
    if (!IsFixed(info, inference_.summary)) {
      throw Error(info.position, absl::StrCat(subject, " were not given; ", report.missing.size(), " of ",
                                              inference_.weights.size(), " are missing"))
          .Hint(SuggestName(info.name, report.unused));
    }
    values[info.variable().name] = InitialValues(info, SeedOf(experiment_), DocumentOf(experiment_).sources);
  }
  for (const std::string& name : report.unused) {
    if (HasWeightsNamed(name, inference_.summary)) continue;
    const proto::Document& document = DocumentOf(experiment_);
    throw Error(document.sources.Of(document.root.model()),
                "the model has no weights for the tensor " + Quoted(name) + ", which may belong to a larger one")
        .Hint("if it is not needed, leave it out with --skip, or with a RenameRule that skips");
  }
  return values;
}

}  // namespace weft::runtime

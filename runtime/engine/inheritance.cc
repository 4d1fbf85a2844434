#include "runtime/engine/inheritance.h"

#include <algorithm>
#include <sstream>

#include "compiler/model/inference/provenance.h"
#include "compiler/model/inference/resizing.h"
#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/formats/preprocessing_json.h"

namespace weft::runtime {
namespace {

void InheritFromSet(const WeightsSet& set, const Experiment& experiment, absl::FunctionRef<DataDims()> dims_of_reader,
                    compiler::Preprocessing& inherited) {
  std::optional<compiler::Preprocessing> trained = ParsePreprocessing(set.preprocessing);
  if (!trained) return;
  std::optional<compiler::ModelSummary> summary = compiler::SummaryIfItFits(experiment, trained->dims);
  if (!summary) {  // The last layer may have another size, so retry without the targets.
    DataDims of_samples = trained->dims;
    of_samples.labels = of_samples.responses = std::nullopt;
    summary = compiler::SummaryIfItFits(experiment, of_samples);
    if (summary) trained->dims = of_samples;
  }
  if (!summary) {  // The model may be written for another grid.
    const DataDims own = dims_of_reader();
    if (own.samples->size() == trained->dims.samples->size()) summary = compiler::SummaryIfItFits(experiment, own);
  }
  if (summary) Inherit(*trained, NamesThatFit(set, summary->weights), *summary, inherited);
}

}  // namespace

void Inherit(const compiler::Preprocessing& trained, const std::vector<std::string>& loaded_weights,
             const compiler::ModelSummary& summary, compiler::Preprocessing& inherited) {
  using Field = compiler::Counterpart::Field;
  const auto are_loaded = [&](const std::vector<int>& layers) {
    return layers.empty() || std::ranges::any_of(layers, [&](int layer) {
             const std::vector<size_t>& weights = summary.layers[layer].weights;
             return !weights.empty() && std::ranges::count(loaded_weights, summary.weights[weights[0]].name) > 0;
           });
  };
  const compiler::Provenance provenance(summary);
  if (are_loaded(provenance.FirstLayers())) {
    inherited.dims.samples = trained.dims.samples;
    inherited.dims.has_lengths = trained.dims.has_lengths;
    inherited.dims.sample_slice_points = trained.dims.sample_slice_points;
    inherited.of_samples = trained.of_samples;
    inherited.of_features = trained.of_features;
    inherited.features = trained.features;
    inherited.columns = trained.columns;
    inherited.image_layout = trained.image_layout;
  }
  if (trained.dims.labels && !trained.dims.labels_are_factors && are_loaded(provenance.Heads(Field::kLabels))) {
    inherited.dims.labels = trained.dims.labels;
    inherited.classes = trained.classes;
  }
  if (trained.dims.responses && are_loaded(provenance.Heads(Field::kResponses))) {
    inherited.dims.responses = trained.dims.responses;
    inherited.dims.response_slice_points = trained.dims.response_slice_points;
    inherited.of_responses = trained.of_responses;
    inherited.responses = trained.responses;
  }
}

std::optional<compiler::Preprocessing> PreprocessingToInherit(const Experiment& experiment, const std::string& trainer,
                                                              absl::FunctionRef<DataDims()> dims_of_reader) try {
  const proto::Document& document = DocumentOf(experiment);
  compiler::Preprocessing inherited;
  std::ostringstream unheard;
  for (const lbann_data::Callback* callback : compiler::ListCallbacks(document)) {
    for (const std::string& path : proto::PathsOf(callback->load_model())) {
      WeightsSet set = ReadStoredWeights(PlaceOfTrainer(document, trainer, path), {}, unheard);
      if (const std::vector<RenameRule> rules = RulesOf(callback->load_model()); !rules.empty())
        set = set.Renamed(rules);
      InheritFromSet(set, experiment, dims_of_reader, inherited);
    }
  }
  const DataDims& dims = inherited.dims;
  return dims.samples || dims.labels || dims.responses ? std::optional(inherited) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // The load_model callback reports the error later, with its position.
}

}  // namespace weft::runtime

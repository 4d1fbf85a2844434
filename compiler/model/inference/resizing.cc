#include "compiler/model/inference/resizing.h"

#include <absl/strings/str_cat.h>

#include "base/dims.h"
#include "compiler/model/inference/fixed_sizes.h"
#include "compiler/model/inference/provenance.h"
#include "compiler/model/layers/lower_model.h"

namespace weft::compiler {
namespace {

using FieldDims = std::vector<int64_t>;

ModelSummary SummaryOfPrediction(const Experiment& experiment, const DataDims& dims,
                                 const std::vector<std::string>& layers) {
  return LowerModel(experiment, {.data = dims,
                                 .mode = Mode::kTest,
                                 .purpose = Purpose::kPredict,
                                 .kept_layers = layers,
                                 .follows_callbacks = false,
                                 .knows_mesh = false})
      .summary;
}

DataDims WithoutTargets(DataDims dims) {
  dims.labels = dims.responses = std::nullopt;
  return dims;
}

// Those of `layers` that the model compares with the responses, each with what it meets.
std::vector<std::pair<int, Counterpart>> Regressions(const ModelSummary& model,
                                                     const std::vector<std::string>& layers) {
  const Provenance provenance(model);
  std::vector<std::pair<int, Counterpart>> found;
  for (int layer = 0; layer < std::ssize(model.layers); ++layer) {
    if (std::ranges::count(layers, model.layers[layer].name) == 0 || model.layers[layer].outputs.empty()) continue;
    if (Counterpart met = provenance.CounterpartOf(layer); met.field == Counterpart::Field::kResponses)
      found.emplace_back(layer, std::move(met));
  }
  return found;
}

// The likeliest first: on the samples' grid, on the output's, flat, and unchanged.
std::vector<FieldDims> GuessesOfResponses(const DataDims& trained, const FieldDims& samples, const ir::Dims& output) {
  FieldDims on_grid = *trained.responses;
  for (size_t back = 1; back <= std::min(on_grid.size(), samples.size()); ++back) {
    int64_t& dim = on_grid[on_grid.size() - back];
    if (dim == (*trained.samples)[samples.size() - back]) dim = samples[samples.size() - back];
  }
  std::vector<FieldDims> guesses = {on_grid};
  if (output.size() == on_grid.size()) guesses.emplace_back(output.begin(), output.end());
  if (on_grid.size() == 1) guesses.push_back({ir::ElementCount(output)});
  guesses.push_back(*trained.responses);
  return guesses;
}

// The dims at which every output finds the responses that it stands for, which restore its units and name it.
std::optional<FieldDims> FindResponses(const Experiment& experiment, const DataDims& trained, DataDims dims,
                                       const ModelSummary& model, const std::vector<std::string>& layers) {
  const auto regressions = Regressions(model, layers);
  if (!trained.responses || regressions.empty()) return trained.responses;
  for (const FieldDims& guess :
       GuessesOfResponses(trained, *dims.samples, model.layers[regressions[0].first].outputs[0])) {
    dims.responses = guess;
    const auto finds_none = [](const auto& regression) { return regression.second.entries.empty(); };
    const std::optional<ModelSummary> tried = SummaryIfItFits(experiment, dims, layers);
    if (tried && std::ranges::none_of(Regressions(*tried, layers), finds_none)) return guess;
  }
  return trained.responses;
}

}  // namespace

std::optional<ModelSummary> SummaryIfItFits(const Experiment& experiment, const DataDims& dims,
                                            const std::vector<std::string>& layers) try {
  return SummaryOfPrediction(experiment, dims, layers);
} catch (const Error&) {
  return std::nullopt;
}

Resized Resize(const Experiment& experiment, const Preprocessing& trained, const DataDims& asked,
               std::vector<std::string> layers) {
  if (!ArePossibleDims(*asked.samples)) throw Error({}, "samples cannot have the dims " + DescribeDims(*asked.samples));
  if (asked.samples->size() != trained.dims.samples->size())
    throw Error({}, DescribeResizing(trained.dims, asked))
        .Hint("only the sizes of the axes can change, not their number");
  DataDims dims = trained.dims;
  dims.samples = asked.samples;
  trained.CheckFits(WithoutTargets(dims), {});
  try {
    // A model that cannot take the old size has been written anew for this one.
    const std::optional<ModelSummary> then = SummaryIfItFits(experiment, WithoutTargets(trained.dims), layers);
    if (layers.empty())
      layers = Provenance(then ? *then : SummaryOfPrediction(experiment, WithoutTargets(dims), {})).DefaultOutputs();
    const ModelSummary now = SummaryOfPrediction(experiment, WithoutTargets(dims), layers);
    if (then) RefuseFixedSizes(experiment, *then, now, Use::kPrediction);
    dims.responses = asked.responses ? asked.responses : FindResponses(experiment, trained.dims, dims, now, layers);
  } catch (Error& error) {
    throw std::move(error).Note({}, DescribeResizing(trained.dims, asked));
  }
  trained.CheckFits(dims, {});
  Resized resized = {trained, std::move(layers)};
  resized.preprocessing.dims = std::move(dims);
  return resized;
}

void CheckResizedTraining(const Experiment& experiment, const DataDims& trained, const DataDims& data,
                          const ModelSummary& model) try {
  if (!trained.samples || !data.samples || data.samples == trained.samples ||
      data.samples->size() != trained.samples->size())
    return;
  if (const std::optional<ModelSummary> then = SummaryIfItFits(experiment, WithoutTargets(trained)))
    RefuseFixedSizes(experiment, *then, model, Use::kTraining);
} catch (Error& error) {
  throw std::move(error).Note({}, DescribeResizing(trained, data));
}

std::string DescribeResizing(const DataDims& trained, const DataDims& data) {
  return absl::StrCat("the input has samples of dims ", DescribeDims(*data.samples),
                      ", but the weights were trained on ", DescribeDims(*trained.samples));
}

}  // namespace weft::compiler

// The commands that use a model instead of training it.

#include "base/dims.h"
#include "base/files.h"
#include "compiler/model/compile.h"
#include "compiler/model/drawing.h"
#include "compiler/model/layers/lower_model.h"
#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"
#include "proto/float64.h"
#include "runtime/cli/commands.h"
#include "runtime/cli/predict_all.h"
#include "runtime/engine/initializers.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/engine/trained_model.h"
#include "runtime/formats/preprocessing_json.h"

namespace weft::runtime {
namespace {

// The weights that the flags or the experiment name, with their preprocessing; or else with that of the reader.
class LoadedWeights {
 public:
  LoadedWeights(const Experiment& experiment, const ModelOptions& options, const RunOptions& run)
      : experiment_(experiment), options_(options), settings_(ReaderSettingsOf(experiment, run)) {
    Load({});
    if (!set_.preprocessing.empty()) return;
    RefuseLostStatistics(experiment);
    const compiler::Preprocessing of_reader = PreprocessingOfReader();
    // Load again now that the dims are known: LBANN's weights files can only be read given the model's shapes.
    if (set_.tensors.empty())
      Load(compiler::LowerModel(experiment, {.data = of_reader.dims, .mode = Mode::kTest, .purpose = Purpose::kPredict})
               .summary.weights);
    set_.preprocessing = ToJson(of_reader);
  }

  const WeightsSet& set() const { return set_; }
  RawSamples OpenSamples() {
    RawSamples raw = OpenRawSamples(experiment_, options_.input, ParsePreprocessing(set_.preprocessing), settings_);
    set_.preprocessing = ToJson(raw.preprocessing);
    return raw;
  }

 private:
  void Load(const std::vector<compiler::WeightsInfo>& weights) {
    const proto::Document& document = DocumentOf(experiment_);
    const auto add = [&](const std::string& path, const std::vector<RenameRule>& rules) {
      WeightsSet more = ReadStoredWeights(PlaceOfTrainer(document, "", path), weights, std::cerr);
      if (!rules.empty()) more = more.Renamed(rules);
      more.tensors.merge(set_.tensors);
      set_ = {std::move(more.tensors), more.preprocessing.empty() ? set_.preprocessing : more.preprocessing};
    };
    if (!options_.weights.empty()) return add(options_.weights, options_.rules);
    for (const lbann_data::Callback* callback : compiler::ListCallbacks(document)) {
      for (const std::string& path : proto::PathsOf(callback->load_model()))
        add(path, ir::Joined(RulesOf(callback->load_model()), options_.rules));
    }
  }

  // The targets' dims and names come from the experiment's own data, unless --input replaces it or it does not fit the
  // model.
  compiler::Preprocessing PreprocessingOfReader() const {
    compiler::Preprocessing of_input = OpenRawSamples(experiment_, options_.input, {}, settings_).preprocessing;
    if (!options_.input.empty()) return of_input;
    try {
      compiler::Preprocessing of_training = OpenData(experiment_, SeedOf(experiment_), settings_).preprocessing;
      of_training.of_samples = of_input.of_samples;
      compiler::Summarize(experiment_, of_training.dims);
      return of_training;
    } catch (const Error&) {
      return of_input;
    }
  }

  const Experiment& experiment_;
  const ModelOptions& options_;
  ReaderSettings settings_;
  WeightsSet set_;
};

}  // namespace

void PredictCommand(const Experiment& experiment, const ModelOptions& options, const RunOptions& run) {
  constexpr int64_t kDefaultBatchSize = 64;
  const Communicator ranks(run.comm);
  std::optional<LoadedWeights> weights;
  RawSamples raw;
  ranks.Agree([&] { raw = weights.emplace(experiment, options, run).OpenSamples(); });
  for (const std::string& notice : ranks.rank() == 0 ? raw.notices : std::vector<std::string>())
    std::cerr << notice << "\n";
  const int64_t asked = DocumentOf(experiment).root.trainer().mini_batch_size();
  const Batching batching(raw.split, asked > 0 ? asked : kDefaultBatchSize);
  constexpr double kNegligible = 1e-6;
  const bool is_float64 = proto::IsFloat64(DocumentOf(experiment));
  const bool in_double =
      is_float64 || raw.preprocessing.NeedsDoubles() || raw.preprocessing.Float32ErrorOfSamples() > kNegligible;
  Predictor predictor(
      experiment, weights->set(),
      {{options.layers, DataDims{.samples = raw.split.dataset->dims().samples}, in_double, options.derivatives},
       batching.batch_size,
       run.device,
       run.gpu,
       run.threads,
       run.precision.value_or(Precision::kFp32),
       run.deterministic,
       run.plain_kernels,
       run.kernel_time_limit,
       run.memory_limit,
       run.comm});
  const bool writes_doubles = is_float64 || (raw.preprocessing.NeedsDoubles() && raw.preprocessing.of_responses);
  std::optional<PredictionsFile> file;
  ranks.OnFirstRank([&] { file.emplace(options.output, predictor.outputs(), *raw.split.dataset, writes_doubles); },
                    "the allgather that opens the predictions");
  PredictAll(predictor, {raw.split, batching, in_double, run.reader_workers}, ranks, file ? &*file : nullptr);
  ranks.OnFirstRank([&] { file->Finish(); }, "the allgather that ends the predictions");
  if (const std::string warning = raw.warning->text(); !warning.empty()) std::cerr << warning << "\n";
}

void ExportCommand(const Experiment& experiment, const ModelOptions& options, const RunOptions& run) {
  if (!options.output.ends_with(".onnx") && !options.output.ends_with(".safetensors"))
    throw Error({options.output}, "weft exports a .onnx or a .safetensors file");
  if (!options.dims.empty() && !options.output.ends_with(".onnx"))
    throw Error({options.output}, "--dims is for a .onnx file; weights are the same at every size");
  const LoadedWeights weights(experiment, options, run);
  if (options.output.ends_with(".onnx")) {
    const bool in_double = ParsePreprocessing(weights.set().preprocessing)->NeedsDoubles();
    if (in_double && !proto::IsFloat64(DocumentOf(experiment)))
      std::cerr << "notice: the model takes and gives float64, since float32 would lose its data's digits\n";
    const auto dims = options.dims.empty() ? std::nullopt : std::optional(DataDims{.samples = options.dims});
    return ExportOnnx(experiment, weights.set(), options.output,
                      {options.layers, dims, in_double, options.derivatives});
  }
  if (weights.set().tensors.empty())
    throw Error({options.weights}, "there are no weights to export").Hint("pass --weights");
  for (const auto& [name, tensor] : weights.set().tensors) CheckUsable(name, tensor);
  weights.set().Save(options.output);
}

void DrawCommand(const Experiment& experiment, const ModelOptions& options) {
  const std::string drawing = DrawModel(compiler::Summarize(experiment, Workload(experiment).dims()), !options.unfolds);
  if (!options.output.empty()) return ReplaceFile(options.output, drawing);
  std::cout << drawing;
}

}  // namespace weft::runtime

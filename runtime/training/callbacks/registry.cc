#include "runtime/training/callbacks/registry.h"

#include <absl/strings/str_cat.h>

#include "base/counter_random.h"
#include "compiler/model/structure/callback_effects.h"
#include "proto/document.h"
#include "proto/reflection.h"
#include "runtime/engine/stored_weights.h"
#include "runtime/training/checkpoints/checkpoint_settings.h"
#include "runtime/training/tournaments/tournament_settings.h"

namespace weft::runtime {
namespace {

std::string Describe(const Settings& callback) {
  return absl::StrCat("the callback ", proto::ChosenField(callback)->name());
}

// Skips a callback, with one notice per callback type.
CallbackFactory Ignore(const Settings& callback, const CallbackContext& context, const char* reason) {
  const std::string notice = absl::StrCat("notice: ", Describe(callback), " does nothing here: ", reason);
  if (std::ranges::none_of(context.messages, [&](const std::string& given) { return given.ends_with(notice); }))
    context.messages.push_back(absl::StrCat(context.document.sources.Of(callback).ToString(), ": ", notice));
  return nullptr;
}

// Dispatches on the callback's type. There is no default case, so a type added to the schema fails to compile.
CallbackFactory ReadOne(const Settings& callback, const CallbackContext& context) {
  const Data& data = context.workload.data();
  switch (callback.callback_type_case()) {
      // clang-format off
    case Settings::kPrint: return Read(callback.print(), context);
    case Settings::kTimer: return Read(callback.timer(), context);
    case Settings::kGpuMemoryUsage: return Read(callback.gpu_memory_usage(), context);
    case Settings::kPrintModelDescription: return Read(callback.print_model_description(), context);
    case Settings::kProgressBar: return Read(callback.progress_bar(), context);
    case Settings::kCheckMetric: return Read(callback.check_metric(), context);
    case Settings::kCheckGradients: return Read(callback.check_gradients(), context);
    case Settings::kCheckNan: return Read(callback.check_nan(), context);
    case Settings::kDumpOutputs: return Read(callback.dump_outputs(), context);
    case Settings::kDumpWeights: return Read(callback.dump_weights(), context);
    case Settings::kDumpGradients: return Read(callback.dump_gradients(), context);
    case Settings::kSaveImages: return Read(callback.save_images(), context);
    case Settings::kConfusionMatrix: return Read(callback.confusion_matrix(), context);
    case Settings::kEarlyStopping: return Read(callback.early_stopping(), context);
    case Settings::kEvaluateProgress: return Read(callback.evaluate_progress(), context);
    case Settings::kStepLearningRate: return Read(callback.step_learning_rate(), context);
    case Settings::kSetLearningRate: return Read(callback.set_learning_rate(), context);
    case Settings::kDropFixedLearningRate: return Read(callback.drop_fixed_learning_rate(), context);
    case Settings::kLinearGrowthLearningRate: return Read(callback.linear_growth_learning_rate(), context);
    case Settings::kAdaptiveLearningRate: return Read(callback.adaptive_learning_rate(), context);
    case Settings::kPolyLearningRate: return Read(callback.poly_learning_rate(), context);
    case Settings::kCosineDecayLearningRate: return Read(callback.cosine_decay_learning_rate(), context);
    case Settings::kOptimizerwiseAdaptiveLearningRate: return Read(callback.optimizerwise_adaptive_learning_rate(), context);
    case Settings::kStepMinibatch: return Read(callback.step_minibatch(), context);
    case Settings::kMinibatchSchedule: return Read(callback.minibatch_schedule(), context);
    case Settings::kSetWeightsValue: return Read(callback.set_weights_value(), context);
    case Settings::kReplaceWeights: return Read(callback.replace_weights(), context);
    case Settings::kComputeModelSize: return Read(callback.compute_model_size(), context);
    case Settings::kPerturbLearningRate: return Read(callback.perturb_learning_rate(), context);
    case Settings::kPerturbAdam: return Read(callback.perturb_adam(), context);
    case Settings::kPerturbDropout: return Read(callback.perturb_dropout(), context);
    case Settings::kPerturbWeights: return Read(callback.perturb_weights(), context);
    case Settings::kMixup: return Read(callback.mixup(), context);
    case Settings::kSaveTopkModels: return Read(callback.save_topk_models(), context);
    case Settings::kSummary: return Read(callback.summary(), context);
    case Settings::kExportOnnx: return Read(callback.export_onnx(), context);
    case Settings::kDumpModelGraph: return Read(callback.dump_model_graph(), context);
      // clang-format on

    case Settings::kLoadModel:
      if (!LoadsWeights(&callback)) return Ignore(callback, context, "it names no directory");
      return Read(callback.load_model(), context);
    case Settings::kSaveModel:
      if (callback.save_model().dir().empty() || callback.save_model().disable_save_after_training())
        return Ignore(callback, context, "it has no dir, or saving is disabled");
      return Read(callback.save_model(), context);

    // Part of the training loop.
    case Settings::kCheckpoint:
      ReadCheckpointSettings(context.document);
      [[fallthrough]];
    case Settings::kLtfb:
      return nullptr;

    // Compiled into the step.
    case Settings::kClipGradientNorm:
      context.SelectedWeights(callback.clip_gradient_norm());
      [[fallthrough]];
    case Settings::kAlternateUpdates:
      return nullptr;

    case Settings::kCheckDataset:
    case Settings::kCheckSmall:
    case Settings::kDebug:
    case Settings::kDebugIo:
    case Settings::kDispIoStats:
    case Settings::kDumpErrorSignals:
    case Settings::kDumpMbIndices:
    case Settings::kHang:
    case Settings::kInit:
    case Settings::kMemoryProfiler:
    case Settings::kProfiler:
    case Settings::kSyncLayers:
    case Settings::kTimeline:
      return Ignore(callback, context, "it only inspects LBANN's internals");

    case Settings::kSummarizeImages:
      if (data.validation) return Read(callback.summarize_images(), context);
      return Ignore(callback, context, "there is no validation data");
    case Settings::kCustomLearningRate:
      break;
    case Settings::CALLBACK_TYPE_NOT_SET:
      throw Error(context.document.sources.Of(callback), "the callback has no type");
  }
  throw Error(context.document.sources.Of(callback), Describe(callback) + " is not supported");
}

}  // namespace

CheckedCallbacks ReadCallbacks(const proto::Document& document, const compiler::ModelSummary& summary,
                               const Workload& workload, const std::string& trainer_name, int trainer) {
  CheckedCallbacks checked;
  int index = 0;
  std::map<const proto::Field*, int> count_of_type;
  for (const Settings* callback : compiler::ListCallbacks(document)) {
    const proto::Field* type = proto::ChosenField(*callback);
    const std::string name = absl::StrCat(type == nullptr ? "" : type->name(), "/", count_of_type[type]++);
    const CallbackContext context = {document, summary,          workload, trainer_name,
                                     trainer,  MixName(0, name), index++,  checked.messages};
    if (CallbackFactory factory = ReadOne(*callback, context)) checked.factories.emplace_back(name, std::move(factory));
    checked.has_progress_bar = checked.has_progress_bar || callback->has_progress_bar();
    checked.has_summaries = checked.has_summaries || callback->has_summary();
  }
  checked.has_summaries = checked.has_summaries || !document.root.model().summarizer().dir().empty();
  checked.has_tournaments = ReadTournamentSettings(document, summary, workload).has_value();
  return checked;
}

}  // namespace weft::runtime

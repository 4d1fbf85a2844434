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

absl::flat_hash_map<std::string, CallbackReader>& CallbackReaders() {
  static absl::flat_hash_map<std::string, CallbackReader> readers;
  return readers;
}

CallbackFactory ReadOne(const Settings& callback, const CallbackContext& context) {
  switch (callback.callback_type_case()) {
    case Settings::kLoadModel:
      if (!LoadsWeights(&callback)) return Ignore(callback, context, "it names no directory");
      break;
    case Settings::kSaveModel:
      if (callback.save_model().dir().empty() || callback.save_model().disable_save_after_training())
        return Ignore(callback, context, "it has no dir, or saving is disabled");
      break;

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
      if (!context.workload.data().validation) return Ignore(callback, context, "there is no validation data");
      break;
    case Settings::kCustomLearningRate:
      throw Error(
          context.document.sources.Of(callback),
          Describe(callback) + " is not supported: it has no field to name a function, and LBANN refuses it too")
          .Hint("use a schedule such as drop_fixed_learning_rate, or set_learning_rate for single steps")
          .Hint("for any other rule, step a Session from Python or C++, and call its set_learning_rate");
    case Settings::CALLBACK_TYPE_NOT_SET:
      throw Error(context.document.sources.Of(callback), "the callback has no type");
    default:
      break;
  }
  const proto::Message& settings = proto::Child(callback, *proto::ChosenField(callback), 0);
  const auto reader = CallbackReaders().find(settings.GetDescriptor()->name());
  if (reader != CallbackReaders().end()) return reader->second(settings, context);
  throw Error(context.document.sources.Of(callback), Describe(callback) + " is not supported");
}

}  // namespace

bool RegisterCallback(const char* message_name, CallbackReader reader) noexcept {
  return CallbackReaders().emplace(message_name, reader).second;
}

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
